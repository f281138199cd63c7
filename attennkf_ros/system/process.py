"""How a command's process meets the system."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _handle(numbers: Iterable[int], handler: Any) -> dict[int, Any]:
    """Returns the handlers that were replaced. A hang-up that nohup has ignored stays ignored."""
    heeded = [number for number in numbers if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN]
    return {number: signal.signal(number, handler) for number in heeded}


@contextmanager
def as_command() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the stack, so that scratch files are removed, and any file name can be printed."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = _handle((signal.SIGTERM, signal.SIGHUP), lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Running:
    """`yes` until a signal to stop comes, so that a loop ends between samples."""

    def __enter__(self) -> "Running":
        self.yes, self._at_once = True, False
        _handle(STOP_SIGNALS, self._stop)
        return self

    def __exit__(self, *_: object) -> None:
        _handle(STOP_SIGNALS, signal.SIG_IGN)  # launch repeats the terminal's Ctrl-C

    def _stop(self, *_: Any) -> None:
        self.yes = False
        if self._at_once:  # an exception could be swallowed inside the compiler, and nothing has been published yet
            os._exit(0)

    @contextmanager
    def stoppable_at_once(self) -> Iterator[None]:
        """For long work before the loop, which would otherwise hold up a stop."""
        self._at_once = True
        try:
            yield
        finally:
            self._at_once = False
