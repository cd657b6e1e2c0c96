"""The options that say where a job runs."""

from typing import Annotated, Any

import streamtu as tu
from streamtu.cli.groups import panel

_option = panel("Engine")


def engine_options(
    scheduler: Annotated[
        str | None, _option("threads (the default), sync, or a Dask scheduler's address.", "WHERE")
    ] = None,
    workers: Annotated[int | None, _option("The most tasks at once. The default is one for each core.", "N")] = None,
    memory: Annotated[str | None, _option("The budget of each process, such as 4GB.", "SIZE")] = None,
    checkpoint: Annotated[str | None, _option("A folder from which the same command resumes.", "DIR")] = None,
    device: Annotated[str, _option("cpu.", "NAME")] = "cpu",
) -> Any:
    return tu.Engine(scheduler, workers, memory, checkpoint, device, progress=True)
