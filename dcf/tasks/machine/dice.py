"""Random draws that a seed repeats everywhere."""

import hashlib
import math
import random
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


class Dice:
    """Draws through `random()` alone, the one method that Python keeps stable across versions."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed).random

    def between(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))

    def array(self, low: int, high: int, shape: tuple[int, ...]) -> NDArray[np.int16]:
        """Many draws at once. They come from a hash, since NumPy may change its own streams."""
        stream = hashlib.shake_128(self._random().hex().encode()).digest(4 * math.prod(shape))
        offsets = np.frombuffer(stream, dtype="<u4") % (high - low + 1)
        return np.asarray(offsets.astype(np.int64) + low, dtype=np.int16).reshape(shape)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def shuffled(self, options: Sequence[T]) -> list[T]:
        return sorted(options, key=lambda _: self._random())
