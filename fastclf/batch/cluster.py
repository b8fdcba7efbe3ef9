"""Run tasks on a Dask cluster, and store a table's chunks there.

Dask does the scheduling. Every task is kept with its inputs, so the work of a lost worker is recomputed.
"""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np

import fastclf
from fastclf.batch.chunk_summary import frame_bytes
from fastclf.batch.stores import Item, Result, Store, coalesced
from fastclf.core.extras import requires_extra
from fastclf.data.frames import Frame
from fastclf.data.table import Table
from fastclf.errors import FitError, ParameterError
from fastclf.kernels.threads import blocks, serial_blas
from fastclf.models.sources import Batch

with requires_extra("dask", "Work on a cluster"):
    import cloudpickle
    import dask
    import distributed
    from dask.sizeof import sizeof

WAIT_SECONDS = 30
"""How long to wait for the scheduler, and then again for its first worker."""

FAN_IN = 8
"""The number of results that one task merges.

The merge tree depends only on the partitions, so the number of workers does not change any floating-point sum.
"""


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect to the scheduler at this address for the duration of the block, and translate Dask's errors."""
    try:
        client = distributed.Client(address, timeout=WAIT_SECONDS)
    except (OSError, ValueError):
        raise OSError(f"No Dask scheduler answers at {address}. Give it as tcp://HOST:PORT.") from None
    try:
        try:
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except TimeoutError:
            raise OSError(f"The scheduler at {address} has no workers. Start one: dask worker {address}") from None
        _check_workers(client)
        yield
    except distributed.KilledWorker:
        raise FitError("One task killed each worker that ran it. Give them more memory, or lower --part-mb.") from None
    except (CancelledError, distributed.comm.CommClosedError):
        raise OSError(f"The connection to the scheduler at {address} was lost. Run the command again.") from None
    finally:
        client.close()


def _check_workers(client: Any) -> None:
    """Refuse workers with a different fastclf, which could score rows differently or fail to load their tasks."""

    def installed() -> tuple[str, str] | None:  # a nested function is sent as code, so any worker can run it
        import hashlib
        import importlib.util
        from pathlib import Path

        if importlib.util.find_spec("fastclf") is None:
            return None
        package = importlib.import_module("fastclf")
        sources = sorted(Path(package.__path__[0]).rglob("*.py"), key=Path.as_posix)
        source_text = "".join(path.read_text("utf-8") for path in sources)
        return package.__version__, hashlib.sha256(source_text.encode()).hexdigest()

    local_build = installed()
    for address, worker_build in client.run(installed).items():
        if worker_build is None:
            raise OSError(f"The worker at {address} has no fastclf. Install version {fastclf.__version__} there.")
        if worker_build != local_build:
            raise _version_mismatch(f"The worker at {address}", worker_build[0], fastclf.__version__)


def _version_mismatch(worker: str, worker_version: str, local_version: str) -> OSError:
    build = (
        f"another build of fastclf {worker_version}" if worker_version == local_version else f"fastclf {worker_version}"
    )
    return OSError(
        f"{worker} has {build}, but this machine has {local_version}. Install the same one on every machine."
    )


