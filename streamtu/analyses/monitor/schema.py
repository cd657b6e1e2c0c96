"""The kinds of record that a monitor's state holds, and the members of each.

The tags and the members' names are the stored format, and must never follow the code. When an attribute is renamed,
map the stored name to the new one, as in `_kind(Growth, "rows", finished="finished_rows")`.
"""

from typing import Any, NamedTuple

from streamtu.analyses.monitor.baseline import Baseline, Limits
from streamtu.analyses.monitor.detector import Change, Event, State, Timeline
from streamtu.analyses.monitor.progress import Progress
from streamtu.analyses.monitor.settings import Settings
from streamtu.analyses.monitor.windows import History
from streamtu.inference.effect import EffectScale
from streamtu.numerics.waves import FeatureMap
from streamtu.sketch.encoding import Encoding, Lookup
from streamtu.sources.base import Column
from streamtu.sources.growing import Growth
from streamtu.sources.layouts import Layout


class Kind(NamedTuple):
    record: Any  # the class
    attributes: dict[str, str]  # by the member's stored name


def _kind(record: Any, members: str, **renamed: str) -> Kind:
    return Kind(record, {name: name for name in members.split()} | renamed)


KINDS = {
    "Settings": _kind(Settings, "statistic options block_rows alpha run_length tolerance seed"),
    "Baseline": _kind(Baseline, "layout encoding features rows mean trace owners column_noise scale limits notes"),
    "Layout": _kind(Layout, "columns known named"),
    "Column": _kind(Column, "name kind unfit problem"),
    "Encoding": _kind(Encoding, "numbers centres factors gappy gap_points lookups refusal single"),
    "Lookup": _kind(Lookup, "column codes points"),
    "FeatureMap": _kind(FeatureMap, "frequencies weights"),
    "EffectScale": _kind(EffectScale, "wording power sizes effects"),
    "Limits": _kind(Limits, "alarm calm chance"),
    "State": _kind(State, "rows_seen blocks events alarms history partial_rows partial change scores timeline"),
    "History": _kind(History, "blocks marks"),
    "Change": _kind(Change, "row block total alarm_block alarm_total span"),
    "Timeline": _kind(Timeline, "width scores"),
    "Event": _kind(Event, "number kind row change_row effect changed_columns"),
    "Progress": _kind(Progress, "settings inputs stream_columns growth learning digest unreported unlogged log_bytes"),
    "Growth": _kind(Growth, "rows finished"),
}
