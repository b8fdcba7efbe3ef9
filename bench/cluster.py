"""A real Dask scheduler and workers on loopback, for the benchmark and the tests."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client


@contextmanager
def local_cluster(n_workers, environment=None):
    """Start a cluster, and yield the scheduler's address and the worker processes.

    Each worker has one thread, and is not restarted if it dies.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        file = Path(folder, "scheduler.json")

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        workers = [
            start("worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "2GB", "--local-directory", folder)
            for _ in range(n_workers)
        ]
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None, "the scheduler did not start"
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        if n_workers:
            with Client(address) as client:
                client.wait_for_workers(n_workers, timeout=120)
        yield address, workers
