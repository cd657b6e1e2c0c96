"""A table as the methods take it: what its units are, which make each block, and what noise they have."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from streamtu.core.table import Table
from streamtu.core.units import USUAL_RUNS, split_points
from streamtu.inference.table_noise import TableNoise, fit_table_noise


@dataclass(frozen=True, eq=False)
class Units:
    """`noise` is None where the units are independent."""

    table: Table
    blocks: int
    by_rows: bool  # the rows themselves are independent, so pairs inside a unit are used
    noise: TableNoise | None = None

    @classmethod
    def of_ordered_rows(cls, table: Table, blocks: int, *, set_aside: bool) -> "Units":
        """Consecutive runs, with the long-run noise that they show."""
        runs = table.merge(split_points(len(table), min(len(table), USUAL_RUNS)))
        return cls(table, blocks, by_rows=False, noise=fit_table_noise(runs, set_aside=set_aside))

    @cached_property
    def coarse(self) -> Table:
        """The table at a size that is quick to analyse."""
        count = len(self.table)
        return self.table if count <= 2 * USUAL_RUNS else self.table.merge(split_points(count, USUAL_RUNS))

    @cached_property
    def independent(self) -> Table:
        """A table of independent units for the interval, or failing that the coarse one."""
        return self.noise.whitened() if self.noise and self.table.definite else self.coarse

    @cached_property
    def estimate(self) -> float:
        """θ̂. Leaving out the pairs within a unit takes off all of a short burst, so what is not noise is put back."""
        if self.by_rows:
            return self.table.row_estimate()
        return max(self.coarse.run_estimate(), self.independent.run_estimate())

    @cached_property
    def block_members(self) -> list[np.ndarray]:
        """The units of each block: consecutive ones if the rows are independent, and otherwise dealt out in turn.

        T multiplies different blocks, so a change that lay in one block would cancel.
        """
        if self.by_rows:
            return [np.arange(*span) for span in pairwise(split_points(len(self.table), self.blocks))]
        return [np.arange(block, len(self.table), self.blocks) for block in range(self.blocks)]

    @cached_property
    def block_estimates(self) -> np.ndarray:
        """The U_j."""
        if self.by_rows:
            return self.table.row_estimates(split_points(len(self.table), self.blocks))
        return self.table.run_estimates(self.block_members)
