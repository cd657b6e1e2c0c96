"""The pass over the rows, and the counts that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streamtu.analyses.explain.bins import GROUPS, Bins
from streamtu.core.scheme import Piece, Scheme
from streamtu.core.summary import Patch, Sums
from streamtu.core.units import Cutter, Runs
from streamtu.numerics.histograms import BINS, count_bins
from streamtu.sources.base import Source
from streamtu.sources.tiles import placed_tiles

RUNS = 64  # half of the test's, since every column has a table of its own
MOST_PAIRED_COLUMNS = 256  # the products of every pair are kept for each run
_TILE_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class Counts:
    """Each field has one entry for each sample."""

    rows: list[np.ndarray]  # (runs,)
    groups: list[np.ndarray]  # (runs, columns, GROUPS)
    bins: list[np.ndarray]  # (columns, BINS)
    categories: list[dict[int, np.ndarray]]  # for each category column, the rows in each of its places
    products: list[np.ndarray]  # (runs, columns + 1, columns + 1): of the scores and 1. Empty if pairs are not kept


def counting_scheme(sources: Sequence[Source], deal: tuple[int | None, ...]) -> Scheme:
    rows, columns = tuple(source.rows for source in sources), len(sources[0].columns)
    products = (columns + 1) ** 2 * _keeps_pairs(columns)
    categories = sum(column.kind == "category" for column in sources[0].columns)
    seconds = 2e-9 * columns + 1e-11 * products + 2e-8 * categories
    run_bytes, table_bytes = 3 * 2 * 4 * (columns * GROUPS + products), 32 * columns * BINS
    runs = Runs(rows, 1, min(RUNS, *rows), deal)
    return Scheme("counts", runs, "each", seconds, 32 * _TILE_CELLS + table_bytes, run_bytes, table_bytes)


def _keeps_pairs(columns: int) -> bool:
    return 1 < columns <= MOST_PAIRED_COLUMNS


class Counter:
    """Tasks `summarise` pieces, and `finish` makes counts of their sum."""

    def __init__(self, runs: Runs, bins: Bins) -> None:
        self.runs, self.bins = runs, bins

    def summarise(self, sources: Sequence[Source], piece: Piece) -> Sums:
        source, bins, columns = sources[piece.sample], self.bins, len(self.bins.cuts)
        cutter = Cutter(self.runs, piece.sample, piece.start, piece.stop)
        totals = np.zeros((columns, BINS), np.int64)
        groups = np.zeros((len(cutter), columns, GROUPS), np.uint32 if source.rows < 2**32 else np.uint64)
        products = np.zeros((len(cutter) * _keeps_pairs(columns), columns + 1, columns + 1), np.float32)
        places = {column: np.zeros(len(each.groups), np.int64) for column, each in bins.categories.items()}
        step = max(1, _TILE_CELLS // columns)
        starts, scores = [*range(piece.start, piece.stop, step), piece.stop], np.ones((columns + 1, step), np.float32)
        for place, tile in placed_tiles(source, starts):
            first, edges, (values,) = cutter(place, self._values(tile, places))
            values.flags.writeable = False  # read-only and writable arrays would each be compiled for
            count_bins(values, edges, bins.cuts, bins.groups, bins.scores, totals, groups[first:], scores)
            for total, (start, stop) in zip(products[first:], pairwise(edges), strict=False):
                total += scores[:, start:stop] @ scores[:, start:stop].T
        by_run = {"rows": cutter.counts, "groups": groups} | ({"products": products} if len(products) else {})
        overall = {"bins": totals} | {f"places {column}": counts for column, counts in places.items()}
        sums = {f"{name} {piece.sample}": Patch(cutter.first, values) for name, values in by_run.items()}
        return sums | {f"{name} {piece.sample}": Patch(0, values) for name, values in overall.items()}

    def _values(self, tile: np.ndarray, places: dict[int, np.ndarray]) -> np.ndarray:
        """The tile with each category replaced by its group, and counted in `places`."""
        with np.errstate(over="ignore"):
            values = np.array(tile, self.bins.cuts.dtype, order="C", copy=True if places else None)
        for column, each in self.bins.categories.items():
            found = each.places(np.ascontiguousarray(tile[:, column]))
            places[column] += np.bincount(found, minlength=len(each.groups))
            values[:, column] = each.groups[found]
        return values.view()  # whose flags are not the caller's array's

    def finish(self, sums: Sums) -> Counts:
        def both(name: str) -> list[np.ndarray]:
            return [sums[key].values for key in (f"{name} 0", f"{name} 1") if key in sums]

        places = [{column: both(f"places {column}")[side] for column in self.bins.categories} for side in (0, 1)]
        return Counts(both("rows"), both("groups"), both("bins"), places, both("products"))
