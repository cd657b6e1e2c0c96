"""Every statistic and every method, with data under the null and away from it. The tests enter the same lists."""

from dataclasses import dataclass

import numpy as np

import streamtu as tu


@dataclass(frozen=True)
class Case:
    statistic: object
    draw: object  # (rng, rows, change) to data; the null holds where the change is 0


def samples(rng, rows, change):
    x, y = rng.standard_normal((2, rows, 2))
    return x, y + change


def sides(rng, rows, change):
    x, y = rng.standard_normal((2, rows, 2))
    return x, y + 2 * change * x


def sample(rng, rows, change):
    return rng.standard_normal((rows, 2)) + change


def angles(rng, rows, change):
    a, b = rng.vonmises(0, 1, (2, rows, 1))
    return a, b if change == 0 else (a + b / (4 * change)) % (2 * np.pi)


def correlated(rng, rows, change):
    return np.hstack(sides(rng, rows, change))[:, ::2]


def product(*rows):
    total = rows[0][:, 0]
    for row in rows[1:]:
        total = total * row[:, 0]
    return total


def concordance(a, b):
    return np.sign(a[:, 0] - b[:, 0]) * np.sign(a[:, 1] - b[:, 1])


def normal_score(x):
    return -x


CASES = {
    "MMD": Case(tu.MMD(), samples),
    "MMD, Laplace": Case(tu.MMD(kernel="laplace"), samples),
    "MMD, inverse multiquadric": Case(tu.MMD(kernel="imq"), samples),
    "MMD, paired": Case(tu.MMD(paired=True), samples),
    "Energy": Case(tu.Energy(), samples),
    "HSIC": Case(tu.HSIC(), sides),
    "DistanceCovariance": Case(tu.DistanceCovariance(), sides),
    "KSD": Case(tu.KSD(normal_score), sample),
    "CircularAssociation": Case(tu.CircularAssociation(), angles),
    "Kendall's tau (custom)": Case(tu.CustomStatistic(concordance, 2, 0), correlated),
    "x₁x₂ (custom)": Case(tu.CustomStatistic(product, 2, 1), sample),
    "x₁x₂x₃ (custom)": Case(tu.CustomStatistic(product, 3, 2), sample),
}

METHODS = {
    "TwoStage()": tu.TwoStage(),
    "t = 3": tu.TwoStage(3),
    "t = 4": tu.TwoStage(4),
    "TwoStage, resample": tu.TwoStage(null="resample"),
    "Full()": tu.Full(),
    "Full, spectral": tu.Full("spectral"),
    "Block()": tu.Block(),
    "B-test": tu.Block(subsets="all"),
    "Incomplete()": tu.Incomplete(),
}
