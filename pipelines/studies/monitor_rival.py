"""The runs that streamtu and alibi-detect both make. As a script, it prints alibi-detect's, and needs only that.

python pipelines/studies/monitor_rival.py REFERENCES
"""

import json
import sys

import numpy as np

COLUMNS, REFERENCE_ROWS, RUN_LENGTH, WINDOW_ROWS = 16, 1000, 1000, 50
SHIFTS = (0, 0.25, 0.5, 1, 2)
RUNS = 8  # for each reference and shift


def run_lengths(fit, first_alarm, references):
    """As (references, shifts): the mean rows to an alarm, with one column shifted from the first row."""
    means = np.zeros((references, len(SHIFTS)))
    for seed in range(references):
        detector = fit(np.random.default_rng([4, seed]).standard_normal((REFERENCE_ROWS, COLUMNS), np.float32), seed)
        for place, shift in enumerate(SHIFTS):
            streams = (chunks(np.random.default_rng([5, seed, place, run]), shift) for run in range(RUNS))
            means[seed, place] = np.mean([first_alarm(detector, stream) for stream in streams])
    return means


def chunks(rng, shift):
    while True:
        rows = rng.standard_normal((256, COLUMNS), np.float32)
        rows[:, 0] += shift
        yield rows


def fit_alibi(reference, seed):
    import torch
    from alibi_detect.cd import MMDDriftOnline

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    options = {"backend": "pytorch", "device": "cpu", "n_bootstraps": 5 * RUN_LENGTH, "verbose": False}
    return MMDDriftOnline(reference, RUN_LENGTH, WINDOW_ROWS, **options)


def first_alibi_alarm(detector, stream):
    detector.reset_state()
    rows = (row for chunk in stream for row in chunk)
    return next(count for count, row in enumerate(rows, 1) if detector.predict(row)["data"]["is_drift"])


if __name__ == "__main__":
    print(json.dumps(run_lengths(fit_alibi, first_alibi_alarm, int(sys.argv[1])).tolist()))
