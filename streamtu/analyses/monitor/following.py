"""One run of the monitor over a growing stream: lock, check, read what is new, save, and only then report."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from streamtu.analyses.monitor import outputs, storage
from streamtu.analyses.monitor.api import Monitor
from streamtu.analyses.monitor.detector import Event
from streamtu.analyses.monitor.progress import INPUTS, Progress
from streamtu.analyses.monitor.settings import FEWEST_REFERENCE_ROWS, Settings
from streamtu.analyses.monitor.updates import Update
from streamtu.core.errors import InputError
from streamtu.sources.base import Source, spans
from streamtu.sources.formats import format_of
from streamtu.sources.growing import Growth, Stream, digest_of_rows, open_stream
from streamtu.sources.locations import Location, without_credentials
from streamtu.sources.matching import find_columns, listed
from streamtu.sources.parts import Part
from streamtu.sources.sample import Sample

SAVE_CELLS = 2**26  # read between saves, so that a long backlog keeps its progress
DIGEST_ROWS = 64
ACCEPTED_ROWS = 1000  # a new reference has at least this many rows, or as many as the old one


class Outcome(NamedTuple):
    update: Update
    monitor: Monitor | None
    is_news: bool  # something happened that a person should see


@dataclass
class Follower:
    """A stream, and the folder that holds its monitor. `options` holds only those that the user gave."""

    stream: str
    folder: Path
    options: dict[str, Any]
    reading: dict[str, Any] = field(default_factory=dict)
    engine: Any = None
    metrics: Path | None = None

    def __post_init__(self) -> None:
        self.location, self.reference = Location(self.stream), self.options.get("reference")
        self.state_file, self.log_file = self.folder / "state.npz", self.folder / "events.jsonl"
        if self.folder.resolve().is_relative_to(Path(self.location.path).resolve()):
            raise InputError(f"the state cannot be kept inside {self.location.name}: give a folder of its own")
        if self.metrics and (self.metrics.suffix != ".prom" or not os.access(self.metrics.parent, os.W_OK)):
            raise InputError(f"cannot write metrics to {self.metrics}: give a .prom file in a folder that is writable")
        if self.reference is not None:
            self.options = self.options | {"reference": without_credentials(Location(self.reference).path)}
            if "reference_rows" in self.options and Location(self.reference).path == self.location.path:
                self.reference = self.options["reference"] = None
        if not self.state_file.exists() and not self.options.keys() & {"reference", "reference_rows"}:
            raise InputError(f"there is no monitor in {self.folder}: start one with --reference or --reference-rows")

    @contextmanager
    def _locked(self, name: str, timeout: float) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.folder / name, timeout=timeout))
            except Timeout:
                raise InputError(f"another run is using the monitor in {self.folder}: wait for it to end") from None
            except OSError as error:
                raise InputError(f"cannot keep a monitor's state in {self.folder}: {error.strerror}") from error
            yield

    def alone(self) -> Any:
        """A context in which no other command reads the stream. A change may still be accepted between two runs."""
        return self._locked("run.lock", 0)

    @contextmanager
    def run(self, *, accept: bool = False) -> Iterator[Outcome]:
        """Read the new rows, or accept the standing change. Events come again until a caller leaves the context."""
        with self._locked("state.lock", -1):
            saved = storage.load(self.state_file) if self.state_file.exists() else {}
            if saved and "progress" not in saved:
                raise InputError(f"{self.state_file} was saved from Python, and says nothing of a stream")
            with _mentioning_alarms(saved.get("progress")), ExitStack() as stack:
                if saved:
                    saved["progress"].check(self.options, self.folder)
                stream = stack.enter_context(open_stream(self.stream, trusted=self._trusts_fill()))
                visit = _Visit(self, stream, saved)
                if accept:
                    visit.accept()
                else:
                    visit.catch_up()
            outcome = visit.outcome()
            if visit.progress.unlogged:
                outputs.complete_log(self.log_file, visit.progress.log_bytes, visit.progress.unlogged)
            yield outcome
            labels = {"stream": self.location.name, "monitor": self.folder.resolve().name}
            text = outputs.metrics(outcome.update, visit.monitor, visit.held_rows, labels)
            storage.write_whole(self.metrics or self.folder / "metrics.prom", text.encode(errors="replace"))
            visit.reported()

    def _trusts_fill(self) -> bool:
        return self.reading.get("absent_chunks") == "fill"

    def first_progress(self, stream: Stream) -> Progress:
        inputs: dict[str, Any] = {name: self.options.get(name) for name in INPUTS}
        settings = Settings.from_options({name: value for name, value in self.options.items() if name not in INPUTS})
        progress = Progress(settings, inputs, _names(stream.source), Growth())
        if self.reference is not None:
            return progress
        find_columns(stream.source.columns, inputs["columns"] or (), stream.source.name)
        if odd := self.reading.keys() - {"absent_chunks"}:
            raise InputError(f"{min(odd)} applies only to a reference in a CSV file")
        start, stop = (end or 0 for end in inputs["reference_rows"])
        if not 0 <= start <= stop - FEWEST_REFERENCE_ROWS:
            raise InputError(
                f"as the stream's own reference, --reference-rows must be at least {FEWEST_REFERENCE_ROWS} rows "
                "counted from its start, such as 5000 or 600:2600"
            )
        return replace(progress, learning=(start, stop))

    def reference_sample(self) -> Sample:
        is_zarr = format_of(Sample(self.reference)) == "zarr"
        reading = {name: value for name, value in self.reading.items() if is_zarr or name != "absent_chunks"}
        return Sample(self.reference, rows=self.options.get("reference_rows"), **reading)


class _Visit:
    """The work of one run. It saves only states that some prefix of the stream would have led to."""

    def __init__(self, follower: Follower, stream: Stream, saved: dict[str, Any]) -> None:
        self.follower, self.stream, self.source = follower, stream, stream.source
        self.progress: Progress = saved.get("progress") or follower.first_progress(stream)
        self.monitor = Monitor.from_parts(saved["monitor"]) if saved.get("monitor") else None
        self.saved = (saved.get("progress"), self.monitor and self.monitor.state)
        self.first_row = self.row
        self.warnings: list[str] = []
        if problem := self._alteration():
            raise InputError(f"{problem}: put that right, or start another monitor with another --state")
        self.growth, self.released = stream.look(self.progress.growth)

    @property
    def row(self) -> int:
        return self.monitor.state.rows_seen if self.monitor else 0

    @property
    def held_rows(self) -> int:
        return self.source.rows - self.growth.finished + self.stream.waiting

    def _alteration(self) -> str:
        """How the stream differs from the one that earlier runs read, if it does."""
        name, old, new = self.source.name, self.progress.stream_columns, _names(self.source)
        if old != new:
            odd = [column for column in dict.fromkeys(old + new) if (column in old) != (column in new)]
            counts = f"it had {len(old):,} and has {len(new):,}; {listed(odd)} came or went"
            return f"the columns of {name} have changed ({counts if odd else 'in their order'})"
        if self.source.rows < self.progress.growth.finished:
            return f"{name} has shrunk from {self.progress.growth.finished:,} rows to {self.source.rows:,}"
        if self.monitor and self._digest() != self.progress.digest:
            return f"{name} has been rewritten: the rows before row {self.row:,} are not those that were read"
        return ""

    @contextmanager
    def _rows(self, start: int, stop: int) -> Iterator[Source]:
        assert self.monitor is not None
        with self.monitor.baseline.layout.open(Part(self.source, (start, stop)), self.source.name) as source:
            yield source

    def _digest(self) -> str:
        with self._rows(max(0, self.row - DIGEST_ROWS), self.row) as source:
            return digest_of_rows(source)

    def catch_up(self) -> None:
        self.progress, finished = replace(self.progress, growth=self.growth), self.growth.finished
        if self.released:
            self.warnings.append(
                f"{self.released:,} rows that were held back hold the fill value in a whole chunk's columns, and were "
                "read as data because the stream has grown since: if a writer crashed, they were never written"
            )
        if self.monitor is None and self.progress.learning is None:
            self._start(self.follower.reference_sample(), 0)
        if self.progress.learning and self.monitor:
            self._read(min(finished, self.progress.learning[1]))
        self._learn()
        if self.monitor:
            self._read(finished)
        self._save()

    def accept(self) -> None:
        if self.monitor is None or self.monitor.state.change is None:
            raise InputError(f"{self.source.name} has not changed, so there is nothing to accept")
        rows = self.monitor.baseline.rows
        start = max(self.monitor.events[-1].row + 1, self.row - rows)
        self.progress = replace(self.progress, learning=(start, max(self.row, start + min(rows, ACCEPTED_ROWS))))
        self._learn()
        self._save()

    def _start(self, reference: Any, row: int) -> None:
        settings, columns = self.progress.settings, self.progress.inputs["columns"]
        statistic, engine = settings.make_statistic(), self.follower.engine
        self.monitor = Monitor(
            reference, statistic, columns=columns, first_row=row, engine=engine, **settings.keywords()
        )
        self.warnings += self.monitor.notes

    def _learn(self) -> None:
        """Take the awaited rows as the reference, if they have all come."""
        learning = self.progress.learning
        if learning is None or learning[1] > (self.row if self.monitor else self.growth.finished):
            return
        rows = Part(self.source, learning)
        rows.name = f"{self.source.name}[{learning[0]}:{learning[1]}]"
        if self.monitor is None:
            self._start(rows, learning[1])
        else:
            update = self.monitor.accept(rows, engine=self.follower.engine)
            self.warnings += update.notes
            self._note(list(update.events))
        self.progress = replace(self.progress, learning=None)

    def _read(self, stop: int) -> None:
        assert self.monitor is not None
        for first, last in spans(self.row, stop, max(1, SAVE_CELLS // len(self.source.columns))):
            with self._rows(first, last) as source:
                self._note(self.monitor.read(source))
            if last < stop:
                self._save()

    def _note(self, events: list[Event]) -> None:
        """Queue events for the log and the user. Any event ends the change that was waiting to be accepted."""
        if events:
            log, old = self.follower.log_file, self.progress
            self.progress = replace(
                old,
                learning=None,
                unreported=(*old.unreported, *events),
                unlogged=old.unlogged + outputs.log_lines(events, self.source.name),
                log_bytes=old.log_bytes if old.unlogged else log.stat().st_size if log.exists() else 0,
            )

    def _save(self) -> None:
        state = self.monitor and self.monitor.state
        if state is not self.saved[1]:
            self.progress = replace(self.progress, digest=self._digest())
        if (self.progress, state) != self.saved:
            content = {"monitor": self.monitor and self.monitor.parts(), "progress": self.progress}
            storage.save(self.follower.state_file, content)
            self.saved = (self.progress, state)

    def reported(self) -> None:
        self.progress = replace(self.progress, unreported=(), unlogged="", log_bytes=0)
        self._save()

    def outcome(self) -> Outcome:
        notes, events, learning = list(self.warnings), self.progress.unreported, self.progress.learning
        if self.held_rows:
            notes.append(
                f"the last {self.held_rows:,} rows were held back, because the writer may not have finished them; "
                "a writer says which are finished in the attribute committed_rows"
            )
        if learning:
            notes.append(f"rows {learning[0]:,} to {learning[1] - 1:,} will be the reference, once they have come")
        if self.monitor:
            update = self.monitor.summary(events, notes)
        else:
            update = Update(False, None, None, None, [], "waiting", self.growth.finished, (), tuple(notes))
        stalled = self.held_rows and self.row == self.first_row
        update = replace(update, status="waiting") if learning else update
        return Outcome(update, self.monitor, bool(events or self.warnings or stalled))


def _names(source: Source) -> tuple[str | int, ...]:
    return tuple(column.name for column in source.columns)


@contextmanager
def _mentioning_alarms(progress: Progress | None) -> Iterator[None]:
    """An error that persists must not hide an alarm that was saved and never printed."""
    try:
        yield
    except InputError as error:
        alarms = [event for event in progress.unreported if event.kind == "alarm"] if progress else []
        if not alarms:
            raise
        raise InputError(f"{error} (an alarm at row {alarms[0].row:,} is still to be reported)") from error
