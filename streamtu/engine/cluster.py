"""Running pieces on dask.distributed.

Each summary comes back as soon as it is finished, so a worker that dies costs only the pieces that it was running.
"""

import io
import logging
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from itertools import islice
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, default_client, get_worker
from zarr.storage import ZipStore

from streamtu.core.errors import InputError
from streamtu.core.scheme import Piece
from streamtu.core.summary import Sums
from streamtu.engine.memory import Footprint, check_fits, check_worker
from streamtu.engine.options import Engine
from streamtu.engine.pieces import Summarise
from streamtu.sources.base import Source

NO_WORKERS_SECONDS = 60  # unless Dask's own setting, which is off by default, gives another time
POLL_SECONDS = 0.5
VERSION = version("streamtu")


def active_client() -> Client | None:
    """The default client. Inside a task there is none, since waiting there for other tasks can block the cluster."""
    with suppress(ValueError):
        get_worker()
        return None
    with suppress(ValueError):
        return default_client()
    return None


@contextmanager
def connected(scheduler: Client | str, engine: Engine) -> Iterator["Cluster"]:
    """The cluster of a client, which stays open, or at an address, which is connected to for this long."""
    if not isinstance(scheduler, str):
        if scheduler.asynchronous or scheduler.status != "running":
            raise InputError(f"the Dask client is {'asynchronous' if scheduler.asynchronous else scheduler.status}")
        yield Cluster(scheduler, engine)
        return
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"cannot reach a Dask scheduler at {scheduler} ({cause}): is it running there?") from None
    try:
        yield Cluster(client, engine)
    finally:
        # A client that has lost its scheduler is trying to reconnect, and logs a traceback when that is cut short.
        logger = logging.getLogger("distributed.client")

        def quiet(record: logging.LogRecord) -> bool:
            return False

        logger.addFilter(quiet)
        try:
            client.close()
        finally:
            logger.removeFilter(quiet)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A ZipStore reopens its file when it is unpickled, and in mode "w" that empties the file."""
        if isinstance(value, ZipStore) and not value.read_only:
            raise InputError(
                f"a worker cannot read {value.path} while it is open for writing: close it, and open it with mode='r'"
            )
        return super().reducer_override(value)


class Parcel:
    """An object as bytes, opened inside a task and at most once on a worker.

    Dask would open it outside the task, where a failure hangs the job, and could log the credentials in it.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data

    @classmethod
    def of(cls, value: Any) -> "Parcel":
        try:
            _Pickler(data := io.BytesIO()).dump(value)
            return cls(data.getvalue())
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"the job cannot be sent to the cluster ({error}): "
                "make its function free of open files, locks and connections, or use scheduler='threads'"
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.data,)

    def __sizeof__(self) -> int:
        return len(self.data)

    @cached_property
    def contents(self) -> Any:
        try:
            return cloudpickle.loads(self.data)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"a worker cannot load the job ({error}): install that on the workers, "
                "or send your own module with cloudpickle.register_pickle_by_value"
            ) from None


def _check_version(theirs: str, ours: str) -> None:
    if theirs != ours:
        raise InputError(f"a worker has streamtu {theirs} and the client has {ours}: install one version everywhere")


def _summarise(order: tuple[Piece, list[Parcel | None]], *, common: Parcel, wanted: str) -> Sums | InputError:
    """One task. Bad input is returned, so that the worker does not log it as a fault."""
    try:
        _check_version(VERSION, wanted)
        piece, parts = order
        summarise, shared = common.contents
        return summarise([part.contents if part else each for part, each in zip(parts, shared, strict=True)], piece)
    except InputError as error:
        return error


def _shared(source: Source, spans: Sequence[tuple[int, int]]) -> Source | None:
    """The source to send once, if the tasks that read it would all get the same one."""
    spans = sorted({span for span in spans if span[0] < span[1]}) or [(0, 0)]
    if len(spans) > 1 and len({Parcel.of(source.portable(*span)).data for span in (spans[0], spans[-1])}) > 1:
        return None
    return source.portable(spans[0][0], max(stop for _, stop in spans))


