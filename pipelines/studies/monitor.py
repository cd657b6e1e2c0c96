"""Measure the monitor: false alarms, run lengths, delays, real faults and speed.

python pipelines/studies/monitor.py [quiet] [runs] [delay] [rival] [real] [speed] [--streams N] [--data FOLDER]

With no names it runs them all. `real` needs a folder that holds nab/ec2_cpu_utilization_ac20cd.csv from
github.com/numenta/NAB, and skab/, which is the data folder of github.com/waico/SKAB.
"""

import argparse
import copy
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import zarr
from scipy.signal import lfilter

import streamtu as tu

SKAB_FAULTS = {"other/6": 573, "other/7": 572, "other/9": 572, "other/14": 571, "valve1/1": 572, "valve2/1": 560}
RUN_LENGTHS = [  # the kind of rows, the reference's rows, and the request
    ("AR(0.9)", 5000, 2000),
    ("AR(0.9)", 5000, 20_000),
    ("AR(0.9)", 30_000, 20_000),
    ("independent", 1000, 1000),
    ("independent", 5000, 100_000),
    ("rare categories and gaps", 5000, 2000),
]
ALIBI_DELAYS = {0.25: 328, 0.5: 90, 1: 36, 2: 21}


def independent(rng, rows, columns=4):
    return rng.standard_normal((rows, columns), np.float32)


def autoregressive(rng, rows, columns=4):
    return lfilter([1], [1, -0.9], rng.standard_normal((rows + 200, columns)), axis=0)[200:]


def rare(rng, rows):
    """Two numbers, one with gaps, a 0/1 flag, and a category with a rare level. Each rarity is 1 in 1,000."""
    import pyarrow as pa

    numbers, odd = rng.standard_normal((2, rows)), rng.random((3, rows)) < 0.001
    levels = pa.DictionaryArray.from_arrays(np.where(odd[2], 2, rng.integers(2, size=rows)), ["a", "b", "rare"])
    return pa.table({"x": numbers[0], "y": np.where(odd[0], np.nan, numbers[1]), "flag": 1.0 * odd[1], "kind": levels})


def only_rare(rng, rows):
    return (rng.random((rows, 4)) < 0.001).astype(np.float32)


KINDS = {
    "independent": independent,
    "AR(0.9)": autoregressive,
    "rare categories and gaps": rare,
    "AR(0.9), one column": lambda rng, rows: autoregressive(rng, rows, 1),
    "rare flags alone": only_rare,
}


def shifted(rng, shift, rows):
    return independent(rng, rows, 16) + shift * np.eye(16)[0]


def first_alarm(monitor, draw, step):
    """The rows read until the first alarm."""
    while not (update := monitor.update(draw(step))).alarm:
        pass
    return update.alarm_row + 1


def quiet(options):
    print(f"Quiet streams of 100,000 rows that ever alarm, of {options.streams}; references of 1,000 rows")
    for name, draw in KINDS.items():
        alarms = dict.fromkeys((8, 100), 0)
        for seed in range(options.streams):
            rows = draw(np.random.default_rng([1, seed]), 101_000)
            for block_rows in alarms:
                monitor = tu.Monitor(rows[:1000], tu.MMD(), block_rows=block_rows, rng=seed)
                alarms[block_rows] += monitor.update(rows[1000:]).alarm
        print(f"  {name}: {alarms[8]} at 8 rows a block, {alarms[100]} at 100", flush=True)


def runs(options):
    streams = options.streams // 5
    print(f"Mean rows to the first false alarm, over {streams} references")
    for name, reference_rows, wanted in RUN_LENGTHS:
        lengths = []
        for seed in range(streams):
            rng = np.random.default_rng([2, seed])
            monitor = tu.Monitor(KINDS[name](rng, reference_rows), tu.MMD(), run_length=wanted, rng=seed)
            lengths.append(first_alarm(monitor, partial(KINDS[name], rng), min(4 * wanted, 50_000)))
        print(f"  {name}, reference of {reference_rows:,}, {wanted:,} asked: {mean_and_error(lengths)}", flush=True)


