"""From what the user passed to sources whose columns line up."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from streamtu.sources.base import Source
from streamtu.sources.formats import open_source
from streamtu.sources.matching import Choice, choose
from streamtu.sources.parts import Part
from streamtu.sources.sample import Sample, column_names


@contextmanager
def open_samples(
    samples: Sequence[Any], *, columns: Sequence[str | int] | None = None, matched: bool = False
) -> Iterator[list[Source]]:
    """Open each sample. With `matched`, all have the same columns, of the same kinds, in the same order."""
    parts = [sample if isinstance(sample, Sample) else Sample(sample) for sample in samples]
    with ExitStack() as scratch:
        choices = []
        for sample, name in zip(parts, "XYZ"):
            source = open_source(sample, name, None, scratch)
            choice = Choice(Part(source, sample.row_range(source.rows, source.name)), list(range(len(source.columns))))
            for names in (sample.columns, column_names("columns", columns)):
                if names:
                    choice.narrow(names)
            choices.append(choice)
        yield choose(choices, [{} for _ in choices], matched)
