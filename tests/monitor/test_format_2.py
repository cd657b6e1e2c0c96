"""States that were saved in format 2 open, keep their history and their standing change, and go on."""

import json
import shutil

import pytest

import streamtu as tu
from tests.monitor.format_2 import make


@pytest.mark.parametrize("name", make.STARTS)
def test_a_state_folder_goes_on(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(make.HERE / name, "state")
    saved = tu.Monitor.load("state/state.npz").summary()
    assert (saved.status, saved.changed_columns) == ("changed", ["amount"])
    assert "amount: " in str(saved)

    answer = make.command(make.write(38))  # the old files are written afresh, and must be known by their rows
    assert (answer["status"], answer["rows_seen"]) == ("changed", 38 * make.DAY_ROWS)
    logged = [json.loads(line) for line in (tmp_path / "state/events.jsonl").read_text().splitlines()]
    told = [(event["number"], event["kind"], event["changed_columns"]) for event in logged]
    assert told == [(1, "alarm", ["amount"]), (2, "recovery", ["amount"]), (3, "alarm", ["shop"])]
    assert logged[2]["row"] // make.DAY_ROWS == 36
