"""Dask does the scheduling. Every task is kept with its inputs, so the work of a lost worker is done again."""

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
from fastclf.batch.stores import Item, Result, Store, packed
from fastclf.core.extras import needing
from fastclf.data.frames import Frame
from fastclf.data.table import Table
from fastclf.errors import FitError, ParameterError
from fastclf.kernels.threads import blocks, serial_blas
from fastclf.models.sources import Batch

with needing("dask", "Work on a cluster"):
    import cloudpickle
    import dask
    import distributed
    from dask.sizeof import sizeof

WAIT_SECONDS = 30
"""For the scheduler, and then for its first worker."""

FAN_IN = 8
"""Results that one task merges. The tree depends on the partitions alone, so the workers' number changes no sum."""


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Within the block, tasks go to the scheduler at this address."""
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
        raise OSError(f"The scheduler at {address} went away. Run the command again.") from None
    finally:
        client.close()


def _check_workers(client: Any) -> None:
    """Refuse workers with other code, which could score rows differently or fail to load their tasks."""

    def installed() -> tuple[str, str] | None:  # a nested function is sent as code, so any worker can run it
        import hashlib
        import importlib.util
        from pathlib import Path

        if importlib.util.find_spec("fastclf") is None:
            return None
        package = importlib.import_module("fastclf")
        sources = sorted(Path(package.__path__[0]).rglob("*.py"), key=Path.as_posix)
        return package.__version__, hashlib.sha256(
            "".join(path.read_text("utf-8") for path in sources).encode()
        ).hexdigest()

    own = installed()
    for address, found in client.run(installed).items():
        if found is None:
            raise OSError(f"The worker at {address} has no fastclf. Install version {fastclf.__version__} there.")
        if found != own:
            raise _other_version(f"The worker at {address}", found[0], fastclf.__version__)


def _other_version(worker: str, its_version: str, own_version: str) -> OSError:
    has = f"another build of fastclf {its_version}" if its_version == own_version else f"fastclf {its_version}"
    return OSError(f"{worker} has {has}, but this machine has {own_version}. Install the same one on every machine.")


class _Sealed:
    """A value for tasks, wrapped because Dask would look into a list or a dataclass for more tasks.

    A worker passes it on to another in the form in which it arrived. To pickle it anew could fail, as a running task
    may be filling in one of its cached properties, and Dask then waits for ever.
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
        return _unpickle_sealed, (header, [pickle.PickleBuffer(buffer) for buffer in buffers])


def _unpickle_sealed(header: bytes, buffers: list[Any]) -> _Sealed:
    return _Sealed(pickle.loads(header, buffers=buffers), (header, buffers))


# Dask spills to disk by these sizes. Without them it counts about a hundred bytes for any of our objects.
sizeof.register(Frame, frame_bytes)
sizeof.register(Table, lambda table: sizeof([table.numbers, table.codes, *table.csr]))
sizeof.register(Batch, lambda batch: sizeof(list(vars(batch).values())))
sizeof.register(_Sealed, lambda sealed: sealed.n_bytes)


def _call(function: _Sealed, errors: _Sealed, client_version: str, *arguments: Any) -> Any:
    if fastclf.__version__ != client_version:  # a worker may have joined since the job began
        raise _other_version("A worker", fastclf.__version__, client_version)
    with np.errstate(**errors.value), serial_blas:
        return function.value(*(each.value if isinstance(each, _Sealed) else each for each in arguments))


def _node(value: Any) -> Any:
    return dask.delayed(_Sealed(value), traverse=False)


def shared(value: Any) -> Any:
    """A value that many tasks will take, sent once."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # scattered instead, it could be lost with a worker
        return _node(value).persist()


def tasks(function: Callable[..., Any], arguments: Iterable[Sequence[Any]]) -> list[Any]:
    """A call for each list of arguments. Any of those may be a task, or `shared`."""
    common = _node(function), _Sealed(np.geterr()), fastclf.__version__
    call = dask.delayed(_call, pure=False, name=getattr(function, "__name__", "fastclf").strip("<_>"))
    return [
        call(*common, *(each if dask.is_dask_collection(each) else _Sealed(each) for each in own)) for own in arguments
    ]


def run(function: Callable[..., Result], *arguments: Any) -> Result:
    """One call, on some worker."""
    return tasks(function, [arguments])[0].compute()


def in_order(waiting: Sequence[Any]) -> Iterator[Any]:
    """Start all the tasks, and fetch each result when the last has been used."""
    started = list(dask.persist(*waiting))[::-1]
    while started:
        yield started.pop().compute()


class OnCluster(Store[Item]):
    """Each partition is a list of items in some worker's memory, or on its disk."""

    is_remote = True

    def __init__(self, partitions: Sequence[Any]) -> None:
        self._partitions = dask.persist(*partitions)

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that goes to the workers may well mention the store, and must not take it along."""
        return OnCluster, ([],)

    @property
    def partitions(self) -> Sequence[Any]:
        if not self._partitions:
            raise FitError("The rows stayed on the cluster, and a copy of the model does not have them. Fit it again.")
        return self._partitions

    def __iter__(self) -> Iterator[Item]:
        raise ParameterError('Rows on a cluster cannot be taken in turn, as solver="sgd" does. Use "auto".')

    def _mapped(self, function: Callable[..., Any], *more: Any) -> list[Any]:
        return tasks(function, ([partition, *more] for partition in self.partitions))

    def each(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        for results in in_order(self._mapped(lambda items: list(map(function, items)))):
            yield from results

    def expanded(
        self,
        function: Callable[[Item], Iterable[Result]],
        size_of: Callable[[Result], int],
        join: Callable[[list[Result]], Result] | None = None,
    ) -> Store[Result]:
        def of_partition(items: list[Item]) -> list[Result]:
            return list(packed((result for item in items for result in function(item)), size_of, join))

        return OnCluster(self._mapped(of_partition))

    def folding(self, function: Callable[..., Result], merge: Callable[[Result, Result], Result], *more: Any) -> Any:
        """A task for a list of `fold`'s one result. The function gets `more` after each item."""

        def of_partition(items: list[Item], *more: Any) -> list[Result]:
            return [reduce(merge, (function(item, *more) for item in items))] if items else []

        def merged(*parts: list[Result]) -> list[Result]:
            return [reduce(merge, results)] if (results := [result for part in parts for result in part]) else []

        level = self._mapped(of_partition, *more)
        while len(level) > 1:
            level = tasks(merged, (level[group] for group in blocks(len(level), FAN_IN)))
        return level[0]

    def fold(self, function: Callable[[Item], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return self.folding(function, merge).compute()[0]

    def together(self, function: Callable[[list[Item]], Result]) -> Result:
        return run(lambda *parts: function([item for part in parts for item in part]), *self.partitions)
