"""Run the studies, or those named, and write their tables and figures into the docs: python -m pipelines.studies"""

import sys

from pipelines.studies import effect, features, level, methods, order

studies = {study.__name__: study for module in (level, order, effect, features, methods) for study in module.STUDIES}
if unknown := set(sys.argv[1:]) - set(studies):
    sys.exit(f"no study is called {', '.join(unknown)}: choose from {', '.join(studies)}")
for name in sys.argv[1:] or studies:
    studies[name]()
