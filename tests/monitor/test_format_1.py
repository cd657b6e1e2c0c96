"""States that release 0.1.0 saved open, keep their history, and go on to say what it went on to say."""

import json
import shutil

import pytest

import streamtu as tu
from tests.monitor.format_1 import make

SEQUELS = json.loads((make.HERE / "sequels.json").read_text())


def assert_says(answer, sequel):
    """The features are computed in float32, whose last bits differ between processors."""
    for ours, theirs in zip([answer, *answer["events"]], [sequel, *sequel["events"]], strict=True):
        wanted = {key: value for key, value in theirs.items() if key not in ("events", "notes")}
        assert {key: ours[key] for key in wanted} == wanted | {"effect": pytest.approx(theirs["effect"], rel=1e-4)}


@pytest.mark.parametrize("name", ["quiet", "changed"])
def test_a_python_monitor_goes_on(name, tmp_path):
    monitor = tu.Monitor.load(make.HERE / f"python-{name}.npz")
    assert monitor.update([]).status == name and len(monitor.events) == (name == "changed")
    monitor.save(tmp_path / "again.npz")
    monitor = tu.Monitor.load(tmp_path / "again.npz")
    update = monitor.update(make.stream()[monitor.update([]).rows_seen :])
    assert_says(update.to_dict(), SEQUELS[f"python-{name}"])


@pytest.mark.parametrize("name", make.STATES)
@pytest.mark.parametrize("form", ["zarr", "parquet"])
def test_a_state_folder_goes_on(form, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(make.HERE / f"{form}-{name}", "state")
    answer = make.command(make.write(form, 8000))
    # A reference that is fitted now has every view, and its joint view is measured a little differently.
    is_refitted = name in ("waiting", "accepting")
    sequel = SEQUELS[f"{form}-{name}"]
    if is_refitted:
        told = [[(e["kind"], e["changed_columns"]) for e in each["events"]] for each in (answer, sequel)]
        assert told[0][: len(told[1])] == told[1] and answer["events"][-1]["findings"]
    else:
        assert_says(answer, sequel)
    logged = [json.loads(line) for line in (tmp_path / "state/events.jsonl").read_text().splitlines()]
    assert [event["number"] for event in logged] == [*range(1, answer["events"][-1]["number"] + 1)]
