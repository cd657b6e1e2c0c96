"""Kernel two-sample and independence tests for data that is larger than memory, ordered or still arriving."""

import lazy_loader

from streamtu.core.records import PRESENTERS

# Each name in __init__.pyi is imported on first use, so that `streamtu --help` does not wait for NumPy, numba and Dask.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

PRESENTERS["Comparison"] = "streamtu.present.comparison"
PRESENTERS["Finding"] = "streamtu.present.finding"
PRESENTERS["Monitor"] = "streamtu.present.timeline"
PRESENTERS["Plan"] = "streamtu.present.plan"
PRESENTERS["Result"] = "streamtu.present.result"
PRESENTERS["Unusual"] = "streamtu.present.unusual"
PRESENTERS["Update"] = "streamtu.present.monitor"
PRESENTERS["Scan"] = PRESENTERS["ChangePoint"] = "streamtu.present.scan"
PRESENTERS["Summary"] = "streamtu.present.summary"
PRESENTERS["SeveralCompared"] = "streamtu.present.several"
PRESENTERS["Segment"] = "streamtu.present.segment"
