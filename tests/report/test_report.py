"""What a report says, and where it may be written."""

import html
import json
import re
import shlex
import sys

import fsspec
import numpy as np
import pytest

import streamtu as tu
from streamtu.cli.main import main

NAMES = ["<script>alert(1)</script>", "[bold]", "$x_1$"]
X, Y = np.random.default_rng(0).normal(size=(2, 400, 2))


def report(folder, *arguments, **options):
    result = tu.u_test(*arguments, **options)
    result.write_report(folder / "report.html")
    return result, (folder / "report.html").read_text(encoding="utf-8")


def repeat(page):
    return html.unescape(re.search('<pre id="(?:command|script)">(.*?)</pre>', page, re.DOTALL)[1])


def product(a, b):
    return a[:, 0] * b[:, 0]


def triple(a, b, c):
    return a[:, 0] * b[:, 0] * c[:, 0]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(1).normal(size=(600, 3)) + np.repeat([[0], [2]], 300, axis=0)
    lines = [",".join([*map(str, row), "it's old" if index < 300 else "$new"]) for index, row in enumerate(values)]
    (tmp_path / "my table.csv").write_text("\n".join([",".join([*NAMES, "age"]), *lines]))
    return "my table.csv"


CASES = {
    "identical": ((X, X), tu.Energy(), {}, "not rejected"),
    "constants": ((np.zeros(40), np.ones(50)), tu.MMD(), {}, "rejected"),
    "tiny": ((X[:8], Y[:9]), tu.MMD(), {"alpha": 0.001}, "not rejected"),
    "sorted": ((np.sort(X, axis=0), Y), tu.MMD(), {}, "inconclusive"),
    "block": ((X, Y + 2), tu.MMD(), {"method": tu.Block(subsets="all"), "shuffle": True}, "rejected"),
    "incomplete": ((X, Y + 3), tu.MMD(), {"method": tu.Incomplete()}, "rejected"),
    "hsic": ((X, X**2), tu.HSIC(), {"method": tu.Full(), "tolerance": 0.1}, "rejected"),
    "circular": ((X[:, 0], -X[:, 0]), tu.CircularAssociation(), {}, "rejected"),
    "ksd": (X + 1, tu.KSD(np.negative), {}, "rejected"),
    "windows": (X + 2, tu.CustomStatistic(product, 2, 0, 1.0, route="windows"), {}, "rejected"),
    "third order": (X[:60] + 3, tu.CustomStatistic(triple, 3, 2), {}, "rejected"),
}


@pytest.mark.parametrize(("data", "statistic", "options", "verdict"), CASES.values(), ids=CASES)
def test_every_statistic_and_verdict_has_a_report_whose_script_repeats_it(data, statistic, options, verdict, tmp_path):
    result, page = report(tmp_path, data, statistic, explain=True, **options)
    assert result.verdict == verdict
    assert f"<h1>{result.summary.partition(' (')[0]}" in page
    assert html.escape(result.reason[:12]) in page
    names = dict(zip("xy", data if isinstance(data, tuple) else [data], strict=False))
    names |= {"product": product, "triple": triple, "negative": np.negative}
    exec(repeat(page), names)
    assert names["result"].to_dict() == result.to_dict()


def test_the_script_keeps_parts_of_a_file_and_a_fresh_seed(table, tmp_path):
    data = tu.Sample(table, rows=(0, 300), columns=NAMES), tu.Sample(table, where={"age": "$new"})
    result, page = report(tmp_path, data, tu.MMD(np.float64(2), features=64), columns=NAMES[1:], rng=None)
    exec(repeat(page), names := {})
    assert names["result"].to_dict() == result.to_dict()
    assert "explain=True" in page


def test_the_command_repeats_the_run(table, tmp_path, capsys):
    parts = ["--x-where", "age=it's old", "--y-where", "age=$new", "--missing", "-9", "--missing", "n a"]
    options = ["--no-scale", "--method", "full", "--rng", "7", "--tolerance", "0.1", "--shuffle", "--rows=-590:"]
    assert main(["test", "energy", table, *parts, *options, "--report", "out.html", "--json", "--check"]) == 3
    first = json.loads(capsys.readouterr().out)
    program, *arguments = shlex.split(repeat((tmp_path / "out.html").read_text(encoding="utf-8")))
    assert (program, main([*arguments, "--json"])) == ("streamtu", 0)
    assert json.loads(capsys.readouterr().out) == first
    assert sorted(first["changed_columns"]) == sorted(NAMES)


