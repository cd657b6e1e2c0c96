"""Slow and obvious versions of every statistic, which judge the fast ones."""

from itertools import combinations

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

PROFILES = {
    "gaussian": lambda r, s: np.exp(-(r**2) / (2 * s**2)),
    "laplace": lambda r, s: np.exp(-r / s),
    "imq": lambda r, s: (1 + (r / s) ** 2) ** -0.5,
    "distance": lambda r, s: -r,
}


def gram(a, b, kernel, bandwidths):
    return np.mean([PROFILES[kernel](cdist(a, b), s) for s in bandwidths or [1]], axis=0)


def off_diagonal_mean(matrix):
    return (matrix.sum() - np.trace(matrix)) / (len(matrix) * (len(matrix) - 1))


def mmd(x, y, kernel, bandwidths, paired=False):
    across = gram(x, y, kernel, bandwidths)
    within = sum(off_diagonal_mean(gram(a, a, kernel, bandwidths)) for a in (x, y))
    return within - 2 * (off_diagonal_mean(across) if paired else across.mean())


def hsic(x, y, kernel, bandwidths):
    """The mean of K_ij (L_ij + L_qr − 2 L_iq) over ordered 4-tuples of distinct rows, term by term."""
    first, second = (
        gram(a, a, kernel, s) * (1 - np.eye(len(x))) for a, s in zip((x, y), bandwidths or ([], []), strict=True)
    )
    n, rows, terms = len(x), second.sum(1), []
    for i, j in zip(*np.nonzero(1 - np.eye(n)), strict=True):
        others = (second.sum() - 2 * rows[i] - 2 * rows[j] + 2 * second[i, j]) / ((n - 2) * (n - 3))
        terms.append(first[i, j] * (second[i, j] + others - 2 * (rows[i] - second[i, j]) / (n - 2)))
    return np.mean(terms)


def ksd(x, score, kernel, bandwidths, step=1e-4):
    """The Stein kernel, with the kernel's derivatives by central differences."""
    s, total = score(x), 0
    for axis, move in enumerate(step * np.eye(x.shape[1])):
        k = {(a, b): gram(x + a * move, x + b * move, kernel, bandwidths) for a in (-1, 0, 1) for b in (-1, 0, 1)}
        left, right = s[:, axis, None], s[None, :, axis]
        total += left * right * k[0, 0] + (left * (k[0, 1] - k[0, -1]) + right * (k[1, 0] - k[-1, 0])) / (2 * step)
        total += (k[1, 1] - k[1, -1] - k[-1, 1] + k[-1, -1]) / (4 * step**2)
    return off_diagonal_mean(total)


def over_subsets(rows, h, order):
    return np.mean(h(*(rows[index] for index in np.array(list(combinations(range(len(rows)), order))).T)))


def orientations(a, b, c):
    return (np.sign(a - b) * np.sign(b - c) * np.sign(c - a)).prod(1)


def theta(statistic, data, bandwidths):
    """θ̂ of any statistic, on raw values."""
    name, samples = type(statistic).__name__, data if isinstance(data, tuple) else (data,)
    if name in ("MMD", "Energy"):
        return mmd(*samples, statistic.kernel, bandwidths, statistic.paired)
    if name in ("HSIC", "DistanceCovariance"):
        return hsic(*samples, statistic.kernel, bandwidths)
    if name == "KSD":
        return ksd(*samples, statistic.score, statistic.kernel, bandwidths)
    return over_subsets(
        np.hstack(samples), orientations if name == "CircularAssociation" else statistic.h, statistic.order
    )


def two_stage(blocks, estimate, block_rows, degeneracy, order):
    scale = block_rows ** ((degeneracy + 1) / 2)
    products = [np.prod(subset) for subset in combinations(scale * (np.asarray(blocks) - estimate), order)]
    return np.mean(products) + (scale * estimate) ** order


def most_rejections(runs, alpha):
    """The count that a test of exact level exceeds once in 10,000 studies."""
    return stats.binom.isf(1e-4, runs, alpha)
