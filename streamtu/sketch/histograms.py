"""A channel's histogram, and the contrasts that are read from it. Most views are made of such channels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from streamtu.core.contrasts import GAP_BINS
from streamtu.numerics.counting import place_numbers
from streamtu.sketch.bins import Detail, quantile_levels

LARGEST_SCORE = 3.0  # normal scores stop here, so that no one row carries a mean. The tails are counted apart
SCORE_STEPS = 16  # coordinates are whole numbers of these parts of a score, which makes sums of their products exact
TAIL_MASS = 0.15  # a tail holds at most this share of the pilot
DERIVED = Detail(body=8, thinning=2, values=0, ladder=())  # of the channels that are worked out from the scores


class Group(NamedTuple):
    """Contrasts of one kind on one channel."""

    kind: str
    weights: np.ndarray  # (contrasts, bins): what a row in each bin adds. Boolean for counts
    searched: float = 1.0


class Channel(NamedTuple):
    view: str
    column: int  # or −1 for all
    bins: int  # besides those of missing values
    groups: list[Group]


def normal_scores(counts: np.ndarray) -> np.ndarray:
    """Van der Waerden's score of each bin's middle rank, from the pilot's counts along the last axis."""
    ranks = (counts.cumsum(-1) - counts / 2) / np.maximum(counts.sum(-1, keepdims=True), 1)
    return np.clip(ndtri(ranks), -LARGEST_SCORE, LARGEST_SCORE)


def score_groups(counts: np.ndarray, kinds: Sequence[str]) -> list[Group]:
    """The means of functions of the normal score z: z itself, z², and a wave that sees skew and a second mode."""
    scores = normal_scores(counts)[None]
    forms = {"location": scores, "spread": scores**2, "shape": np.vstack([np.sin(2 * scores), np.cos(2 * scores)])}
    return [Group(kind, forms[kind]) for kind in kinds]


def tail_group(counts: np.ndarray, sides: Sequence[str], ladder: bool = False) -> Group:
    """The rows beyond each cut in the "lower" or "upper" tail, or in "both" at like depths.

    Cuts with the same rows of the pilot beyond them give one tail, but for those of a `ladder` beyond its range.
    """
    total, bins = counts.sum(), np.arange(len(counts))
    below = counts.cumsum()[:-1]
    above = total - below
    lower = np.flatnonzero((below <= TAIL_MASS * total) & ((counts[1:] > 0) | (ladder & (below == 0))))
    upper = np.flatnonzero((above <= TAIL_MASS * total) & ((counts[:-1] > 0) | (ladder & (above == 0))))
    tails = {"lower": bins <= lower[:, None], "upper": bins > upper[:, None]}
    depths = min(len(lower), len(upper))
    tails["both"] = tails["lower"][:depths] | tails["upper"][::-1][:depths]
    return Group("tail", np.vstack([tails[side] for side in sides]))


def each_bin(kind: str, chosen: np.ndarray, searched: float = 1.0) -> Group:
    """The rows in each of the bins that a mask marks."""
    return Group(kind, np.flatnonzero(chosen)[:, None] == np.arange(len(chosen)), searched)


def missing_group(bins: int, *, has_partner: bool) -> Group:
    """The rows that are missing, and those of them whose partner is not."""
    return Group("missing", np.arange(bins + GAP_BINS) >= bins + np.arange(1 + has_partner)[:, None])


def padded(cuts: Sequence[np.ndarray]) -> np.ndarray:
    """The channels' cuts as `place_numbers` takes them."""
    width = max(16, 1 << max(map(len, cuts), default=0).bit_length())
    table = np.full((len(cuts), width), np.nan, np.float32)
    for row, own in zip(table, cuts, strict=True):
        row[: len(own)] = own
    return table


def sizes_of(cuts: np.ndarray) -> np.ndarray:
    """The bins of each channel, from its padded cuts."""
    return 1 + (cuts == cuts).sum(1)


def placed(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The bin of each of the float32 values, which are (channels, rows)."""
    places = np.empty(values.shape, np.uint8)
    place_numbers(values, cuts, sizes_of(cuts), places)
    return places


def fit_derived(values: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Padded cuts for channels that are worked out from others, and the pilot's count in each bin."""
    levels = np.concatenate([[0], quantile_levels(values.shape[1], DERIVED), [1]])
    cuts, counts = [], []
    for ordered in np.sort(values, axis=1):
        ordered = ordered[: max(1, np.count_nonzero(~np.isnan(ordered)))]
        quantiles = np.nan_to_num(ordered[np.rint(levels * (len(ordered) - 1)).astype(int)])
        # A tail starts beyond its quantile, so that a value that most rows share is parted from both tails.
        cuts.append(np.unique(np.where(levels < 0.5, quantiles, np.nextafter(quantiles, np.float32(np.inf)))))
        counts.append(np.diff(ordered.searchsorted(cuts[-1]), prepend=0, append=len(ordered)))
    return padded(cuts), counts