def delay(options):
    delays, errors, named = [], [], 0
    for seed in range(options.streams // 2):
        rows = independent(np.random.default_rng([3, seed]), 18_000)
        rows[15_000:, 0] += 0.5
        update = tu.Monitor(rows[:5000], tu.MMD(), rng=seed).update(rows[5000:])
        delays.append(update.alarm_row + 1 - 10_000)
        errors.append(abs(update.change_row - 10_000))
        named += update.changed_columns == [0]
    print(f"A shift of 0.5 in one of 4 columns after 10,000 rows, in {len(delays)} streams")
    print(f"  found after {mean_and_error([d for d in delays if d > 0])} rows; {sum(d <= 0 for d in delays)} early")
    print(f"  median error of the change's row: {np.median(errors):.0f}; just that column named in {named}")


def rival(options):
    """A requested run length is a floor, so 600 is what gives the measured 1,000 of alibi-detect's setting."""
    print(f"One of 16 columns shifted from the first row; {options.streams // 2} references of 1,000; 2 rows a block")
    for run_length in (600, 1000):
        found = {shift: [] for shift in (0, *ALIBI_DELAYS)}
        for seed in range(options.streams // 2):
            rng = np.random.default_rng([4, seed])
            fitted = tu.Monitor(independent(rng, 1000, 16), tu.MMD(), block_rows=2, run_length=run_length, rng=seed)
            for shift, lengths in found.items():
                lengths.append(first_alarm(copy.copy(fitted), partial(shifted, rng, shift), 256))
        for shift, lengths in found.items():
            theirs = ALIBI_DELAYS.get(shift, "about 1,000")
            print(f"  {run_length=}, shift {shift}: {mean_and_error(lengths)} rows; alibi-detect {theirs}", flush=True)


def real(options):
    if options.data is None:
        return print("Real faults: skipped, for want of --data")
    print("Real faults")
    cases = [("nab/ec2_cpu_utilization_ac20cd", (600, 2600), 3575, ["value"])]
    cases += [(f"skab/{name}", (0, 400), fault, range(1, 9)) for name, fault in SKAB_FAULTS.items()]
    for name, (start, stop), fault, columns in cases:
        path = options.data / f"{name}.csv"
        monitor = tu.Monitor(tu.Sample(path, rows=(start, stop)), tu.MMD(), columns=columns, first_row=stop)
        update = monitor.update(tu.Sample(path, rows=(stop, None)))
        late = "no alarm" if update.alarm_row is None else f"{update.alarm_row - fault} rows after the fault"
        print(f"  {name}: {late}, change near {update.change_row} (truly {fault}), in {update.changed_columns}")


def speed(options):
    rng, total = np.random.default_rng(5), 4_000_000
    with tempfile.TemporaryDirectory() as folder:
        stream = zarr.create_array(f"{folder}/stream.zarr", shape=(0, 16), chunks=(16_384, 16), dtype="float64")
        stream.append(independent(rng, 5000, 16))
        command = [sys.executable, "-m", "streamtu", "monitor", f"{folder}/stream.zarr", "--state", f"{folder}/state"]

        def timed():
            start = os.times()
            subprocess.run([*command, "--reference-rows", "4000"], check=True, capture_output=True)
            *_, user, system, wall = np.subtract(os.times(), start)
            size = Path(folder, "state/state.npz").stat().st_size
            return f"{wall:.2f} s, {user + system:.2f} s of CPU; state {size:,} bytes"

        print(f"The command, on 16 columns of float64 in Zarr\n  the first 5,000 rows: {timed()}")
        for _ in range(2):
            for _ in range(total // 500_000):
                stream.append(independent(rng, 500_000, 16))
            print(f"  {total:,} new rows: {timed()}")
        print(f"  nothing new: {timed()}")


def mean_and_error(values):
    return f"{np.mean(values):,.1f} ± {np.std(values) / np.sqrt(len(values)):,.1f}"


if __name__ == "__main__":
    studies = {study.__name__: study for study in (quiet, runs, delay, rival, real, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="STUDY")
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - studies.keys():
        parser.error(f"there is no study {min(unknown)!r}")
    for name in arguments.names or studies:
        studies[name](arguments)
