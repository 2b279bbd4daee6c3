"""Stop promptly and tidily on Ctrl-C, on a queue's SIGTERM, and when the terminal closes."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_SECONDS = 10  # Slurm waits 30 by default. After this we die untidily, which is safe too.


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """Unwind the block, which removes temporary files and workers, and then die of the signal.

    A shell ends its loop or script only if the command died so. A second signal kills at once.
    """
    received: list[int] = []
    # `nohup` and `&` ask for some to be ignored.
    handled = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]

    def stop(number: int, _: Any) -> None:
        received.append(number)
        for each in handled:
            signal.signal(each, signal.SIG_DFL)
        # A finaliser, or a callback of the compiler, would swallow the exception.
        sys.unraisablehook = lambda _: _die(number)
        threading.Timer(_GRACE_SECONDS, _die, [number]).start()  # A thread may be in a long kernel.
        raise KeyboardInterrupt

    earlier = {number: signal.signal(number, stop) for number in handled}
    try:
        yield
    finally:
        # Whatever came of the exception: on its way out of a kernel it can become a SystemError.
        if received:
            _die(received[0])
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _die(number: int) -> None:
    with suppress(OSError):
        os.write(2, b"asrcrf: interrupted\n")
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container cannot be killed by itself.
