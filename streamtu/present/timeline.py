"""The monitor's page: how the stream stands, its score over its whole life, and its events."""

from typing import Any

import numpy as np

from streamtu.analyses.monitor.api import Monitor
from streamtu.analyses.monitor.updates import Update
from streamtu.present import page


def render(stream: str, update: Update, monitor: Monitor | None) -> str:
    plot = ""
    if monitor and monitor.state.blocks:
        description = f"The score over {update.rows_seen:,} rows. Alarms so far: {monitor.state.alarms:,}."
        plot = page.plot(lambda axes: _draw(axes, monitor), description, height=3.2, wide=True)
    now = monitor.summary() if monitor else update
    return page.render("timeline.html", stream=stream, update=update, now=now, monitor=monitor, plot=plot)


def _draw(axes: Any, monitor: Monitor) -> None:
    state, block_rows = monitor.state, monitor.settings.block_rows
    width, scores = state.timeline
    points = -(-state.blocks // width)
    # Counted back from the end: each acceptance drops the part of a block, which is too little to see.
    edges = (
        state.rows_seen - state.partial_rows - block_rows * np.maximum(state.blocks - width * np.arange(points + 1), 0)
    )
    axes.stairs(np.maximum(scores[:points], 1e-3), edges, baseline=None, color=page.BLUE)
    axes.axhline(1, color=page.GREY, linestyle="--", linewidth=1)
    for event, after in zip(monitor.events, [*monitor.events[1:], None], strict=False):
        if event.kind == "alarm":
            end = after.row if after else state.rows_seen
            axes.axvspan(event.change_row, end, color=page.RED, alpha=0.1, linewidth=0)
            axes.axvline(event.row, color=page.RED, linewidth=1)
    top = max(1.2, 1.1 * scores[:points].max())
    if top > 12:
        axes.set_yscale("symlog", linthresh=1, linscale=0.7)
        axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="row", ylabel="score", xlim=(edges[0], state.rows_seen), ylim=(0, top))
    axes.locator_params(axis="x", nbins=4)
