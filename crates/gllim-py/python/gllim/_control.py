"""Threads, progress bars and warnings."""

from __future__ import annotations

import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from types import FrameType

from . import _native
from ._arrays import as_count

_PACKAGE = os.path.dirname(__file__) + os.sep
_progress: bool | None = None


class GllimWarning(UserWarning):
    """A result was returned, but part of it needs care."""


class TooLargeError(MemoryError, ValueError):
    """What was asked for does not fit in memory."""


def warn(message: str) -> None:
    """Warn at the first line outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, GllimWarning, stacklevel=level)


def set_threads(count: int | None) -> None:
    """Use this many threads; with None, `RAYON_NUM_THREADS` or every core.

    Results do not depend on it.
    """
    _native.set_threads(0 if count is None else as_count(count, "threads", 1))


def get_threads() -> int:
    """The number of threads that a long call would use."""
    return _native.get_threads()


@contextmanager
def serial() -> Iterator[None]:
    """Keep this thread's calls to itself, because a scheduler already fills the cores."""
    before = _native.set_serial(True)
    try:
        yield
    finally:
        _native.set_serial(before)


def set_progress(show: bool | None) -> None:
    """Show or hide the bars of calls that take over a second.

    With None, the default, they appear in terminals and notebooks.
    """
    global _progress
    _progress = show


class Bar:
    """One line of standard error, which the compiled half redraws during a long call."""

    WIDTH = 30

    def __init__(self) -> None:
        self._length = 0
        self._stage, self._since, self._done_then = "", 0.0, 0
        self._shown = sys.stderr is not None and (_watched() if _progress is None else _progress)

    def show(self, stage: str, done: int, total: int) -> None:
        filled = self.WIDTH * min(done, total) // max(total, 1)
        text = f"{stage} [{'#' * filled:-<{self.WIDTH}}] {done:,}/{total:,}"
        if stage != self._stage or done < self._done_then:
            self._stage, self._since, self._done_then = stage, time.monotonic(), done
        if self._done_then < done < total:
            left = (time.monotonic() - self._since) * (total - done) / (done - self._done_then)
            text += f", {timedelta(seconds=round(left))} left"
        self._write(text, "")

    def clear(self) -> None:
        self._write("", "\r")

    def _write(self, text: str, end: str) -> None:
        if self._shown:
            print(f"\r{text:<{self._length}}", end=end, file=sys.stderr, flush=True)
            self._length = len(text)


def _watched() -> bool:
    is_terminal = getattr(sys.stderr, "isatty", bool)()
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return (is_terminal or in_notebook) and threading.current_thread() is threading.main_thread()
