"""The options that say where a job runs."""

from typing import Annotated, Any

import typer

import streamtu as tu


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Engine", show_default=False)


def engine_options(
    scheduler: Annotated[str | None, _option("threads (the default) or sync.", "NAME")] = None,
    workers: Annotated[int | None, _option("Threads to use. The default is one for each core.", "N")] = None,
    device: Annotated[str, _option("cpu.", "NAME")] = "cpu",
) -> Any:
    return tu.Engine(scheduler=scheduler, workers=workers, device=device, progress=True)
