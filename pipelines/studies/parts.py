"""How often `compare` names a sample or a segment that does not differ, and whether it names one that does."""

import numpy as np

from pipelines.studies.comparison import compared
from pipelines.studies.simulate import autoregressive, generators, normal
from pipelines.tables import publish


def several_level(runs=50):
    def table(rng, kind, is_sorted):
        parts = rng.choice(16, 8000, p=(sizes := np.arange(1, 17) ** 2) / sizes.sum())
        return np.column_stack([np.sort(parts) if is_sorted else parts, kind(rng, 8000, 3)])

    def row(name, kind, is_sorted):
        results = (compared(table(rng, kind, is_sorted), None, by=0) for rng in generators(f"several {name}", runs))
        return name, runs, float(np.mean([bool(result.changed_samples) for result in results]))

    settings = [
        ("independent, the parts mixed", normal, False),
        ("AR(0.9), one part after another", autoregressive(0.9), True),
    ]
    publish(
        "several level",
        ["8,000 rows of 3 columns, in parts of 5 to 1,400", "Runs", "Named"],
        (row(*each) for each in settings),
    )


STUDIES = [several_level]
