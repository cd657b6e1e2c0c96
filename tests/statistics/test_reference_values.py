"""Values from outside software: dcor 0.7, hyppo 0.5.2, SciPy 1.17.1, kgof, and R's energy, kernlab and isocir."""

from pathlib import Path

import numpy as np
import pytest

import streamtu as tu

DATA = Path(__file__).parents[1] / "data"
IRIS = np.loadtxt(DATA / "iris.csv", delimiter=",", skiprows=1, usecols=range(4))
WIND = np.radians(np.loadtxt(DATA / "milwaukee.csv", delimiter=",", skiprows=1, usecols=(1, 2)))
SETOSA, VERSICOLOR, VIRGINICA = np.split(IRIS, 3)
SIDES = IRIS[:, :2], IRIS[:, 2:]


def custom(h):
    return tu.CustomStatistic(h, order=2, degeneracy=0)


@pytest.mark.parametrize(
    ("data", "statistic", "expected"),
    [
        ((VERSICOLOR, VIRGINICA), tu.MMD(1, scale=False), 0.5651324580993),  # dcor's energy sum on 1 − k
        ((VERSICOLOR, VIRGINICA), tu.MMD(1, scale=False, paired=True), 0.5652766663148),  # kernlab::kmmd
        ((VERSICOLOR, VIRGINICA[:30]), tu.MMD(1, scale=False), 0.5437110488427),
        ((VERSICOLOR, VIRGINICA), tu.Energy(scale=False), 1.510683298277),  # dcor.energy_distance, "u_statistic"
        ((VERSICOLOR, VIRGINICA[:30]), tu.Energy(scale=False), 1.505114685719),
        (SIDES, tu.HSIC(1, scale=False), 0.07085443508977),  # energy::dcovU on 1 − k
        (SIDES, tu.DistanceCovariance(scale=False), 0.6210449569173),  # energy::dcovU
        (IRIS[:, ::2], custom(lambda a, b: np.sign(a - b).prod(1)), 0.6948545861298),  # SciPy's tau, as tau-a
        (IRIS[:, 0], custom(lambda a, b: (a - b)[:, 0] ** 2 / 2), 0.6856935123043),  # R's var
        (IRIS[:, 0], custom(lambda a, b: abs(a - b)[:, 0]), 0.946192393736),  # R's mean(dist(a))
        ((SETOSA - SETOSA.mean(0)) / SETOSA.std(0, ddof=1), tu.KSD(np.negative, 1, False), 0.1027625213983),  # kgof
        (WIND, tu.CircularAssociation(), 0.2139737991266 * 1145 / 1330),  # isocir::cirKendall omits the tied triples
        (WIND, tu.CircularAssociation(features=32), 0.2139737991266 * 1145 / 1330),
    ],
)
def test_the_value_of_outside_software_is_matched(data, statistic, expected):
    assert tu.u_statistic(data, statistic) == pytest.approx(expected, rel=1e-11)
