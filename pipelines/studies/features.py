"""How many more rows the features route needs than the exact route, for the same power."""

import numpy as np
from sklearn.datasets import load_digits

import streamtu as tu
from pipelines.studies.simulate import normal, pvalues, rate, two_samples
from pipelines.tables import publish


def shift(columns):
    return lambda size, rows: two_samples(normal, rows, columns, size)


def variance(size, rows):
    return lambda rng: (normal(rng, rows, 8), normal(rng, rows, 8) * np.r_[1 + size, np.ones(7)])


def _correlate(values, size):
    values[:, 1] = size * values[:, 0] + np.sqrt(1 - size**2) * values[:, 1]
    return values


def correlation(size, rows):
    return lambda rng: (normal(rng, rows, 8), _correlate(normal(rng, rows, 8), size))


def blobs(size, rows):
    """A 3 × 3 grid of blobs, 10 apart, which are round in one sample and tilted in the other."""
    return lambda rng: tuple(
        _correlate(normal(rng, rows, 2), each) + 10 * rng.integers(3, size=(rows, 2)) for each in (0, size)
    )


def digits(size, rows):
    """Rows are drawn with replacement, and in the second sample the digit 0 is rarer by this share."""
    images, labels = load_digits(return_X_y=True)
    odds = np.where(labels == 0, 1 - size, 1)
    return lambda rng: (rng.choice(images, rows), rng.choice(images, rows, p=odds / odds.sum()))


CHANGES = {  # (draws, rows, the size at which the exact route has a power near 0.7)
    "A shift in one of 8 columns": (shift(8), 2000, 0.16),
    "The spread of one of 8 columns": (variance, 2000, 0.31),
    "The correlation of two of 8 columns": (correlation, 2000, 0.42),
    "Fine scale: a grid of blobs": (blobs, 2000, 0.83),
    "One class of the digits thinned out": (digits, 700, 0.8),
    "A shift in one of 384 columns": (shift(384), 2000, 0.35),
}


def features_power(runs=300):
    def rows():
        for name, (draws, count, size) in CHANGES.items():
            # The default count, which "auto" would use only on more rows than these.
            features = tu.u_test(draws(size, 20_000)(np.random.default_rng(0)), tu.MMD()).features
            found = [rate(name, runs, draws(size, count), tu.MMD(features=None))]
            found += [
                rate(name, runs, draws(size, int(count * times)), tu.MMD(features=features)) for times in (1, 1.5)
            ]
            yield name, f"{size}", f"{count:,}", f"{features:,}", *found

    header = ["Change", "Size", "Rows", "Features", "Exact", "Features, same rows", "Features, 1.5 × the rows"]
    publish("features-power", header, rows())


def full_power(runs=2000):
    draw, rows = two_samples(normal, 16_384, 10, 0.048), []
    for name, statistic, method in (
        ('`Full()`, `bandwidth="median"`', tu.MMD("median"), tu.Full()),
        ("`Full()`", tu.MMD(), tu.Full()),
        ("`TwoStage()`, the default", tu.MMD(), tu.TwoStage()),
    ):
        rows.append((name, float(np.mean(pvalues("full power", runs, draw, statistic, method=method) <= 0.05))))
    publish("full-power", ["Test", "Power"], rows)


STUDIES = [features_power, full_power]
