"""How often a true null is rejected."""

from dataclasses import replace
from functools import partial

import numpy as np

import streamtu as tu
from pipelines.studies.cases import CASES, METHODS, concordance, correlated, product, sample
from pipelines.studies.simulate import cauchy, default_and_full, lognormal, normal, pvalues, rate, tied, two_samples
from pipelines.tables import publish

SETTINGS = [  # (kind, rows of X, columns, Y's rows for each of X's)
    (normal, 50, 1, 1),
    (normal, 50, 256, 1),
    (cauchy, 50, 4, 20),
    (tied, 50, 1, 20),
    (tied, 250, 16, 20),
    (lognormal, 250, 1, 20),
    (tied, 500, 4, 1),
    (cauchy, 1000, 256, 1),
    (normal, 5000, 16, 1),
    (lognormal, 20_000, 256, 1),
    (tied, 5000, 16, 20),
    (cauchy, 100_000, 4, 1),
    (normal, 100_000, 1, 1),
]


def shares(values, alphas=(0.05, 0.01)):
    return " / ".join(f"{np.mean(values <= alpha):.4f}" for alpha in alphas)


def default_level():
    def rows():
        for kind, count, columns, ratio in SETTINGS:
            runs, label = 2000 if count * ratio <= 5000 else 200, f"{kind.__name__} {count} {columns} {ratio}"
            draw = two_samples(kind, count, columns, ratio=ratio)
            pairs = np.array([[each.pvalue for each in pair] for pair in default_and_full(label, runs, draw, tu.MMD())])
            found = map(shares, pairs.T)
            yield kind.__name__, f"{count:,} and {count * ratio:,}", columns, f"{runs:,}", *found

    publish("default-level", ["Data", "Rows", "Columns", "Runs", "`TwoStage()`", "`Full()`"], rows())


def small_alpha():
    values = pvalues("small alpha", 20_000, two_samples(normal, 500, 1), tu.MMD())
    power = rate("power", 500, two_samples(normal, 4096, 4, 0.2), tu.MMD())
    rows = [
        ("No change, 500 rows, 1 column", "0.001", "20,000", f"{np.mean(values <= 0.001):.5f}"),
        ("A shift of 0.2 in one of 4 columns, 4,096 rows", "0.05", "500", power),
    ]
    publish("small-alpha", ["Setting", "alpha", "Runs", "Rejected"], rows)


def pair_level(runs=2000):
    def cell(name, statistic, draw, method):
        try:
            return shares(pvalues(name, runs, partial(draw, rows=500, change=0), statistic, method=method))
        except tu.InputError:
            return "refused"

    rows = ((name, *(cell(name, c.statistic, c.draw, m) for m in METHODS.values())) for name, c in CASES.items())
    publish("pair-level", ["Statistic", *METHODS], rows)


def route_level(runs=1000):
    """The routes that are linear in the rows, and a degeneracy that is off by one."""
    linear = [
        (f"{name}, features", replace(case.statistic, features=64), case.draw)
        for name, case in CASES.items()
        if name in ("MMD", "Energy", "HSIC", "DistanceCovariance", "KSD", "CircularAssociation")
    ]
    others = [
        ("x₁x₂, windows", tu.CustomStatistic(product, 2, 1, route="windows"), sample),
        ("x₁x₂x₃, windows", tu.CustomStatistic(product, 3, 2, route="windows"), sample),
        ("Kendall's tau, declared d = 1 (truly 0)", tu.CustomStatistic(concordance, 2, 1), correlated),
        ("x₁x₂, declared d = 0 (truly 1)", tu.CustomStatistic(product, 2, 0), sample),
        ("x₁x₂x₃, declared d = 1 (truly 2)", tu.CustomStatistic(product, 3, 1), sample),
    ]

    def rows():
        for name, statistic, draw in linear + others:
            data = partial(draw, rows=300, change=0)
            second = tu.Block(subsets="all") if "windows" in name else tu.Full()
            yield name, *(shares(pvalues(name, runs, data, statistic, method=m)) for m in (tu.TwoStage(), second))

    publish("route-level", ["Statistic", "`TwoStage()`", "`Full()`, or with windows the B-test"], rows())


STUDIES = [default_level, small_alpha, pair_level, route_level]
