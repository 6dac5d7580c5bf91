"""Running tasks side by side: on this machine's cores, or on a Dask cluster.

Results always come in the order of the tasks, so sums do not depend on who did the work.
"""

import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from knockon.errors import InputError
from knockon.extras import extra
from knockon.options import Scheduler

Item = TypeVar("Item")
Answer = TypeVar("Answer")
MOST_THREADS = 8
"""Each holds a part of the log in memory."""
FEW_TASKS = 5
"""So few are all started at once, or the last would run alone."""
PATIENCE_SECONDS = 30
_JAX_DEFAULTS = {"enable_x64": False, "numpy_dtype_promotion": "standard", "numpy_rank_promotion": "allow"}
_task = threading.local()


def run_all(
    function: Callable[[Item], Answer], items: Iterable[Item], scheduler: Scheduler = None
) -> Iterator[Answer]:
    """`map`, with a few items under way at a time. Within a task it is plain `map`."""
    if getattr(_task, "running", False):
        yield from map(function, items)
    elif scheduler is None:
        threads = min(_cores(), MOST_THREADS)
        if isinstance(items, Sized) and 1 < threads < len(items) <= FEW_TASKS:
            threads = len(items)
        with ThreadPoolExecutor(threads) as pool:
            yield from _in_order(lambda item: pool.submit(_run, function, item), items, 2 * threads)
    else:
        with _connected(scheduler) as client:
            ahead = 2 * max(sum(client.nthreads().values()), 1)
            yield from _in_order(partial(_submit, client, function), items, ahead)


def require_workers(scheduler: Scheduler) -> None:
    if scheduler is not None:
        with _connected(scheduler):
            pass


@contextmanager
def computing() -> Iterator[None]:
    """The settings under which anything is fitted.

    It imports JAX, so it waits until the input is known to be good.
    """
    import jax  # noqa: F401

    with (
        threadpool_limits(1),
        jax_defaults(),
    ):  # the matrices are small, and idle BLAS threads would spin against JAX's
        yield


@contextmanager
def jax_defaults() -> Iterator[None]:
    """Single precision and NumPy's rules, in this thread, whatever the user's own JAX code has set."""
    with ExitStack() as settings:
        if hasattr(jax := sys.modules.get("jax"), "numpy_dtype_promotion"):
            for setting, value in _JAX_DEFAULTS.items():
                settings.enter_context(getattr(jax, setting)(value))
        yield


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run(function: Callable[[Item], Answer], item: Item) -> Answer:
    _task.running = True
    try:
        with jax_defaults():
            return function(item)
    finally:
        _task.running = False


def _in_order(submit: Callable[[Any], Any], items: Iterable[Any], ahead: int) -> Iterator[Any]:
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _submit(client: Any, function: Callable[[Any], Any], item: Any) -> Any:
    """The inputs travel inside the task, so the scheduler can run it again if its worker is lost."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_run, function, item), pure=False)


@contextmanager
def _connected(scheduler: Scheduler) -> Iterator[Any]:
    distributed = extra("distributed", "dask")
    if not isinstance(scheduler, str | distributed.Client):
        raise InputError(f"scheduler is {scheduler!r}. Give an address such as tcp://host:8786, or a Client.")
    client: Any = scheduler
    try:
        if isinstance(scheduler, str):
            client = distributed.Client(scheduler, timeout=PATIENCE_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask worker answers at {scheduler} ({error}). Start the cluster, or check the address."
        ) from None
    try:
        yield client
    except distributed.KilledWorker:
        raise InputError(
            "Workers keep dying on one part of the log. Give them more memory, or lower part_rows."
        ) from None
    finally:
        if client is not scheduler:
            client.close()
