"""A cache for results that are too large to keep many of."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_FEWEST = 2  # The cache always has room for both directions of a relation.


class Recent(Generic[Key, Value]):
    """Keeps the latest results, and also each thread's last, which no other thread pushes out."""

    def __init__(self, size: int) -> None:
        self._size, self._kept = max(_FEWEST, size), dict[Key, Value]()
        self._own, self._keeping = threading.local(), threading.Lock()

    def get(self, key: Key, make: Callable[[Key], Value]) -> Value:
        own = vars(self._own)
        if key not in own.get("last", ()):
            own.clear()
            value = self._kept.get(key)
            own["last"] = {key: make(key) if value is None else value}
            if value is None:
                with self._keeping:
                    self._kept |= own["last"]
                    if len(self._kept) > self._size:
                        del self._kept[next(iter(self._kept))]
        return own["last"][key]
