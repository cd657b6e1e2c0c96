"""How alpha is shared among the views, and the table of all their contrasts."""

from collections.abc import Sequence

import numpy as np

from streamtu.core.contrasts import GAP_BINS, Contrasts
from streamtu.sketch.histograms import Channel

# Each kind's claim on alpha. The rows that a test needs grow only as the logarithm of its share falls, so these need
# not be exact: halving one costs it about a tenth more rows. A kind that a table lacks leaves its share to the others.
SHARES = {
    ("columns", "location"): 20,
    ("columns", "mean"): 4,
    ("columns", "spread"): 7,
    ("columns", "shape"): 2,
    ("columns", "tail"): 7,
    ("columns", "value"): 7,
    ("columns", "label"): 7,
    ("columns", "other"): 2,
    ("columns", "bin"): 2,
    ("columns", "missing"): 7,
    ("residuals", "location"): 4,
    ("residuals", "spread"): 4,
    ("residuals", "tail"): 7,
    ("pairs", "product"): 7,
    ("rows", "location"): 4,
    ("rows", "spread"): 2,
    ("rows", "tail"): 4,
    ("cells", "cell"): 4,
    ("cells", "tail"): 1,
}
_KINDS = list(SHARES)


def offsets_of(channels: Sequence[Channel]) -> np.ndarray:
    """The first feature of each channel's histogram, and then the number of bins in all."""
    return np.cumsum([0, *(channel.bins + GAP_BINS for channel in channels)])


def tabulate(
    channels: Sequence[Channel], pair_columns: np.ndarray, pair_priors: np.ndarray, *, has_all_rows: bool
) -> Contrasts:
    """The channels' contrasts, and then the pairs', whose features follow the histograms.

    A pilot that `has_all_rows` favours neither sample in what it chooses, so its search needs no allowance.
    """
    offsets = offsets_of(channels)
    facts, terms, features, weights = [], [], [], []
    for family, channel in enumerate(channels):
        for group in channel.groups:
            used = group.weights != 0
            if group.weights.dtype != bool:
                used[:] = True
            gaps = -1 if group.kind == "missing" else offsets[family] + channel.bins
            kind = _KINDS.index((channel.view, group.kind))
            facts.append((len(used), kind, channel.column, family, group.weights.dtype == bool, gaps, group.searched))
            terms.append(used.sum(1))
            features.append(offsets[family] + used.nonzero()[1])
            weights.append(group.weights[used])
    table = np.array(facts, float)
    table = np.repeat(table[:, 1:], table[:, 0].astype(int), axis=0)
    kinds, columns, families, is_count, gaps_of = table[:, :5].T.astype(np.intp)

    pairs = np.arange(len(pair_columns))
    products = offsets[-1] + 2 * pairs
    kinds = np.append(kinds, np.full(len(pairs), _KINDS.index(("pairs", "product"))))
    priors = np.append(np.ones(len(table)), pair_priors)
    shares = np.array(list(SHARES.values()))[kinds] * priors / np.bincount(kinds, priors)[kinds]
    views, names = np.array(_KINDS).T
    return Contrasts(
        view=views[kinds],
        kind=names[kinds],
        columns=np.vstack([np.stack([columns, np.full(len(table), -1)], axis=1), pair_columns]),
        family=np.append(families, len(channels) + pairs),
        is_count=np.append(is_count > 0, np.zeros(len(pairs), bool)),
        share=shares / shares.sum(),
        searched=np.append(np.ones(len(table)) if has_all_rows else table[:, 5], np.ones(len(pairs))),
        gaps=np.append(gaps_of, np.full(len(pairs), -1)),
        squares=np.append(np.full(len(table), -1), products + 1),
        terms=np.concatenate([*terms, np.ones(len(pairs), np.intp)]),
        features=np.concatenate([*features, products]),
        weights=np.concatenate([*weights, np.ones(len(pairs))]),
    )
