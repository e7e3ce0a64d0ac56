"""A clock that stands still while dcf is paused, so that a pause counts against nobody."""

import threading
import time
from functools import cache

_TICK = 0.1
_SHORTEST_PAUSE = 0.5


class _Pauses:
    """A thread looks at the time on every tick, so a longer gap means that it was not running."""

    def __init__(self) -> None:
        self._total = 0.0
        self._last = time.monotonic()
        self._lock = threading.Lock()
        threading.Thread(target=self._tick, name="dcf clock", daemon=True).start()

    def total(self) -> float:
        with self._lock:
            now = time.monotonic()
            if now - self._last > _SHORTEST_PAUSE:
                self._total += now - self._last
            self._last = now
            return self._total

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK)
            self.total()


_pauses = cache(_Pauses)


def paused() -> float:
    """The seconds for which dcf has been paused so far, as by Ctrl-Z."""
    return _pauses().total()


def awake() -> float:
    """The time in seconds, without those pauses."""
    pauses = paused()
    return time.monotonic() - pauses