class Cluster:
    """A client, with what a job must know of its workers."""

    def __init__(self, client: Client, engine: Engine) -> None:
        self.client = client
        self.engine = engine
        self.address = client.scheduler.address
        timeout = parse_timedelta(dask.config.get("distributed.scheduler.no-workers-timeout", None))
        self.patience_seconds = timeout or NO_WORKERS_SECONDS
        self.threads = 0
        self.polled = -POLL_SECONDS
        self.workers_seen = time.monotonic()

    def admit(self, needs: Footprint, tasks: int) -> tuple[int, int]:
        """How many tasks can run at once, and the largest peak of any process. A job that cannot fit is refused."""
        with self._talking():
            workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        most = min(tasks, self.engine.workers or tasks)
        budget = self.engine.memory_bytes
        self.threads = sum(worker["nthreads"] for worker in workers)
        shapes = {(min(most, worker["nthreads"]), worker["memory_limit"] or 0) for worker in workers} or {(1, 0)}
        here = needs.here(0) + 3 * needs.model + 3 * min(tasks, self._window()) * needs.sent
        check_fits(needs, here, budget)
        for threads, limit in shapes:
            check_worker(needs, threads, limit, budget)
        return min(most, self.threads), max(here, *(needs.on_worker(threads) for threads, _ in shapes))

    def run(
        self,
        summarise: Summarise,
        sources: Sequence[Source],
        pieces: dict[int, Piece],
        collect: Callable[[int, Sums], None],
        needs: Footprint,
    ) -> None:
        """Summarise the pieces on the workers, and `collect` each one's summary in this thread."""
        shared = [_shared(source, [p.reads[i] for p in pieces.values()]) for i, source in enumerate(sources)]
        data = Parcel.of((summarise, shared)).data
        token = uuid4().hex
        waiting = iter(pieces)
        running: dict[Future, int] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()

        def order(piece: Piece) -> tuple[Piece, list[Parcel | None]]:
            each = zip(sources, shared, piece.reads, strict=True)
            return piece, [None if sent else Parcel.of(source.portable(*span)) for source, sent, span in each]

        # Dask warns of a large task, and would have it scattered. But scattered data is lost with its worker.
        with self._talking(), dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            self._check_installed()
            self.admit(needs, len(pieces))  # again, now that there is a worker
            common = self.client.submit(Parcel, data, key=f"model-{token}")
            try:
                for _ in pieces:
                    if len(running) < self._window() and (some := [*islice(waiting, self._window() - len(running))]):
                        keys = [(f"summarise-{token}", i) for i in some]
                        orders = [order(pieces[i]) for i in some]
                        futures = self.client.map(_summarise, orders, key=keys, common=common, wanted=VERSION)
                        running.update(zip(futures, some, strict=True))
                        for future in futures:
                            future.add_done_callback(finished.put)
                    future = self._next(finished)
                    collect(running.pop(future), self._result(future))
                    future.release()
            finally:
                for future in (*running, common):
                    future.release()

    def _window(self) -> int:
        """Tasks to keep submitted: enough that no thread waits, and few enough to bound the rows on their way."""
        return self.engine.workers or 8 + 3 * self.threads

    def _check_installed(self) -> None:
        """Ask with a function that every worker has. One without streamtu could not even load our tasks."""
        try:
            _check_version(self._result(self.client.submit(version, "streamtu", pure=False)), VERSION)
        except PackageNotFoundError:
            raise InputError(f"the workers of {self.address} lack streamtu: pip install 'streamtu[cluster]'") from None

    def _next(self, finished: "queue.SimpleQueue[Future]") -> Future:
        while True:
            self._watch_workers()
            with suppress(queue.Empty):
                return finished.get(timeout=POLL_SECONDS)

    def _result(self, future: Future) -> Any:
        """A finished task's value. If its worker has just died, this waits for another to do it again."""
        seconds = POLL_SECONDS
        while True:
            try:
                value = future.result(timeout=seconds)
                break
            except TimeoutError:
                if future.status == "error":
                    raise
                seconds *= 2 if future.status == "finished" else 1  # a large summary may need longer on its way
                self._watch_workers()
        if isinstance(value, InputError):
            raise value
        return value

    def _watch_workers(self) -> None:
        if (now := time.monotonic()) < self.polled + POLL_SECONDS:
            return
        self.threads = sum(self.client.nthreads().values())
        self.polled = now
        if self.threads:
            self.workers_seen = now
        elif now > self.workers_seen + self.patience_seconds:
            raise InputError(
                f"the Dask scheduler at {self.address} has had no workers for {self.patience_seconds:g} s: start some, "
                "or wait longer with Dask's setting distributed.scheduler.no-workers-timeout"
            )

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise InputError(
                f"one task killed {error.allowed_failures + 1} workers in turn, most likely by running out of memory: "
                "give each worker more memory or fewer threads"
            ) from None
        except Exception as error:
            if isinstance(error, InputError) or not (
                isinstance(error, CancelledError | OSError) or self.client.status != "running"
            ):
                raise
            raise InputError(f"lost the Dask scheduler at {self.address}, or it cancelled the job") from error
