"""What happened to a column, in its own units and in words."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from streamtu.analyses.exhibits import Bars
from streamtu.analyses.explain.distributions import Distribution
from streamtu.analyses.results import ColumnChange
from streamtu.core.text import figures, percents, some

MOST_LISTED = 20  # categories that came, or that went
_BARS = 8
_QUARTILES = 2 * float(ndtri(0.75))  # the interquartile range of a standard normal law
Phrase = tuple[float, str]  # one thing that changed, after its size


def number_change(
    name: str | int, pvalue: float, cuts: np.ndarray, counts: np.ndarray, sides: Sequence[Distribution], *, exact: bool
) -> ColumnChange:
    """`counts` has each sample's rows in the bins between the cuts, and then its missing ones."""
    missing, shares = _shares(counts)
    (x_median, x_spread), (y_median, y_spread) = (side.median_and_spread() for side in sides)
    median, spread, phrases = (x_median, y_median), (x_spread, y_spread), [_missing_phrase(missing)]
    size = 0.0
    if max(missing) < 1:
        below = shares.cumsum(1)[:, :-1]
        gaps = np.abs(below[0] - below[1])
        cut = int(np.argmax(gaps >= gaps.max() - 1e-12))
        size = _as_shift(gaps[cut] * (1 - max(missing)))
        unit, distance = math.hypot(*spread) / math.sqrt(2) / _QUARTILES, abs(y_median - x_median)
        shift = distance / unit if 0 < unit < math.inf and distance < math.inf else size * (distance > 0)
        stretch = 0.6 * abs(math.log(y_spread / x_spread)) if 0 < min(spread) <= max(spread) < math.inf else 0
        about = "" if exact else "about "
        moves = [
            (min(size, shift), "median {}{} → {}".format(about, *figures(median, max(spread)))),
            (min(size, stretch), "spread {}{} → {}".format(about, *figures(spread))),
        ]
        # Quartiles miss a change of shape, and say little where many rows share one value.
        if max(moves)[0] < size / 2 or shares[:, _single_values(cuts)].max(initial=0) > 0.25:
            moves.append((size, _share_phrase(cuts, cut, below[:, cut])))
        phrases = moves + phrases
        size = max(size, shift) if gaps[cut] > 0.8 else size  # samples that hardly overlap may be any distance apart
    size = max(size, phrases[-1][0])
    return ColumnChange(name, "number", _sentence(phrases), size, pvalue, median, spread, missing, (), (), not exact)


def category_change(name: str | int, pvalue: float, texts: Sequence[str], counts: np.ndarray) -> ColumnChange:
    """`counts` has each sample's rows with each text, then those whose text is not known, then its missing ones."""
    missing, shares = _shares(counts)
    moves, rows = shares[1] - shares[0], counts[:, :-1].sum(1)
    # Among many rare categories, the moves of chance would add up to a large change.
    clear = moves**2 > 4 * counts[:, :-1].sum(0) / max(1, rows.prod(dtype=float))
    size = _as_shift(np.abs(moves[clear] if clear.any() else moves).sum() / 2 * (1 - max(missing)))
    # A category is only called absent from a sample that would have held more rows of it than chance could hide.
    enough = 2 + math.log(len(texts))
    came, went = (
        np.flatnonzero((counts[side, :-2] == 0) & (shares[1 - side, :-1] * rows[side] >= enough)) for side in (0, 1)
    )
    ranked = [index for index in np.argsort(-np.abs(moves[:-1]), kind="stable").tolist() if moves[index]]
    absent = [set(came.tolist()), set(went.tolist())]
    new, gone = (tuple(texts[index] for index in ranked if index in each) for each in absent)
    phrases = [
        (size, f"{word}: {some([*map(_quoted, found)], 3)}") for word, found in (("new", new), ("gone", gone)) if found
    ]
    if max(missing) < 1:
        moved = [index for index in ranked if clear[index] and index not in absent[0] and index not in absent[1]]
        phrases += [(size, "{} {} → {}".format(_quoted(texts[i]), *percents(shares[:, i]))) for i in moved[:2]]
    phrases.append(_missing_phrase(missing))
    size, listed = max(size, phrases[-1][0]), (new[:MOST_LISTED], gone[:MOST_LISTED])
    return ColumnChange(name, "category", _sentence(phrases), size, pvalue, None, None, missing, *listed, False)


def category_bars(texts: Sequence[str], counts: np.ndarray) -> Bars:
    """The categories whose shares moved most, with the commonest first."""
    shares = _shares(counts)[1][:, :-1]
    held = np.flatnonzero(shares.any(0))
    moved = held[np.argsort(-np.abs(shares[0] - shares[1])[held], kind="stable")[:_BARS]]
    shown = moved[np.argsort(-shares.sum(0)[moved], kind="stable")]
    return Bars(tuple(texts[index] for index in shown), shares[:, shown], len(held) - len(shown))


def _shares(counts: np.ndarray) -> tuple[tuple[float, float], np.ndarray]:
    """The share of each sample that is missing, and how the rest is divided."""
    x, y = (counts[:, -1] / counts.sum(1)).tolist()
    return (x, y), counts[:, :-1] / np.maximum(counts[:, :-1].sum(1, keepdims=True), 1)


def _as_shift(gap: float) -> float:
    """The shift of a normal law, in standard deviations, that would move this share of its rows past a point."""
    return 2 * float(ndtri((1 + min(gap, 0.99)) / 2))


def _single_values(cuts: np.ndarray) -> np.ndarray:
    """Whether each bin holds just one value."""
    return np.concatenate([[False], np.nextafter(cuts[:-1], cuts[1:]) == cuts[1:], [False]])


def _share_phrase(cuts: np.ndarray, cut: int, below: np.ndarray) -> str:
    if _single_values(cuts)[cut]:
        return "share above {:.6g}: {} → {}".format(cuts[cut - 1], *percents(1 - below))
    return "share below {:.6g}: {} → {}".format(cuts[cut], *percents(below))


def _missing_phrase(missing: tuple[float, float]) -> Phrase:
    return _as_shift(abs(missing[1] - missing[0])), "missing {} → {}".format(*percents(missing))


def _quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 40 else f'"{text[:39]}…"'


def _sentence(phrases: Sequence[Phrase]) -> str:
    """The phrases that are not small beside the largest."""
    least = max(phrases)[0] / 4
    return "; ".join(text for size, text in phrases if size > least) or "its distribution changed"
