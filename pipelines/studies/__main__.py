"""Run the studies, or those named, and write their tables and figures into the docs: tox -e studies [-- NAME]"""

from pipelines.studies import effect, explanation, features, level, methods, order, parts, scanning, summaries
from pipelines.tables import run_named

run_named(
    [
        study
        for module in (level, order, effect, features, methods, explanation, scanning, summaries, parts)
        for study in module.STUDIES
    ]
)
