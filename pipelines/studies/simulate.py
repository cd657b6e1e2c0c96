"""Seeded simulation, and the kinds of data that the studies and the tests draw."""

import zlib

import numpy as np
from scipy.signal import lfilter

import streamtu as tu

ONE_THREAD = tu.Engine(scheduler="sync")


def generators(label, runs):
    """One generator for each run. The seeds follow from the setting's label, so nobody chooses them."""
    return (np.random.default_rng([zlib.crc32(label.encode()), run]) for run in range(runs))


def results(label, runs, draw, statistic, **options):
    """The results of testing `runs` fresh draws of the data."""
    for run, rng in enumerate(generators(label, runs)):
        yield tu.u_test(draw(rng), statistic, rng=run, engine=ONE_THREAD, **options)


def pvalues(label, runs, draw, statistic, **options):
    return np.array([result.pvalue for result in results(label, runs, draw, statistic, **options)])


def rate(label, runs, draw, statistic, **options):
    """The share of runs that are rejected at alpha = 0.05."""
    return float(np.mean(pvalues(label, runs, draw, statistic, **options) <= 0.05))


def normal(rng, rows, columns):
    return rng.standard_normal((rows, columns))


def cauchy(rng, rows, columns):
    return rng.standard_cauchy((rows, columns))


def lognormal(rng, rows, columns):
    return np.exp(2 * rng.standard_normal((rows, columns)))


def tied(rng, rows, columns):
    """Zero, but for 3% of ones."""
    return (rng.random((rows, columns)) < 0.03).astype(float)


def autoregressive(phi):
    """A stationary AR(1) process of variance 1."""

    def draw(rng, rows, columns):
        shocks = rng.standard_normal((rows, columns))
        shocks[1:] *= np.sqrt(1 - phi**2)
        return lfilter([1], [1, -phi], shocks, axis=0)

    return draw


def random_walk(rng, rows, columns):
    return rng.standard_normal((rows, columns)).cumsum(0)


def two_samples(kind, rows, columns, shift=0.0, ratio=1):
    """A way to draw (x, y), where y has `ratio` times the rows and its first column is moved by `shift`."""

    def draw(rng):
        x, y = kind(rng, rows, columns), kind(rng, rows * ratio, columns)
        y[:, 0] += shift
        return x, y

    return draw
