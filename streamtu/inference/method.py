"""What a method is: a way to cut rows into blocks, and to get a p-value from the table that results."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from streamtu.core.errors import InputError, check_between, check_count
from streamtu.core.table import Table
from streamtu.core.units import harmonic_mean
from streamtu.inference.dependence import Units


@dataclass(frozen=True)
class Question:
    """What a method knows of the job, besides its table."""

    rows: tuple[int, ...]
    order: int  # k
    degeneracy: int  # d
    signed: bool
    alternative: str
    alpha: float

    @property
    def size(self) -> float:
        """n: the harmonic mean of the samples' lengths."""
        return harmonic_mean(self.rows)

    @property
    def most_blocks(self) -> int:
        return min(self.rows) // max(2, self.order)


@dataclass(frozen=True)
class Request:
    """What a method needs from the rows: a table with this many blocks, or h on this many drawn subsets."""

    blocks: int
    chosen: bool = False  # by the user, so that a route may not change the number
    draws: int = 0  # from each block
    windows: bool = True  # whether windows can stand in for the table


@dataclass(frozen=True, eq=False)
class Outcome:
    statistic: float
    pvalues: dict[str, float]  # by the name of each of the method's laws, for independent units
    estimate: float
    block_estimates: np.ndarray
    v: float | None = None
    spread: Table | None = None  # the values whose spread is the estimate's, where those are not the runs' terms
    inflation: float = 1.0  # of their variance


class Method(ABC):
    """A way to test a U-statistic."""

    @abstractmethod
    def request(self, question: Question) -> Request:
        """Say what the rows must be reduced to, or refuse the job with the reason."""

    @abstractmethod
    def test(self, units: Units, question: Question, rng: np.random.Generator) -> Outcome:
        """Test the reduced rows."""


def check_block_options(blocks: int | None, exponent: float | None) -> None:
    if blocks is not None and exponent is not None:
        raise InputError("give blocks or exponent, not both: each one sets the other")
    if blocks is not None:
        check_count("blocks", blocks, 2)
    if exponent is not None:
        check_between("exponent", exponent, 0, 1)


def blocks_for(question: Question, exponent: float) -> int:
    """m = ⌊n / l⌋, for blocks of l = ⌊n^λ⌋ rows."""
    return int(question.size // math.floor(question.size**exponent + 1e-9))
