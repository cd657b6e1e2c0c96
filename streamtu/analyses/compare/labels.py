"""What happened to a column of categories. No p-value depends on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamtu.analyses.compare.distributions import Histograms
from streamtu.sketch.columns import BUCKETS

MOST_LISTED = 20
_NAMED_BUCKET = 3  # a bucket goes by its labels' names if it is known to hold no more than these


def label_texts(codes: np.ndarray, labels: Mapping[float, str]) -> list[str | None]:
    """The text of each bin, or None. `codes` are those of the levels, which the buckets follow."""
    known = set(codes.tolist())
    buckets: list[list[str]] = [[] for _ in range(BUCKETS)]
    for code, text in labels.items():
        if code not in known:
            buckets[int(code) % BUCKETS].append(text)
    is_sparse = sum(map(len, buckets)) <= BUCKETS
    shared = [
        " or ".join(sorted(texts)) if is_sparse and 0 < len(texts) <= _NAMED_BUCKET else None for texts in buckets
    ]
    return [*map(labels.get, codes.tolist()), *shared]


def label_facts(histograms: Histograms, texts: list[str | None], moved: np.ndarray, share: float) -> dict[str, Any]:
    """The labels that `moved`, the largest move first, each as [text, X's share, Y's share]."""
    shares, moves = histograms.shares, histograms.moves
    named = np.array([text is not None for text in texts])
    # When a label comes or goes, all the others make way for it in proportion, which is no news.
    absent = moved & (histograms.counts == 0).any(0)
    rest = np.maximum(1 - shares[:, absent].sum(1, keepdims=True), 1e-12)
    own_moves = np.diff(shares / rest, axis=0)[0]
    news = absent | (moved & (np.abs(own_moves) > np.abs(moves) / 2))
    order = [place for place in np.argsort(-np.abs(moves), kind="stable").tolist() if news[place] and named[place]]
    facts: dict[str, Any] = {"labels": [[texts[place], *shares[:, place].tolist()] for place in order[:MOST_LISTED]]}
    facts["many"] = bool(np.abs(moves[moved]).sum() < share / 2)  # these are only a small part of the change
    if (news & ~named).any():
        facts["unnamed"] = histograms.within(news & ~named & (moves * moves[news & ~named].sum() >= 0))
    return facts


def scattered_share(histograms: Histograms) -> float:
    """The total variation between the labels that have bins, less what chance gives, as a guess at that of all."""
    levels = Histograms(histograms.counts[:, :-BUCKETS], histograms.gaps)
    if not levels.counts.sum(1).all():
        levels = histograms
    pooled = levels.counts.sum(0) / levels.present.sum()
    by_chance = min(float(np.sqrt(pooled * (1 / levels.present).sum() / (2 * np.pi)).sum()), 0.9)
    return max(0.0, (float(np.abs(levels.moves).sum()) / 2 - by_chance) / (1 - by_chance))
