"""The tests that `compare` is measured against. Each takes two arrays of independent rows and gives a p-value."""

import numpy as np
from scipy import special, stats
from scipy.spatial.distance import pdist, squareform

import streamtu as tu
from pipelines.studies.simulate import ONE_THREAD


def kolmogorov_smirnov(x, y):
    """On each column, with Fisher's test of each share missing, and Bonferroni's correction."""
    pvalues = []
    for first, second in zip(x.T, y.T, strict=True):
        gaps = [np.isnan(first), np.isnan(second)]
        pvalues.append(stats.ks_2samp(first[~gaps[0]], second[~gaps[1]], method="asymp").pvalue)
        if gaps[0].any() or gaps[1].any():
            pvalues.append(stats.fisher_exact([np.bincount(each, minlength=2) for each in gaps]).pvalue)
    return len(pvalues) * min(pvalues)


def classifier(x, y):
    """scikit-learn's boosted trees learn the samples apart on their even rows, and are ranked on the odd ones."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    trees = HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=15, early_stopping=False)
    trees.fit(np.vstack([x[::2], y[::2]]), np.repeat([0, 1], [len(x[::2]), len(y[::2])]))
    x_scores, y_scores = trees.decision_function(x[1::2]), trees.decision_function(y[1::2])
    return stats.mannwhitneyu(y_scores, x_scores, alternative="greater").pvalue


def full_mmd(x, y):
    return tu.u_test((x, y), tu.MMD(), method=tu.Full("spectral"), engine=ONE_THREAD).pvalue


def mmd_fuse(x, y, permutations=99):
    """MMD-FUSE (Biggs, Schrab and Gretton, 2023), for samples of one length, written from the paper.

    It is a soft maximum of normalised MMDs, over ten Gaussian and ten Laplace kernels. Columns are standardised first,
    and a missing value is put at −4.
    """
    rows, pooled = len(x), np.vstack([x, y])
    pooled = np.nan_to_num((pooled - np.nanmean(pooled, 0)) / np.maximum(np.nanstd(pooled, 0), 1e-12), nan=-4)
    signs = np.tile(np.repeat(np.float32([1, -1]), rows), (1 + permutations, 1))
    signs[1:] = np.random.default_rng(0).permuted(signs[1:], axis=1)
    statistics = []
    for metric, power in (("euclidean", 2), ("cityblock", 1)):
        distances = pdist(pooled, metric).astype(np.float32)
        low, high = np.quantile(distances[::97], [0.05, 0.95])
        exponents = squareform(distances**power / power)
        np.fill_diagonal(exponents, np.inf)
        for bandwidth in np.linspace(low / 2, 2 * high, 10):
            kernel = np.exp(exponents * np.float32(-(bandwidth**-power)))
            size = np.sqrt(np.vdot(kernel, kernel) / (rows * (rows - 1)))
            total = kernel.sum(dtype=float)
            within_less_across = np.einsum("pi,pi->p", signs @ kernel, signs, dtype=float)
            within, across = (total + within_less_across) / 2, (total - within_less_across) / 2
            statistics.append((within / (rows * (rows - 1)) - across / rows**2) / size)
    fused = special.logsumexp(np.sqrt(rows * (rows - 1)) * np.array(statistics), axis=0)
    return float(np.mean(fused >= fused[0]))
