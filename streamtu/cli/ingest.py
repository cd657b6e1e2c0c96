"""`streamtu ingest`."""

from typing import Annotated, Any

import typer

from streamtu.cli.engine import engine_options
from streamtu.cli.groups import option_groups
from streamtu.cli.output import say
from streamtu.cli.reading import parse_columns, reading_options

MOST_NAMES_SHOWN = 20


@option_groups(reading=reading_options, engine=engine_options)
def ingest(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Tables or patterns with the same columns.")],
    store: Annotated[str, typer.Argument(metavar="STORE", help="The Zarr store to write.")],
    *,
    columns: Annotated[str | None, typer.Option(metavar="A,B", help="Store only these columns.")] = None,
    append: Annotated[bool, typer.Option("--append", help="Add the rows to the store, if it exists.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the store, if it exists.")] = False,
    reading: dict[str, Any],
    engine: Any,
) -> None:
    """Convert files to a checksummed Zarr store, or add their rows to one."""
    import streamtu as tu

    samples = [tu.Sample(file, **reading) for file in files]
    result = tu.ingest(
        samples, store, columns=parse_columns(columns), append=append, overwrite=overwrite, engine=engine
    )
    say(f"Wrote {result.rows_added:,} rows to {result.store}, which now holds {result.rows:,}.")
    groups: dict[str, list[str]] = {}
    for column in result.columns:
        kind = "Numbers" if column.kind == "number" else "Categories"
        heading = f"Stored, but tested only if named ({column.unfit})" if column.unfit else kind
        if column.vector is None:
            groups.setdefault(heading, []).append(str(column.name))
        elif column.vector not in groups.setdefault("Vectors", []):
            groups["Vectors"].append(column.vector)
    for name, why in result.left_out:
        groups.setdefault(f"Not stored ({why})", []).append(name)
    for heading, names in groups.items():
        more = f" and {len(names) - MOST_NAMES_SHOWN:,} more" if len(names) > MOST_NAMES_SHOWN else ""
        say(f"{heading}: {', '.join(names[:MOST_NAMES_SHOWN])}{more}")
    for note in result.notes:
        say(f"Note: {note}.")
