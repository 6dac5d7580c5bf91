"""What the command does to its own process. The library changes none of this."""

import _thread
import os
import re
import signal
import sys
import threading
import warnings
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_UNREADABLE = "Error reading persistent compilation cache entry for"

interrupted = threading.Event()


def stop_on_signals() -> None:
    """SIGTERM acts as Ctrl-C, so that temporary files go."""

    def stop(*_: Any) -> None:
        if not interrupted.is_set():
            interrupted.set()
            _again(after=2)  # some libraries catch everything
        raise KeyboardInterrupt

    def unraisable(fault: Any, usual: Any = sys.unraisablehook) -> None:
        # Python drops what a garbage-collection callback raises, and JAX has one. So it is raised again.
        if isinstance(fault.exc_value, KeyboardInterrupt):
            _again(after=0.01)
        else:
            usual(fault)

    sys.unraisablehook = unraisable
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, stop)


def _again(after: float) -> None:
    timer = threading.Timer(after, _thread.interrupt_main, [signal.SIGTERM])
    timer.daemon = True
    timer.start()


def cache_compiled_code() -> None:
    """Compiling is most of a small run. JAX reads these when, and if, it is imported."""
    folder = Path(os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("knockon") / "jax")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES", "-1")

    def show(message: Any, *rest: Any, usual: Any = warnings.showwarning) -> None:
        # JAX compiles again, but never writes over an entry. It names the function, and not the file.
        if damaged := re.match(rf"{_UNREADABLE} '(\w+)'", str(message)):
            for entry in folder.glob(f"{damaged[1]}-*-cache"):
                entry.unlink(missing_ok=True)
        else:
            usual(message, *rest)

    warnings.filterwarnings("always", _UNREADABLE)
    warnings.showwarning = show  # type: ignore[assignment]