def test_no_credential_reaches_a_report(table, tmp_path, capsys):
    url = "memory://user:hunter2@bucket/table.csv?token=hunter2"
    with fsspec.open(url, "wb") as file:
        file.write((tmp_path / table).read_bytes())
    samples = tuple(tu.Sample(url, rows=rows, storage_options={"key": "hunter2"}) for rows in ((0, 300), (300, 600)))
    result, page = report(tmp_path, samples, tu.MMD(), explain=True)
    assert main(["test", "mmd", url, "--x-rows", ":300", "--y-rows", "300:", "--report", "out.html"]) == 0
    shown = page + result._repr_html_() + (tmp_path / "out.html").read_text(encoding="utf-8") + capsys.readouterr().out
    assert "bucket/table.csv" in shown
    assert "hunter2" not in shown


def test_the_report_says_where_along_the_rows_a_change_lies(tmp_path):
    x, y = np.random.default_rng(2).normal(size=(2, 32_000, 2))
    assert "No one part of the rows stands out" in report(tmp_path, (x, y + 0.2), tu.MMD())[1]
    y[16_000:24_000] += 1
    assert "in about rows 16,000 to 24,000" in report(tmp_path, (x, y), tu.MMD())[1]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("my table.csv", "one of the inputs"),
        ("notes.txt", "must end in .html"),
        ("absent/out.html", "there is no folder"),
        (".", "it is a folder"),
        ("memory://out.html", "local path"),
    ],
)
def test_a_bad_path_is_refused_before_the_test_runs(path, cause, table, tmp_path, capsys):
    before = (tmp_path / table).read_bytes()
    assert main(["test", "mmd", table, "absent.csv", "--report", path]) == 2
    assert cause in capsys.readouterr().err
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_a_missing_extra_is_named_and_a_notebook_does_not_need_it(table, monkeypatch, capsys):
    for package in ("matplotlib", "jinja2"):
        monkeypatch.setitem(sys.modules, package, None)
    assert main(["test", "mmd", table, "absent.csv", "--report", "out.html"]) == 2
    assert "streamtu[report]" in capsys.readouterr().err
    result = tu.u_test(tuple(tu.Sample(table, rows=rows) for rows in ((0, 300), (300, 600))), tu.MMD(), explain=True)
    assert all(html.escape(name) in result._repr_html_() for name in NAMES)
    assert "<script>" not in result._repr_html_()
    with pytest.raises(tu.InputError, match=r"streamtu\[report\]"):
        result.write_report("out.html")


def test_names_appear_as_typed_in_the_terminal(table, capsys):
    assert main(["test", "mmd", table, "--x-rows", ":300", "--y-rows", "300:"]) == 0
    shown = capsys.readouterr().out
    assert all(re.search(f"^ +{re.escape(name)} +about", shown, re.MULTILINE) for name in NAMES)


def test_a_name_cannot_break_a_line_or_recolour_the_text():
    text = repr(tu.u_test(tuple({"a\nb\x1b[31m": each[:, 0]} for each in (X, Y + 1)), tu.MMD(), explain=True))
    assert r"a\nb\x1b[31m  about" in text
    assert "\x1b" not in text


def test_a_function_is_recorded_by_name_so_that_equal_calls_give_equal_json():
    assert tu.u_test(X, tu.KSD(lambda x: -x)).to_dict() == tu.u_test(X, tu.KSD(lambda y: -y)).to_dict()


def test_the_demo_runs_twice_in_one_folder_and_replaces_nothing_else(tmp_path, capsys):
    outputs = [(main(["demo", "--folder", str(tmp_path)]), capsys.readouterr().out) for _ in range(2)]
    assert outputs[0] == outputs[1]
    assert outputs[0][0] == 0
    tu.ingest(X, tmp_path / "july.zarr", overwrite=True)
    assert main(["demo", "--folder", str(tmp_path)]) == 2
    assert "choose another --folder" in capsys.readouterr().err
