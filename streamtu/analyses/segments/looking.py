"""A bounded second look at both samples, in two halves: one suggests segments, and the other checks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtu.analyses.compare.examples import row_values
from streamtu.analyses.compare.findings import Findings, Lead
from streamtu.core.units import USUAL_RUNS, deal, split_points
from streamtu.sketch.views import step_rows
from streamtu.sources.base import Source
from streamtu.sources.grouped import Grouped

LOOKED_CELLS = 2**21  # the most of each sample
_STRETCHES = 16
_FEWEST_ROWS = 2**14
_ROWS_PER_SQUARED_SHARE = 200  # with these, a finding stands about 10 standard errors out in each half


@dataclass(frozen=True, eq=False)
class Look:
    """Rows of both samples. The last axis is the rows', but for `cells`."""

    cells: np.ndarray
    sample: np.ndarray  # 0 for X, and 1 for Y
    unit: np.ndarray  # a run of that sample's rows, or a bucket of groups
    scores: np.ndarray  # (numbers, rows): each number's normal score
    responses: np.ndarray  # (leads, rows): higher for rows that are more like Y's in what the lead found
    exposures: np.ndarray  # (leads, rows): the share of X's rows in this one's bin that Y lacks

    def take(self, chosen: np.ndarray) -> Self:
        others = (self.sample, self.unit, self.scores, self.responses, self.exposures)
        return type(self)(self.cells[chosen], *(each[..., chosen] for each in others))


def halves(findings: Findings, leads: Sequence[Lead], sources: Sequence[Source]) -> tuple[Look, Look]:
    """Alternate units, so that neighbouring rows, or those of one group, fall in the same half."""
    width = len(sources[0].columns)
    wanted = _ROWS_PER_SQUARED_SHARE / max(min(lead.finding.share for lead in leads), 1e-3) ** 2
    rows = int(min(max(wanted, _FEWEST_ROWS), LOOKED_CELLS // width))
    parts, units = zip(*(_some_rows(source, rows) for source in sources), strict=True)
    cells = np.concatenate(parts, dtype=np.result_type(*parts, np.float32))

    step = step_rows(width)
    measures = [_measures(findings, leads, cells[start : start + step]) for start in range(0, len(cells), step)]
    scores, responses, exposures = (np.hstack(each) for each in zip(*measures, strict=True))
    sample = np.repeat([0, 1], [len(part) for part in parts])
    look = Look(cells, sample, np.concatenate(units), scores, responses, exposures)
    return look.take(look.unit % 2 == 0), look.take(look.unit % 2 == 1)


def _some_rows(source: Source, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Stretches that are spread evenly, and the unit of each row."""
    keyed = source.keyed if isinstance(source, Grouped) else source
    spans = [(0, source.rows)]
    if source.rows > rows:
        count = USUAL_RUNS if source.in_memory else _STRETCHES
        spans = [(start, start + rows // count) for start in split_points(source.rows, count)[:-1].tolist()]
    cells = keyed.stretches(spans)
    if isinstance(source, Grouped):
        return cells[:, :-1], deal(cells[:, -1], len(cells), 0, USUAL_RUNS).astype(np.intp)
    return cells, np.arange(len(cells)) * min(USUAL_RUNS, len(cells)) // len(cells)


def _measures(findings: Findings, leads: Sequence[Lead], cells: np.ndarray) -> tuple[np.ndarray, ...]:
    """A row's response is (q − p) / (q + p), for the shares p of X and q of Y that are in its bin."""
    sketch = findings.sketch
    placed = sketch.place(cells)
    responses, exposures = np.ones((2, len(leads), len(cells)))
    for index, lead in enumerate(leads):
        if sketch.contrasts.view[lead.contrast] == "pairs":
            direction = np.sign(np.diff(lead.finding.facts["correlation"])[0])
            responses[index] = direction * row_values(sketch, lead.contrast, placed)
            continue
        family = sketch.contrasts.family[lead.contrast]
        counts = findings.totals[:, sketch.offsets[family] : sketch.offsets[family + 1]]
        before, after = counts / counts.sum(1, keepdims=True) + 1e-12
        responses[index] = ((after - before) / (after + before))[placed.places[family]]
        exposures[index] = np.maximum(1 - after / before, 0)[placed.places[family]]
    return placed.scores[: len(sketch.columns.numbers)], responses, exposures
