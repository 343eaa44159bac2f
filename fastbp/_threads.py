"""Thread pools that last for one call, and that Ctrl-C leaves at once."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from fastbp import _checks, limits

if TYPE_CHECKING:
    from concurrent.futures import Executor

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


class Abandoned(BaseException):
    """Ends a worker's job once nobody waits for it."""


def usable_cores() -> int:
    import joblib

    return int(joblib.cpu_count())


def check_threads(threads: int | None) -> None:
    if threads is not None:
        _checks.whole_number("threads", threads, 1, limits.MAX_THREADS)


def thread_count(threads: int | None) -> int:
    check_threads(threads)
    return usable_cores() if threads is None else int(threads)


def stop_if_abandoned() -> None:
    """Long jobs call this often: signals reach the main thread alone."""
    if any(event.is_set() for event in getattr(_worker, "events", ())):
        raise Abandoned


@contextlib.contextmanager
def thread_pool(threads: int) -> Iterator[Executor]:
    from concurrent.futures import ThreadPoolExecutor

    abandoned = threading.Event()
    events = (*getattr(_worker, "events", ()), abandoned)  # pools may be nested
    pool = ThreadPoolExecutor(threads, "fastbp", lambda: setattr(_worker, "events", events))
    try:
        yield pool
    except BaseException:
        abandoned.set()
        raise
    finally:
        pool.shutdown(wait=not abandoned.is_set(), cancel_futures=True)


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> list[Result]:
    """On Ctrl-C this returns at once, and any `train` in the workers ends by itself."""
    with thread_pool(thread_count(threads)) as pool:
        return list(pool.map(function, items))
