"""Segments: one half of the rows suggests them, and the other half must bear them out.

A segment has "changed" if its rows moved several times as far as the others did, and the others hold little of the
change. There are "more" or "fewer" of its rows if its share moved, and the other rows' labels are much as they were.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamtu.analyses.compare.findings import Findings, Lead
from streamtu.analyses.compare.records import Segment
from streamtu.analyses.segments.looking import Look, halves
from streamtu.analyses.segments.suggesting import FEWEST_ROWS, Suggester, Suggestion, change_scores, size_scores
from streamtu.core.summary import Summary
from streamtu.inference.independent_rows import independent_pvalues
from streamtu.inference.laws import SMALLEST_P
from streamtu.inference.long_run import difference_pvalues, fit_noise
from streamtu.sources.base import Source

MOST_LEADS = 3  # whose segments are looked for
MOST_SEGMENTS = 3  # of one lead
MOST_COLUMNS = 64  # of each kind, that are tried
# Concentrated means this many times as large inside as outside, with the outside holding under its inverse.
CONCENTRATION = 3.0
HOPELESS_SCORE = 16.0  # squared. Chance gives nearly this, and the search goes no further
_PLAIN = 1e-6  # the contrasts that describe a segment have p-values below this within it
PROXY_CORRELATION = 0.5  # a number that goes so closely with the one that changed only restates its values


def find_segments(findings: Findings, leads: Sequence[Lead], sources: Sequence[Source], alpha: float) -> list[Segment]:
    """`leads` are all those of the comparison, the largest first. Alpha is shared among the ones that are tried."""
    sketch = findings.sketch
    changed = {column for lead in leads for column in lead.columns}
    leads = [lead for lead in leads if lead.contrast >= 0 and lead.columns]
    is_labels = [lead.finding.kind == "labels" for lead in leads]
    # A change of mix moves other columns too, so it is looked for even if its own finding is not among the largest.
    tried = [index for index in range(len(leads)) if index < MOST_LEADS or is_labels[index]][: 2 * MOST_LEADS]
    leads = [leads[index] for index in tried]
    if not leads or len(sketch.names) < 2 or min(source.rows for source in sources) < 4 * FEWEST_ROWS:
        return []
    finder = _Finder(findings, leads, sources, changed, alpha)
    segments: list[Segment] = []
    for index, lead in enumerate(leads):
        if not any(set(lead.finding.columns) <= set(each.columns) for each in segments if each.kind != "changed"):
            segments += finder.changed(index) or (finder.resized(index) if lead.finding.kind == "labels" else [])
    return _joined(segments)


class _Finder:
    def __init__(
        self, findings: Findings, leads: list[Lead], sources: Sequence[Source], changed: set[int], alpha: float
    ) -> None:
        self.findings = findings
        self.leads = leads
        self.source_columns = sources[0].columns
        self.changed_columns = changed
        self.alpha = alpha
        self.tests = len(leads) + sum(lead.finding.kind == "labels" for lead in leads)
        self.first, self.second = halves(findings, leads, sources)

    def changed(self, index: int) -> list[Segment]:
        """The fewest segments outside which little of this lead's change is left, if the second half agrees."""
        categories, numbers = self._candidates(self.leads[index])
        look = self.first
        suggestions = list[Suggestion]()
        outside = np.ones(len(look.cells), bool)
        if not look.responses[index].std() or np.ptp(look.sample) == 0:
            return []
        response = look.responses[index] / look.responses[index].std()
        while len(suggestions) < MOST_SEGMENTS and not (suggestions and _leaves_little(look, index, outside)):
            suggester = Suggester(look.cells[outside], look.sample[outside], response[outside], change_scores)
            suggestions.append(suggester.best(categories, categories, numbers))
            if suggestions[-1].score < HOPELESS_SCORE:
                return []
            outside &= ~suggestions[-1].holds(look.cells)

        look = self.second
        insides = [suggestion.holds(look.cells) for suggestion in suggestions]
        outside = ~np.any(insides, axis=0)
        exposures = look.exposures[index] * (look.sample == 0)
        # A change to some values, such as a cap, lies in the rows that had them. That makes those rows no segment.
        if not _leaves_little(look, index, outside) or 2 * exposures[outside].sum() < exposures.sum():
            return []
        segments = []
        for suggestion, inside in zip(suggestions, insides, strict=True):
            terms = [(1.0, inside), (-CONCENTRATION, outside)]
            pvalue = self.tests * len(suggestions) * _rise_pvalue(look, look.responses[index], terms)
            segments += self._segment("changed", suggestion, pvalue, [index])
        return segments

    def resized(self, index: int) -> list[Segment]:
        """The label of this lead's category, alone or with another's, whose rows are more or fewer than they were."""
        look = self.first
        columns = self.findings.sketch.columns
        if np.ptp(look.sample) == 0:
            return []
        own = int(
            columns.categories[self.findings.sketch.contrasts.family[self.leads[index].contrast] - len(columns.cuts)]
        )
        suggester = Suggester(look.cells, look.sample, look.responses[index], size_scores)
        suggestion = suggester.best([own], columns.categories[:MOST_COLUMNS].tolist(), [])
        if suggestion.score <= 0:
            return []
        direction = np.sign(_rise(look, suggestion.holds(look.cells), np.ones(len(look.cells), bool)))

        look = self.second
        inside = suggestion.holds(look.cells)
        everywhere = np.ones(len(look.cells), bool)
        explained = [
            other
            for other, response in enumerate(look.responses)
            if CONCENTRATION * sum(part.mean() * _rise(look, response, part) for part in (inside, ~inside))
            < _rise(look, response, everywhere)
        ]
        if index not in explained:
            return []
        pvalue = self.tests * _rise_pvalue(look, direction * inside, [(1.0, everywhere)])
        return self._segment("more" if direction > 0 else "fewer", suggestion, pvalue, explained)

    def _candidates(self, lead: Lead) -> tuple[list[int], list[int]]:
        """The positions of the categories and of the numbers that may set rows apart."""
        columns = self.findings.sketch.columns
        look = self.first
        categories = columns.categories[
            columns.owners[len(columns.cuts) :] != (lead.columns[0] if len(lead.columns) == 1 else -1)
        ]
        owners = columns.owners[: len(columns.numbers)]
        scores = look.scores[:, look.sample == 0].astype(float)
        scores -= scores.sum(1, keepdims=True) / max(scores.shape[1], 1)
        scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-12)
        closeness = np.abs(scores @ scores[np.isin(owners, lead.columns)].T).max(1, initial=0)
        is_free = ~np.isin(owners, list(self.changed_columns)) & (closeness < PROXY_CORRELATION)
        return categories[:MOST_COLUMNS].tolist(), columns.numbers[is_free][:MOST_COLUMNS].tolist()

    def _segment(self, kind: str, suggestion: Suggestion, pvalue: float, indices: list[int]) -> list[Segment]:
        """Nothing unless it is significant, and its labels have texts."""
        if pvalue > self.alpha:
            return []
        where: dict[str | int, Any] = {}
        for position, low, high in suggestion.conditions:
            name = self.source_columns[position].name
            if high is not None:
                where[name] = slice(*(end if np.isfinite(end) else None for end in (low, high)))
            elif low in self.findings.labels[position]:
                where[name] = self.findings.labels[position][low]
            else:
                return []
        cells = np.concatenate([self.first.cells, self.second.cells])
        sample = np.concatenate([self.first.sample, self.second.sample])
        inside = suggestion.holds(cells)
        leads = [self.leads[index] for index in indices]
        within = self._described(leads[0], cells[inside], sample[inside], pvalue) if kind == "changed" else []
        return [
            Segment(
                where=where,
                kind=kind,
                columns=tuple(dict.fromkeys(name for lead in leads for name in lead.finding.columns)),
                shares=(float(inside[sample == 0].mean()), float(inside[sample == 1].mean())),
                pvalue=max(pvalue, SMALLEST_P),
                findings=tuple(lead.finding for lead in within),
            )
        ]

    def _described(self, lead: Lead, cells: np.ndarray, sample: np.ndarray, pvalue: float) -> list[Lead]:
        """What a lead's columns did in a segment's rows. A relation that changed in all may be a plain shift there."""
        sketch = self.findings.sketch
        contrasts = sketch.contrasts
        x, y = (sketch.summarise(cells[sample == side], np.array([0, np.sum(sample == side)])) for side in (0, 1))
        is_own = (contrasts.view == "columns") & np.isin(contrasts.columns[:, 0], lead.columns)
        shown = is_own & (independent_pvalues(contrasts, x, y)[0] <= _PLAIN)
        shown[lead.contrast] |= not shown.any()
        return Findings(sketch, x, y, np.where(shown, pvalue, 1), self.findings.labels).leads(self.alpha)


