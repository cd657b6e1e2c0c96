"""The exact route of the statistics that multiply two kernels, one on each side of a row."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamtu.core.independence_tables import ProductTable, circular_delta, unbiased_hsic
from streamtu.core.scheme import Piece, Scheme, stripe_rows
from streamtu.core.summary import Patch, Sums
from streamtu.core.units import Cutter, Runs
from streamtu.numerics.pairs import Kernel, ProductSums
from streamtu.sources.base import Source
from streamtu.statistics.base import Model, Rows, tile_bytes


def product_work(sources: Sequence[Source]) -> float:
    return float(sources[0].rows) ** 2 * (sum(len(source.columns) for source in sources) + 32)


def product_scheme(sources: Sequence[Source], runs: Runs, width: int) -> Scheme:
    held = tile_bytes(sources, width) + stripe_rows(runs.rows[0]) * (40 * width + 96 * runs.count)
    return Scheme(
        route="exact",
        runs=runs,
        reading="joint stripes",
        row_seconds=product_work(sources) / runs.rows[0] * 1e-11,
        task_bytes=held,
        run_bytes=160 * runs.count,
    )


class ByProducts(Model):
    """A piece is a stripe of rows against all rows. It sees its rows' whole sums, so it can centre in the same pass."""

    kernels: tuple[Kernel, ...]
    dtype: Any
    gain = 1.0

    @abstractmethod
    def sides(self, rows: Rows) -> Rows:
        """The two sides of these rows."""

    @property
    def _circular(self) -> bool:
        return self.kernels[0].shape == "sign"

    def summarise(self, sources: Sequence[Source], piece: Piece) -> Sums:
        samples = range(len(sources))
        rows = self.runs.rows[0]
        held = self.sides(self.held(sources, samples, piece, self.dtype))
        totals = ProductSums(held, self.kernels, self.runs.count)
        cutter = Cutter(self.runs, 0)
        for place, tile in self.walk(sources, samples, 0, rows, self.dtype):
            first, cuts, sides = cutter(place, *self.sides(tile))
            totals.add(sides, first, cuts)
        stripe = Cutter(self.runs, 0, piece.start, piece.stop)
        _, edges, _ = stripe(piece.start, *held)
        by_run = totals.by_row()
        blocks = np.repeat(stripe.first + np.arange(len(stripe)), np.diff(edges)) // self.runs.per_block
        by_block = by_run.reshape(3, self.runs.blocks, self.runs.per_block, -1).sum(2)
        whole = by_block.sum(1)
        inner = by_block[:, blocks, np.arange(len(blocks))]
        alpha, beta = whole[:2] / (rows if self._circular else rows - 2)
        by_row = {
            "k": by_run[0],
            "l": by_run[1],
            "kl": by_run[2],
            "mixed": by_run[0] * beta + by_run[1] * alpha,
            "means": np.array([alpha, beta, alpha * beta]),
            **{name: np.array([kl, s * t, s, t]) for name, (s, t, kl) in (("whole", whole), ("inner", inner))},
        }
        sums = {name: np.add.reduceat(values, edges[:-1], axis=1).T for name, values in by_row.items()}
        return {name: Patch(stripe.first, values) for name, values in (sums | {"rows": stripe.counts}).items()}

    def finish(self, sums: dict[str, np.ndarray]) -> ProductTable:
        """Sum (K_ij − α_i ∓ α_j + γ)(L_ij − β_i ∓ β_j + δ) over each pair of runs. The lower signs are the circle's."""
        counts = sums["rows"]
        alpha, beta, both = sums["means"].T
        n = self.runs.rows[0]
        half = np.outer(both, counts) + (-1 if self._circular else 1) * np.outer(alpha, beta) - sums["mixed"]
        centred = (sums["kl"] + sums["kl"].T) / 2 + half + half.T
        if self._circular:
            return ProductTable(counts, centred * 3 * n / (n - 2), sums["whole"], sums["inner"], circular_delta, None)
        gamma = alpha.sum() / (n - 1)
        delta = beta.sum() / (n - 1)
        half = (delta * sums["k"] + gamma * sums["l"] + gamma * delta * np.outer(counts, counts)) / 2
        half -= np.outer(delta * alpha + gamma * beta, counts)
        centred = (centred + half + half.T) * self.gain * (n - 1) / (n - 3)
        gains = np.array([self.gain, self.gain, self.gain, 1])
        variance = self.gain * gamma * delta * ((n - 2) / n) ** 2
        return ProductTable(counts, centred, gains * sums["whole"], gains * sums["inner"], unbiased_hsic, variance)
