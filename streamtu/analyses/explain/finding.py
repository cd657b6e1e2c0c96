"""From a finished test to its explanation."""

from dataclasses import replace
from itertools import chain, islice

import numpy as np

from streamtu.analyses.exhibits import MOST_PICTURES, Picture, Scatter
from streamtu.analyses.explain.bins import fit_bins
from streamtu.analyses.explain.columns import Order, changed_columns
from streamtu.analyses.explain.counting import MOST_PAIRED_COLUMNS, Counter, counting_scheme
from streamtu.analyses.explain.details import category_bars, category_change, number_change
from streamtu.analyses.explain.distributions import Distribution, histogram
from streamtu.analyses.explain.pairs import Pair, changed_pairs
from streamtu.analyses.job import SMALL_CELLS, Job, Reduced
from streamtu.analyses.results import ColumnChange, PairChange, Result
from streamtu.core.text import column_title, counted, some
from streamtu.engine.graph import admit, reduce
from streamtu.engine.memory import footprint
from streamtu.engine.options import Engine
from streamtu.engine.pieces import cut

# Without a rejection, a column needs this much more evidence, so that chance seldom sets the two against each other.
CAUTION = 100
_SCATTERED_ROWS = 300


def check_room(job: Job, engine: Engine) -> None:
    """Refuse now, and not after the test's own pass, an explanation that would not fit in memory."""
    scheme = counting_scheme(job.sources, job.scheme.runs.deal)
    pieces = cut(job.sources, scheme)
    admit(footprint(job.sources, scheme, pieces, [job.is_loaded(0), job.is_loaded(1)]), len(pieces), engine)


def explained(result: Result, job: Job, reduced: Reduced, order: Order, engine: Engine) -> Result:
    """The result of a two-sample test, with what changed filled in."""
    survey, rejected = _Survey(job, reduced, engine), result.verdict == "rejected"
    count, level = len(survey.names), result.alpha if rejected else result.alpha / CAUTION
    if rejected and count == 1:  # the test was that column's own
        found, wandering = {0: result.pvalue}, list[int]()
    else:
        found, wandering = changed_columns(survey.counts, reduced.pilots, order, level, paired=job.statistic.aligned)
    changes = {column: survey.change(column, pvalue) for column, pvalue in sorted(found.items())}
    ranked = sorted(changes, key=lambda column: -changes[column].size)
    # A pair is news only where it is the larger part of the story: a column that moves far alters its correlations.
    least = changes[ranked[0]].size if ranked else 0.0
    pairs = changed_pairs(survey.counts, order, level, least) if rejected and not wandering else []
    pictures = islice(chain(map(survey.picture, ranked), map(survey.scatter, pairs)), MOST_PICTURES)
    unsure = some([column_title(survey.names[column]) for column in wandering], 3)
    if rejected and wandering and not ranked:  # they are all that there is to show
        suspects = (survey.change(column, 1.0) for column in wandering[:3])
        unsure = some([*(f"{each.title} ({each.summary})" for each in suspects), *map(str, wandering[3:])], 3)
    aside = f" Too unsteady along the rows to judge: {unsure}." if wandering else ""
    return replace(
        result,
        explanation=_sentence(result, len(ranked), count, bool(pairs), bool(wandering)) + aside,
        changed_columns=[survey.names[column] for column in ranked],
        column_details=[changes[column] for column in ranked],
        changed_pairs=[*map(survey.relation, pairs)],
        _exhibits=result._exhibits._replace(pictures=tuple(pictures)),
    )


def _sentence(result: Result, changed: int, count: int, has_pairs: bool, wanders: bool) -> str:
    share = "The one column" if count == 1 else f"{changed:,} of {counted(count, 'column')}"
    if changed and result.verdict == "rejected":
        return f"{share} changed{', and so did the relation between columns' * has_pairs}."
    if changed and result.tolerance:
        return f"{share} did change, although the effect as a whole was not shown to exceed the tolerance."
    if changed:
        return f"The test as a whole did not reject, but {share.lower()} changed clearly when tested alone."
    if result.verdict != "rejected" or wanders:
        return "No column changed clearly when tested alone."
    if has_pairs:
        return "No column changed by itself: what changed is the relation between columns."
    unsought = f" Pairs are searched in up to {MOST_PAIRED_COLUMNS} columns." * (count > MOST_PAIRED_COLUMNS)
    return (
        f"No column changed clearly by itself: the change is in the relation between columns, or is slight.{unsought}"
    )


class _Survey:
    """Makes the pass, and describes columns from its counts."""

    def __init__(self, job: Job, reduced: Reduced, engine: Engine) -> None:
        self.sources, self.pilots, columns = reduced.sources, reduced.pilots, job.sources[0].columns
        self.names = [column.name for column in columns]
        self.labels = {
            position: {code: text for each in job.sources for code, text in each.labels(position, 0, each.rows).items()}
            for position, column in enumerate(columns)
            if column.kind == "category"
        }
        self.bins = fit_bins(self.pilots, self.labels)
        scheme = counting_scheme(self.sources, job.scheme.runs.deal)
        counter = Counter(scheme.runs, self.bins)
        self.counts = counter.finish(reduce(counter.summarise, self.sources, scheme, engine))
        small = all(each.in_memory and each.rows * len(columns) <= SMALL_CELLS for each in self.sources)
        self.held = [each.read(0, each.rows) for each in self.sources] if small else []

    def change(self, column: int, pvalue: float) -> ColumnChange:
        if column in self.labels:
            return category_change(self.names[column], pvalue, *self._categories(column))
        sides = self._distributions(column)
        return number_change(self.names[column], pvalue, *self._numbers(column), sides, exact=bool(self.held))

    def picture(self, column: int) -> Picture:
        if column in self.labels:
            return category_bars(*self._categories(column))
        return histogram(self._distributions(column), whole=self.bins.whole[column])

    def relation(self, pair: Pair) -> PairChange:
        names, numbers = (self.names[pair.first], self.names[pair.second]), self._numeric(pair)
        summary = "rank correlation {:.2f} → {:.2f}".format(*pair.correlation) if numbers else "go together differently"
        return PairChange(names, summary, pair.correlation if numbers else None, pair.pvalue)

    def scatter(self, pair: Pair) -> Picture:
        points = (p.values[:: -(-len(p.values) // _SCATTERED_ROWS), [pair.first, pair.second]] for p in self.pilots)
        return Scatter(tuple(each.astype(float) for each in points)) if self._numeric(pair) else None

    def _numeric(self, pair: Pair) -> bool:
        return pair.first not in self.labels and pair.second not in self.labels

    def _categories(self, column: int) -> tuple[list[str], np.ndarray]:
        texts = [self.labels[column].get(code, "") for code in self.bins.categories[column].codes.tolist()]
        return texts, np.array([sample[column] for sample in self.counts.categories])

    def _numbers(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The cuts, and each sample's rows in the bins that they make and then its missing ones."""
        cuts = self.bins.cuts[column]
        cuts = cuts[~np.isnan(cuts)]
        return cuts, np.array([sample[column, [*range(len(cuts) + 1), -1]] for sample in self.counts.bins])

    def _distributions(self, column: int) -> list[Distribution]:
        if self.held:
            return [Distribution.of_values(values[:, column]) for values in self.held]
        cuts, counts = self._numbers(column)
        return [Distribution.of_bins(cuts, each[:-1], whole=self.bins.whole[column]) for each in counts]