def _rise(look: Look, response: np.ndarray, chosen: np.ndarray) -> float:
    """Y's mean less X's, among the chosen rows. It is 0 if either has none."""
    parts = [response[chosen & (look.sample == side)] for side in (0, 1)]
    return float(parts[1].mean() - parts[0].mean()) if all(map(len, parts)) else 0.0


def _leaves_little(look: Look, index: int, outside: np.ndarray) -> bool:
    response = look.responses[index]
    return CONCENTRATION * _rise(look, response, outside) < _rise(look, response, np.ones(len(outside), bool))


def _rise_pvalue(look: Look, response: np.ndarray, terms: list[tuple[float, np.ndarray]]) -> float:
    """One-sided, for a weighted sum of rises among some sets of rows. Its noise is that of its linearisation."""
    noises = []
    for side in (0, 1):
        own = look.sample == side
        influence = np.zeros(len(response))
        for weight, chosen in terms:
            rows = np.flatnonzero(chosen & own)
            if len(rows) < FEWEST_ROWS:
                return 1.0
            influence[rows] += weight * (response[rows] - response[rows].mean()) / len(rows)
        units = np.unique(look.unit[own], return_inverse=True)[1]
        sums = np.bincount(units, influence[own])
        if len(sums) < 2:
            return 1.0
        size = own.sum() / len(sums)
        noise = fit_noise(Summary(np.full(len(sums), size), own.sum() * sums[:, None]))
        # A set in which the response happens not to vary is given the noise of one row that differs.
        floor = influence @ influence + sum(
            (weight * np.ptp(response) / (chosen & own).sum()) ** 2 for weight, chosen in terms
        )
        noises.append(replace(noise, variance=np.maximum(noise.variance, floor)))
    difference = sum(weight * _rise(look, response, chosen) for weight, chosen in terms)
    return float(difference_pvalues(np.array([difference]), *noises)[0]) / 2 if difference > 0 else 1.0


def _joined(segments: list[Segment]) -> list[Segment]:
    """One for each set of rows, the clearest first. One whose conditions nest with a clearer one's is a blur of it."""
    joined: list[Segment] = []
    for segment in sorted(segments, key=lambda each: each.pvalue):
        own = set(map(repr, segment.where.items()))
        for index, earlier in enumerate(joined):
            theirs = set(map(repr, earlier.where.items()))
            if earlier.kind == segment.kind and (own <= theirs or own >= theirs):
                if own == theirs:
                    columns = tuple(dict.fromkeys(earlier.columns + segment.columns))
                    findings = {each.columns: each for each in earlier.findings + segment.findings}
                    joined[index] = replace(earlier, columns=columns, findings=tuple(findings.values()))
                break
        else:
            joined.append(segment)
    return joined
