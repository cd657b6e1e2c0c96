"""One pass that gives the units of each of several samples, all with one sketch."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamtu.analyses.compare.survey import PILOT_CELLS, PILOT_ROWS, HashingTally
from streamtu.analyses.compare.weighing import LabelTexts
from streamtu.analyses.job import input_of
from streamtu.analyses.results import Input
from streamtu.analyses.summaries import reading
from streamtu.analyses.summaries.comparing import read_alike
from streamtu.analyses.summaries.contents import Contents
from streamtu.analyses.summaries.opening import Names, open_keyed, time_of
from streamtu.core.errors import InputError
from streamtu.core.scheme import Piece, tile_rows
from streamtu.core.summary import Patch, Summary, Sums
from streamtu.core.units import USUAL_RUNS, Cutter, Runs
from streamtu.engine.graph import reduce
from streamtu.engine.options import Engine
from streamtu.inference.held_out import Reduction
from streamtu.sketch import repeats
from streamtu.sketch.pilot import STRETCHES, take_pilots
from streamtu.sketch.views import Sketch, fit_sketch
from streamtu.sources.base import Source
from streamtu.sources.grouped import Grouped
from streamtu.sources.opening import open_samples
from streamtu.sources.tiles import placed_tiles

MOST_SAMPLES = 1000
_MOST_SUMS = 2**24  # of all the samples' units together, while each keeps at least _FEWEST_RUNS
_FEWEST_RUNS = 16


class Member(NamedTuple):
    name: str
    reduction: Reduction
    hashes: np.ndarray  # as `repeats.tallied` gives them
    hash_limit: float


class Several(NamedTuple):
    sketch: Sketch
    is_fitted: np.ndarray
    members: list[Member]
    labels: dict[int, dict[float, str]]
    inputs: tuple[Input, ...]


def read_samples(
    samples: Sequence[Any], columns: Names, exclude: Names, group: Any, seed: int, engine: Engine
) -> Several:
    """The sketch is fitted to the same share of every sample, so it favours none."""
    with open_samples(samples, columns=columns, exclude=exclude, matched=True, common=True, group=group) as opened:
        for source in opened:
            if not source.rows:
                raise InputError(f"{source.name} has no rows")
        pilots = take_pilots(opened, 2 * min(PILOT_ROWS, PILOT_CELLS // len(opened[0].columns)) // len(opened))
        sketch = fit_sketch(pilots, np.random.default_rng([seed, 4]))
        count = min(USUAL_RUNS, reading.unit_count(sketch))
        members = []
        for source in opened:
            runs = Runs((source.rows,), 1, min(source.rows, count))
            if group is not None:
                runs = Runs((source.rows,), 1, count, deal=(seed % 2**62,))
            read = reading.read_units(source, sketch, runs, engine)
            members.append(
                Member(source.name, Reduction(read.units, read.units), read.hashes, repeats.hash_limit(source.rows))
            )
        labels = LabelTexts(sketch, opened, pilots, [each.reduction.every for each in members], in_order=group is None)
        return Several(
            sketch, np.zeros(len(sketch.contrasts), bool), members, dict(labels), tuple(map(input_of, opened))
        )


def read_summaries(samples: Sequence[Any], summaries: Sequence[Contents | None], group: Any, engine: Engine) -> Several:
    with ExitStack() as stack:
        sides, _ = read_alike(stack, samples, summaries, group, engine)
    labels = {
        position: {code: text for side in sides for code, text in side.labels[position].items()}
        for position in sides[0].labels
    }
    members = [
        Member(side.input.name, side.reduction, side.hashes, repeats.hash_limit(side.input.rows)) for side in sides
    ]
    return Several(
        sides[0].basis.sketch, sides[0].basis.is_fitted, members, labels, tuple(side.input for side in sides)
    )


def read_parts(x: Any, by: str | int, columns: Names, exclude: Names, seed: int, engine: Engine) -> Several:
    """A sample for each value of one column. Its units are its rows in each run of the whole table."""
    with open_keyed(x, columns, exclude, "by", by) as opened:
        source = reading.held_if_small(opened.source)
        assert isinstance(source, Grouped)
        if not source.rows:
            raise InputError(f"{source.name} has no rows")
        pilot, keys, is_scattered = reading.pilot_of(source, source.rows, np.random.default_rng([seed, 3]))
        keys = _codes(keys)
        _check_count(len(np.unique(keys)), source)
        sketch = fit_sketch([pilot], np.random.default_rng([seed, 4]))
        runs = Runs((source.rows,), 1, min(source.rows, _run_count(keys, sketch)))
        sums = reduce(_PartsReader(sketch, runs), [source], reading.scheme_of(source, sketch, runs), engine)
        codes = np.array([int(name.split()[1]) for name in sums if name.startswith("rows")], np.int64)
        _check_count(len(codes), source)
        if len(codes) < 2:
            raise InputError(
                f"column {source.key.name!r} of {source.name} has one value, so by= gives nothing to compare"
            )

        edges = runs.edges(0)
        members = []
        whole = np.zeros((runs.count, sketch.features))
        for code, value in zip(codes.tolist(), codes.view(float).tolist(), strict=True):
            first = sums[f"rows {code}"].first
            read = reading.gathered(
                {name: sums.pop(name).values for name in list(sums) if name.split()[1] == str(code)}, f" {code}"
            )
            whole[first : first + len(read[0])] += read[0].sums
            reduction = Reduction(read[0], read[0])
            if not is_scattered:
                own_runs = edges.searchsorted(pilot.positions[keys == code], "right") - 1
                reduction = reading.without_pilot(sketch, read[0], pilot.values[keys == code], own_runs - first)
            span = edges[first + np.argmax(read[0].counts > 0) :][:2].tolist()
            name = _name(value, source, span, opened.is_timestamp)
            order = (np.isnan(value), name if source.key.kind == "category" else value)
            members.append((order, Member(name, reduction, read[1], repeats.hash_limit(source.rows))))
        labels = LabelTexts(sketch, [source], [pilot], [Summary(np.diff(edges), whole)], in_order=True)
        ordered = [member for _, member in sorted(members, key=lambda pair: pair[0])]
        return Several(sketch, reading.fitted_contrasts(sketch, pilot), ordered, dict(labels), (input_of(source),))


def _codes(keys: np.ndarray) -> np.ndarray:
    """The bits of each key, with one spelling of NaN and of zero."""
    return np.where(np.isnan(keys), np.nan, keys.astype(float) + 0.0).view(np.int64)


def _check_count(values: int, source: Grouped) -> None:
    if values > MOST_SAMPLES:
        raise InputError(
            f"column {source.key.name!r} of {source.name} has over {MOST_SAMPLES:,} values, which is the most that by= "
            "takes: use a coarser column, or group= if it says whose row it is"
        )


def _run_count(keys: np.ndarray, sketch: Sketch) -> int:
    """Where the table is sorted by its key, a sample lies in few of its runs, so it is cut into more."""
    values = len(np.unique(keys))
    at_once = np.mean([len(np.unique(part)) for part in np.array_split(keys, min(STRETCHES, len(keys)))])
    each = min(USUAL_RUNS, max(_FEWEST_RUNS, _MOST_SUMS // (values * sketch.features)))
    return int(each * min(values / at_once, STRETCHES / 4))


def _name(value: float, source: Grouped, span: list[int], is_timestamp: bool) -> str:
    """`span` holds one of its rows."""
    if np.isnan(value):
        return "(missing)"
    if source.key.kind == "category":
        return source.keyed.labels(len(source.columns), *span).get(value, "(unnamed)")
    return str(time_of(value, True)).removesuffix(" 00:00:00") if is_timestamp else f"{value:.15g}"


@dataclass(frozen=True, eq=False)
class _PartsReader:
    sketch: Sketch
    runs: Runs

    def __call__(self, sources: Sequence[Source], piece: Piece) -> Sums:
        (source,) = sources
        assert isinstance(source, Grouped)
        cutter = Cutter(self.runs, 0, piece.start, piece.stop)
        tallies: dict[int, tuple[HashingTally, np.ndarray]] = {}
        starts = range(piece.start, piece.stop, 4 * tile_rows(len(source.columns)))
        for (keys, tile), row in zip(placed_tiles(source, [*starts, piece.stop]), starts, strict=False):
            first, edges, _ = cutter(row, tile)
            codes = _codes(np.asarray(keys))
            order = np.argsort(codes, kind="stable")
            distinct, firsts = np.unique(codes[order], return_index=True)
            _check_count(len(tallies.keys() | set(distinct.tolist())), source)
            for code, own in zip(distinct.tolist(), np.split(order, firsts[1:]), strict=True):
                if code not in tallies:
                    tallies[code] = HashingTally(self.sketch, len(cutter), source.rows), np.zeros(len(cutter))
                tally, counts = tallies[code]
                own_edges = own.searchsorted(edges)
                tally.add(tile[own], first, own_edges)
                counts[first : first + len(edges) - 1] += np.diff(own_edges)
        sums: Sums = {}
        for code, (tally, counts) in tallies.items():
            sums |= reading.tally_sums(tally, Patch(cutter.first, counts), piece, f" {code}")
        return sums
