import json
import re
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import zarr

import streamtu as tu
from streamtu.cli.main import main

X, Y = np.random.default_rng(0).normal(size=(2, 600, 3)) + np.array([0, 0.5])[:, None, None]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, values in {"x": X, "y": Y, "short": X[:5], "narrow": X[:, :2]}.items():
        zarr.create_array(
            f"{name}.zarr", data=values, chunks=(100, 3), compressors=zarr.codecs.ZstdCodec(checksum=True)
        )
    pd.DataFrame(np.r_[X, Y], columns=list("abc")).assign(part=["x"] * 600 + ["y"] * 600).to_csv(
        "table.csv", index=False
    )
    (tmp_path / "mine.py").write_text("def score(x):\n    return -x\n\ndef h(a, b):\n    return (a * b)[:, 0]\n")
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.mark.parametrize(
    ("line", "data", "statistic", "options"),
    [
        ("mmd x.zarr y.zarr", (X, Y), tu.MMD(), {}),
        ("mmd table.csv --x-where part=x --y-where part=y", (X, Y), tu.MMD(), {}),
        ("mmd table.csv --x-rows :600 --y-rows 600: --columns a,c", (X[:, ::2], Y[:, ::2]), tu.MMD(), {}),
        (
            "mmd x.zarr y.zarr --bandwidth 2 --no-scale --features 64 --kernel imq",
            (X, Y),
            tu.MMD(2, False, 64, kernel="imq"),
            {},
        ),
        (
            "mmd x.zarr y.zarr --order 3 --blocks 6 --null resample",
            (X, Y),
            tu.MMD(),
            {"method": tu.TwoStage(3, 6, null="resample")},
        ),
        (
            "energy x.zarr y.zarr --method full --rng 3 --shuffle",
            (X, Y),
            tu.Energy(),
            {"method": tu.Full(), "rng": 3, "shuffle": True},
        ),
        ("hsic table.csv --x a,b --y c --where part=x", (X[:, :2], X[:, 2]), tu.HSIC(), {}),
        (
            "dcov x.zarr y.zarr --method block --subsets all",
            (X, Y),
            tu.DistanceCovariance(),
            {"method": tu.Block(subsets="all")},
        ),
        (
            "circular x.zarr --columns 0,1 --alternative less",
            X[:, :2],
            tu.CircularAssociation(),
            {"alternative": "less"},
        ),
        ("ksd y.zarr --score mine.py:score --method incomplete", Y, tu.KSD(np.negative), {"method": tu.Incomplete()}),
        (
            "custom y.zarr --h mine.py:h --h-order 2 --degeneracy 1",
            Y,
            tu.CustomStatistic(lambda a, b: (a * b)[:, 0], 2, 1),
            {},
        ),
    ],
)
def test_the_command_line_gives_pythons_answer_as_strict_json(run, line, data, statistic, options):
    status, out, _ = run(f"test {line} --json")
    found, expected = json.loads(out, parse_constant=pytest.fail), tu.u_test(data, statistic, **options)
    assert (status, found["verdict"]) == (0, expected.verdict)
    assert (found["pvalue"], found["statistic"]) == pytest.approx((expected.pvalue, expected.statistic), rel=1e-6)


def test_a_result_is_a_sentence_and_check_sets_the_status(run, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    status, out, err = run("test mmd x.zarr y.zarr --check")
    assert (status, err) == (3, "") and out.startswith("The samples differ") and "600 rows, 3 columns" in out
    assert run("test mmd x.zarr x.zarr --check")[0] == 0
    assert json.loads(run("plan mmd x.zarr y.zarr --json")[1])["route"] == "exact"
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mmd x.zarr short.zarr", "too few rows"),
        ("mmd x.zarr narrow.zarr", "columns"),
        ("mmd x.zarr absent.zarr", "absent.zarr"),
        ("mmd x.zarr", "two samples are needed"),
        ("hsic x.zarr short.zarr", "600 rows"),
        ("mmd x.zarr y.zarr --alpha 5", "alpha"),
        ("mmd x.zarr y.zarr --alpha much", "alpha"),
        ("mmd x.zarr y.zarr --bandwidth -1", "bandwidth"),
        ("mmd x.zarr y.zarr --alternative less", "cannot be negative"),
        ("mmd x.zarr y.zarr --device cuda", "GPU"),
        ("energy x.zarr y.zarr --bandwidth 1", "--bandwidth does not apply to energy"),
        ("mmd x.zarr y.zarr --method full --blocks 9", "--blocks does not apply"),
        ("ksd x.zarr", "needs --score"),
        ("ksd x.zarr --score mine.py:other", "cannot load"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(run, tmp_path, line, cause):
    status, out, err = run(f"test {line}")
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
    assert not (tmp_path / "absent.zarr").exists()


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:]], ids=["cut", "flipped"]
)
def test_a_damaged_chunk_is_an_error_that_names_the_store(run, tmp_path, damage):
    chunk = tmp_path / "y.zarr/c/3/0"
    chunk.write_bytes(damage(chunk.read_bytes()))
    status, out, err = run("test mmd x.zarr y.zarr")
    assert (status, out, err.count("\n")) == (2, "", 1) and "y.zarr" in err


def test_names_cannot_control_the_terminal(run):
    pd.DataFrame({"\x1b[2Jwiped": X[:, 0]}).to_parquet("odd.parquet")
    out = run("test mmd odd.parquet odd.parquet")[1]
    assert "\x1b" not in out and r"\x1b[2Jwiped" in out


def test_the_demo_finds_one_difference_and_one_likeness(run):
    status, out, _ = run("demo")
    assert status == 0
    assert out.index("The data changed: distance, air_time, dep_delay") < out.index("No change was found")
    assert out.index("No change was found") < out.index("The samples differ")


@pytest.mark.parametrize("command", ["", "compare", "test", "plan", "monitor", "ingest", "demo"])
def test_help_shows_no_python_types(run, command):
    status, out, _ = run(f"{command} --help")
    assert status == 0 and "--help" in out
    assert not re.search(r"<(bool|str|int|float|path)|\[\[", out)


def test_the_version_is_that_of_the_package(run):
    assert run("--version")[:2] == (0, f"streamtu {version('streamtu')}\n")


def test_help_imports_nothing_heavy():
    code = "import sys; from streamtu.cli.main import main; main(['test', '--help']); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "--bandwidth" in words and not {"numpy", "numba", "dask", "zarr", "pyarrow"} & set(words)


def test_check_does_not_pass_a_test_that_is_inconclusive(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 2000))
    np.save(tmp_path / "x.npy", np.sort(x))
    np.save(tmp_path / "y.npy", y)
    command = ["test", "mmd", str(tmp_path / "x.npy"), str(tmp_path / "y.npy")]
    assert (main(command), main([*command, "--check"])) == (0, 4)