class _Opaque:
    """A wrapper for an argument of a task. Without it, Dask would search a list or a dataclass for nested tasks.

    A worker forwards the value to other workers as the bytes in which it arrived. Pickling it again could fail, because
    a running task may be filling in one of its cached properties, and Dask would then hang.
    """

    def __init__(self, value: Any, pickled: tuple[bytes, list[Any]] | None = None) -> None:
        self.value = value
        self._pickled = pickled

    @property
    def n_bytes(self) -> int:
        if self._pickled is None:
            return sizeof(self.value)
        header, buffers = self._pickled
        return len(header) + sum(memoryview(buffer).nbytes for buffer in buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._pickled is None:
            buffers: list[Any] = []  # the arrays' memory, which is not copied into the pickle
            header = cloudpickle.dumps(self.value, protocol=5, buffer_callback=buffers.append)
        else:
            header, buffers = self._pickled
        return _unpickle_opaque, (header, [pickle.PickleBuffer(buffer) for buffer in buffers])


def _unpickle_opaque(header: bytes, buffers: list[Any]) -> _Opaque:
    return _Opaque(pickle.loads(header, buffers=buffers), (header, buffers))


# Dask spills to disk by these sizes. Without them it counts about a hundred bytes for any of our objects.
sizeof.register(Frame, frame_bytes)
sizeof.register(Table, lambda table: sizeof([table.stored_numbers, table.codes, *table.csr]))
sizeof.register(Batch, lambda batch: sizeof(list(vars(batch).values())))
sizeof.register(_Opaque, lambda wrapped: wrapped.n_bytes)


def _call(function: _Opaque, error_settings: _Opaque, client_version: str, *arguments: Any) -> Any:
    """Run one task on a worker: unwrap the arguments, and call the function with the client's NumPy error settings."""
    if fastclf.__version__ != client_version:  # a worker may have joined since the job began
        raise _version_mismatch("A worker", fastclf.__version__, client_version)
    with np.errstate(**error_settings.value), serial_blas:
        return function.value(*(each.value if isinstance(each, _Opaque) else each for each in arguments))


def _delayed_value(value: Any) -> Any:
    return dask.delayed(_Opaque(value), traverse=False)


def shared(value: Any) -> Any:
    """Send a value to the cluster once, and return a handle that many tasks can take as an argument."""
    with warnings.catch_warnings():
        # Dask advises `scatter` for a large value, but a scattered value could be lost with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return _delayed_value(value).persist()


def tasks(function: Callable[..., Any], arguments: Iterable[Sequence[Any]]) -> list[Any]:
    """Return a lazy call of the function for each list of arguments. An argument may be a task or a `shared` value."""
    common = _delayed_value(function), _Opaque(np.geterr()), fastclf.__version__
    call = dask.delayed(_call, pure=False, name=getattr(function, "__name__", "fastclf").strip("<_>"))
    return [
        call(
            *common,
            *(argument if dask.is_dask_collection(argument) else _Opaque(argument) for argument in call_arguments),
        )
        for call_arguments in arguments
    ]


def run(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call the function once on any worker, and return its result."""
    return tasks(function, [arguments])[0].compute()


def in_order(lazy_tasks: Sequence[Any]) -> Iterator[Any]:
    """Start all the tasks, and yield their results in order. Each is fetched only when it is asked for."""
    started = list(dask.persist(*lazy_tasks))[::-1]
    while started:
        yield started.pop().compute()


class OnCluster(Store[Item]):
    """A store on a Dask cluster. Each partition is a list of items in some worker's memory, or on its disk."""

    is_remote = True

    def __init__(self, partitions: Sequence[Any]) -> None:
        self._partitions = dask.persist(*partitions)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as an empty store: a function sent to the workers may refer to it, and must not carry its rows."""
        return OnCluster, ([],)

    @property
    def partitions(self) -> Sequence[Any]:
        if not self._partitions:
            raise FitError("The rows stayed on the cluster, and a copy of the model does not have them. Fit it again.")
        return self._partitions

    def __iter__(self) -> Iterator[Item]:
        raise ParameterError('Rows on a cluster cannot be read sequentially, as solver="sgd" needs. Use "auto".')

    def _mapped(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Return a task for each partition, which calls the function on its items and any further arguments."""
        return tasks(function, ([partition, *arguments] for partition in self.partitions))

    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        for results in in_order(self._mapped(lambda items: list(map(function, items)))):
            yield from results

    def flat_map(
        self,
        function: Callable[[Item], Iterable[Result]],
        size_of: Callable[[Result], int],
        join: Callable[[list[Result]], Result] | None = None,
    ) -> Store[Result]:
        def process_partition(items: list[Item]) -> list[Result]:
            return list(coalesced((result for item in items for result in function(item)), size_of, join))

        return OnCluster(self._mapped(process_partition))

    def lazy_fold(
        self, function: Callable[..., Result], merge: Callable[[Result, Result], Result], *arguments: Any
    ) -> Any:
        """Return a lazy `fold`: a task whose result is a list of the one merged value, or empty if there is no item.

        The function is called as ``function(item, *arguments)``.
        """

        def process_partition(items: list[Item], *arguments: Any) -> list[Result]:
            return [reduce(merge, (function(item, *arguments) for item in items))] if items else []

        def merged(*parts: list[Result]) -> list[Result]:
            return [reduce(merge, results)] if (results := [result for part in parts for result in part]) else []

        level = self._mapped(process_partition, *arguments)
        while len(level) > 1:
            level = tasks(merged, (level[group] for group in blocks(len(level), FAN_IN)))
        return level[0]

    def fold(self, function: Callable[[Item], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return self.lazy_fold(function, merge).compute()[0]

    def apply_to_all(self, function: Callable[[list[Item]], Result]) -> Result:
        return run(lambda *parts: function([item for part in parts for item in part]), *self.partitions)
