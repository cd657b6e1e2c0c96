"""A test's verdict, its reason and its notes, in sentences."""

from collections.abc import Sequence

from streamtu.analyses.results import Remark, Result

_MOVEMENTS = {
    "sorted": "is sorted",
    "trend": "has a trend",
    "step": "changes part-way through",
    "wander": "wanders",
}
_SHUFFLE = "If the order of the rows means nothing, use shuffle=True (--shuffle)."


def summary(result: Result) -> str:
    evidence = f"({result.verdict}: p = {result.pvalue:.2g}, alpha = {result.alpha:g})."
    found, not_found = result._exhibits.conclusions
    if result.verdict == "inconclusive":
        return f"There is no clear answer {evidence}"
    if result.verdict == "rejected" and result.tolerance:
        return f"{found}, beyond the tolerance of {result.tolerance:g} {evidence}"
    if result.verdict == "rejected":
        return f"{found} {evidence}"
    if result.tolerance:
        return f"The effect was not shown to exceed the tolerance of {result.tolerance:g} {evidence}"
    return f"{not_found} {evidence}"


def reason(result: Result) -> str:
    if result.verdict != "inconclusive":
        return ""
    first = result._doubts[0]
    if first.kind == "serial":
        names = list(dict.fromkeys(name for doubt in result._doubts for name in doubt.columns))
        return (
            f"Rows are related to their neighbours in {_columns(names)}, and this route cannot allow for it. "
            f"{_SHUFFLE} Otherwise use TwoStage or Full, on the exact or the features route."
        )
    if first.kind == "few groups":
        return f"The rows count for only about {first.count} groups, too few to show how groups vary."
    if first.kind == "wild":
        return f"Some rows about {first.count}% of the way through outweigh all others: look there for a wild value."
    if first.kind == "cycle":
        return (
            "The two sides go together about as well when one is shifted in time, as they do if both follow a cycle. "
            f"{_SHUFFLE} Otherwise take the cycle out of one side."
        )
    return (
        f"{_movements(result._doubts)}, and the finding is not large beside that movement. {_SHUFFLE} "
        "Otherwise compare steadier stretches, take out the trend, or leave those columns out."
    )


def notes(result: Result) -> tuple[str, ...]:
    sentences = [note(remark) for remark in result._remarks]
    movements = [doubt for doubt in result._doubts if doubt.kind in _MOVEMENTS]
    if movements and result.verdict != "inconclusive":
        slow = any(doubt.rows is None for doubt in movements)
        caveat = " The verdict stands even so, but the effect's size is uncertain, as the intervals show."
        sentences.insert(0, f"{_movements(movements)}.{caveat if slow else ''}")
    return tuple(sentences)


def note(remark: Remark) -> str:
    if remark.kind == "sorting":
        cause = f"{remark.sample} is sorted by {_columns(remark.columns)}"
        return f"{cause}, so its order was read as the work of sorting and not of time."
    if remark.kind == "key":
        name = remark.columns[0]
        return (
            f"Column {name!r} looks like a key with many rows for each value, and such rows are seldom independent. "
            f"If it says whose row it is, use group={name!r} (--group): without that, the p-value may be too small."
        )
    return {
        "explain": "explain=True (--explain) names columns for MMD and Energy only, so it had no effect.",
        "n_resamples": "n_resamples (--n-resamples) had no effect, since the law that applied here does not resample.",
    }[remark.kind]


def _movements(doubts: Sequence[Remark]) -> str:
    phrases = []
    for doubt in doubts:
        phrase = f"{doubt.sample} {_MOVEMENTS[doubt.kind]}"
        if doubt.columns:
            phrase += f" {'by' if doubt.kind == 'sorted' else 'in'} {_columns(doubt.columns)}"
        if doubt.rows:
            phrase += " (rows {:,} to {:,}, roughly, differ from the rest)".format(*doubt.rows)
        phrases.append(phrase)
    return "; ".join(phrases)


def _columns(names: Sequence[str | int]) -> str:
    noun = "column" if len(names) == 1 else "columns"
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{noun} {', '.join(map(repr, names[:3]))}{more}"
