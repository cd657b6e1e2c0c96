"""`compare` for several samples: each against all the others, with alpha shared among them.

One odd sample also makes every other differ from its rest. So a sample is named only if it differs from the typical
ones too: the half that lie nearest to the middle of all. A second test can only lower the level.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamtu.analyses.call import script_of
from streamtu.analyses.compare.findings import Findings, Lead
from streamtu.analyses.compare.leads import own_lead, settled, undecided
from streamtu.analyses.compare.records import Finding, Illustrations
from streamtu.analyses.compare.weighing import FEWEST_EFFECTIVE_ROWS, Weighed, unit_kind, view_pvalues
from streamtu.analyses.job import seed_of
from streamtu.analyses.judging import Settings
from streamtu.analyses.several.reading import Member, Several, read_parts, read_samples, read_summaries
from streamtu.analyses.several.records import Compared, SeveralCompared
from streamtu.analyses.summaries.api import contents_of
from streamtu.analyses.summaries.comparing import has_few_groups, with_summaries_group
from streamtu.analyses.summaries.opening import Names
from streamtu.analyses.summaries.tracks import tracks_of
from streamtu.core.contrasts import total
from streamtu.core.errors import InputError
from streamtu.core.summary import Summary
from streamtu.core.units import USUAL_RUNS
from streamtu.engine.graph import single_threaded_blas
from streamtu.engine.options import Engine
from streamtu.inference.contrasts import Evidence
from streamtu.inference.held_out import Reduction, combined, held_out_evidence
from streamtu.inference.laws import SMALLEST_P
from streamtu.inference.repeats import typical_copies
from streamtu.sketch.repeats import tallied
from streamtu.sources.matching import NOT_SHARED

_POOLED_RUNS = USUAL_RUNS // 2


def compare_several(
    samples: Sequence[Any],
    *,
    by: str | int | None,
    columns: Names,
    exclude: Names,
    settings: Settings,
    tolerance: float,
    rng: Any,
    engine: Engine,
) -> SeveralCompared:
    seed = seed_of(rng)
    summaries = [*map(contents_of, samples)]
    with single_threaded_blas():
        if by is not None:
            _check_by(len(samples), any(summaries), settings)
            several = read_parts(samples[0], by, columns, exclude, seed, engine)
        elif any(summaries):
            if columns or exclude:
                raise InputError("among more than two samples, a summary's columns are fixed: give them to summarise")
            settings = with_summaries_group(settings, summaries)
            several = read_summaries(samples, summaries, settings.group, engine)
        else:
            several = read_samples(samples, columns, exclude, settings.group, seed, engine)
        options = {"group": settings.group, "alpha": settings.alpha, "shuffle": settings.shuffle, "rng": seed}
        call = script_of(
            "compare", tuple(samples), by=by, columns=columns, exclude=exclude, tolerance=tolerance, **options
        )
        return _concluded(several, by, settings, tolerance, seed, call)


def _check_by(samples: int, has_summary: bool, settings: Settings) -> None:
    if samples > 1 or has_summary:
        raise InputError("by= cuts the rows of one table into samples: give it one table, and no summary")
    if settings.group is not None:
        raise InputError("by= cannot be used with group=: pass each part as a sample of its own, with where=")


class _Judge:
    """Tests a sample against any pool of the others."""

    def __init__(self, several: Several, settings: Settings) -> None:
        self.several = several
        self.settings = settings
        self.members = several.members
        self.slotted = [
            each.reduction if settings.group is not None else _in_slots(each.reduction) for each in self.members
        ]
        self.share = 1 / len(self.members) if len(self.members) > 2 else 1.0

    def pool(self, indices: Sequence[int]) -> Member:
        limit = min(self.members[index].hash_limit for index in indices)
        tallies = [self.members[index].hashes for index in indices]
        hashes = tallied([each[:, 0] for each in tallies], [each[:, 1] for each in tallies])
        reduction = combined([self.slotted[index] for index in indices], lambda parts: sum(parts[1:], parts[0]))
        return Member("", reduction, hashes[hashes[:, 0] < limit], limit)

    def against(self, index: int, pool: Member, *, is_in_pool: bool) -> tuple[Evidence, Reduction]:
        """Also gives the pool's units, without the sample's own if they were among them."""
        own = self.members[index]
        sketch = self.several.sketch
        rest = pool.reduction
        hashes = pool.hashes
        if is_in_pool:
            rest = combined([rest, self.slotted[index]], lambda parts: parts[0] - parts[1])
            hashes = tallied([hashes[:, 0], own.hashes[:, 0]], [hashes[:, 1], -own.hashes[:, 1]])
            hashes = hashes[hashes[:, 1] > 0]
        copies = (1.0, 1.0)
        if len(sketch.columns.cuts):
            rows = (int(rest.every.counts.sum()), int(own.reduction.every.counts.sum()))
            copies = typical_copies([hashes, own.hashes], rows, [pool.hash_limit, own.hash_limit])
        units = unit_kind(self.settings)
        evidence = held_out_evidence(
            sketch.contrasts, self.several.is_fitted, rest, own.reduction, units=units, copies=copies, share=self.share
        )
        return evidence, rest


def _in_slots(reduction: Reduction) -> Reduction:
    """A fixed number of runs, some of which may be empty, so that samples can be pooled run by run.

    End to end, the differences between samples would pass for slow noise.
    """
    counts = reduction.every.counts
    slots = np.minimum((counts.cumsum() - counts / 2) / counts.sum() * _POOLED_RUNS, _POOLED_RUNS - 1).astype(int)
    membership = (slots == np.arange(_POOLED_RUNS)[:, None]).astype(float)
    return combined([reduction], lambda parts: membership @ parts[0])


def _typical(several: Several, totals: Summary) -> list[int]:
    """The half of the samples whose columns lie nearest to the median of all. Of two, the first."""
    if len(totals) == 2:
        return [0]
    contrasts = several.sketch.contrasts.take(several.sketch.contrasts.view == "columns")
    means = contrasts.sums(totals.sums) / np.maximum(contrasts.rows(totals), 1)
    distances = np.square(means - np.median(means, axis=0)) @ (contrasts.share / (contrasts.variances(totals) + 1e-9))
    return sorted(np.argsort(distances, kind="stable")[: (len(totals) + 1) // 2].tolist())


def _distinct_names(members: list[Member]) -> list[str]:
    counts = Counter(member.name for member in members)
    return [each.name if counts[each.name] == 1 else f"{each.name} ({n})" for n, each in enumerate(members, start=1)]


def _absent_leads(several: Several, index: int) -> list[Lead]:
    """For a column that this sample has and most lack, or that it lacks and most have."""
    if len(several.inputs) == 1:
        return []
    held = [[name for name, why in sample.left_out if why == NOT_SHARED] for sample in several.inputs]
    counts = Counter(name for names in held for name in names)
    odd = [name for name, count in counts.items() if (name in held[index]) != (2 * count > len(held))]
    return [own_lead(Finding("unshared", (name,), SMALLEST_P, 1.0, {"has": name in held[index]})) for name in odd]


def _concluded(
    several: Several, by: str | int | None, settings: Settings, tolerance: float, seed: int, call: str
) -> SeveralCompared:
    sketch = several.sketch
    members = several.members
    alpha = settings.alpha
    names = _distinct_names(members)
    judge = _Judge(several, settings)
    wholes = [total(member.reduction.every) for member in members]
    totals = Summary(np.concatenate([each.counts for each in wholes]), np.vstack([each.sums for each in wholes]))
    typical = _typical(several, totals)
    pools = [judge.pool(indices) for indices in (range(len(members)), typical)]

    compared = []
    all_leads = list[Lead]()
    unsteady = list[Finding]()
    tolerated = list[Finding]()
    least = np.ones(len(sketch.contrasts))
    for index, name in enumerate(names):
        rows = int(totals.counts[index])
        if typical == [index]:  # the first of two is what the second is compared with
            compared.append(Compared(name, rows, "no change found", 1.0, (), []))
            continue
        evidence, rest = judge.against(index, pools[0], is_in_pool=True)
        if len(members) > 2 and evidence.if_independent.min() <= alpha:
            second, rest = judge.against(index, pools[1], is_in_pool=index in typical)
            evidence = replace(
                second,
                adjusted=np.maximum(evidence.adjusted, second.adjusted),
                if_independent=np.maximum(evidence.if_independent, second.if_independent),
            )
        least = np.minimum(least, evidence.adjusted)
        findings = Findings(
            sketch, total(rest.every), wholes[index], evidence.adjusted, several.labels, evidence.design_effects
        )
        leads = findings.leads(alpha)
        doubts = [lead.finding for lead in Weighed(evidence, (1, 1), findings).unsteady(alpha, leads)]
        doubts = [replace(finding, sample=name) for finding in doubts if finding.share > tolerance]
        leads = [
            lead._replace(finding=replace(lead.finding, sample=name)) for lead in _absent_leads(several, index) + leads
        ]
        pvalue, leads, small = settled(leads, {"all": float(evidence.adjusted.min())}, alpha, tolerance)
        is_doubtful = (
            doubts or rows < FEWEST_EFFECTIVE_ROWS or has_few_groups(settings, [members[index].reduction.every])
        )
        is_doubtful = is_doubtful or bool(undecided(small, tolerance))
        verdict = "changed" if leads else "inconclusive" if is_doubtful else "no change found"
        own = tuple(lead.finding for lead in leads)
        compared.append(Compared(name, rows, verdict, pvalue, own, _columns_of(own)))
        all_leads += leads
        unsteady += doubts
        tolerated += small

    all_leads.sort(key=lambda lead: -lead.finding.share)
    everything = tuple(lead.finding for lead in all_leads)
    verdicts = {each.verdict for each in compared}
    return SeveralCompared(
        verdict=next(each for each in ("changed", "inconclusive", "no change found") if each in verdicts),
        pvalue=min(each.pvalue for each in compared),
        findings=everything,
        changed_columns=_columns_of(everything),
        examples=[],
        example_values=[],
        segments=(),
        unsteady=tuple(unsteady),
        views=view_pvalues(sketch.contrasts.view, least),
        two_stage=None,
        inputs=several.inputs,
        alpha=float(alpha),
        tolerance=tolerance,
        shuffle=settings.shuffle,
        group=settings.group,
        seed=seed,
        _remarks=(),
        _tolerated=tuple(tolerated),
        _illustrations=Illustrations((), (), call),
        samples=tuple(compared),
        changed_samples=list(dict.fromkeys(str(finding.sample) for finding in everything)),
        typical_samples=[names[index] for index in typical],
        by=by,
        _tracks=tracks_of(sketch, totals, [lead for lead in all_leads if lead.contrast >= 0], several.labels),
    )


def _columns_of(findings: Sequence[Finding]) -> list[str | int]:
    return list(dict.fromkeys(name for finding in findings for name in finding.columns))
