"""A Dask scheduler, its workers and an S3 server, as real processes on loopback."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager

LOOPBACK = "127.0.0.1"
_DASK = ("--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0")


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {condition}")
        time.sleep(0.02)


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def _running(*arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def scheduler():
    """Gives its address and its process."""
    port = free_port()
    with _running("dask", "scheduler", "--port", port, *_DASK) as process:
        wait_until(lambda: _listening(port))
        yield f"tcp://{LOOPBACK}:{port}", process


def worker(address, folder, threads=1):
    """Gives its process. It has no nanny, so it stays dead if it is killed."""
    options = ("--nthreads", threads, "--memory-limit", "2GB", "--local-directory", folder, "--no-nanny")
    return _running("dask", "worker", address, *options, *_DASK)


@contextmanager
def s3_server():
    """Gives the storage options that reach it, and its process."""
    port = free_port()
    with _running("moto.server", "--host", LOOPBACK, "--port", port) as process:
        wait_until(lambda: _listening(port))
        yield {"key": "dummy-key", "secret": "dummy-secret", "endpoint_url": f"http://{LOOPBACK}:{port}"}, process
