"""What the benchmarks in Python share: touched buffers, and timing in turns."""

import math
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray


def aligned(size: int) -> NDArray[np.uint8]:
    raw = np.ones(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size]


def best_times(runs: dict[str, Callable[[], object]]) -> dict[str, float]:
    """They take turns. Each has several runs in a row, so that the cache is as it leaves it."""
    times = dict.fromkeys(runs, math.inf)
    for _ in range(4):
        for name, run in runs.items():
            for _ in range(4):
                start = time.perf_counter()
                run()
                times[name] = min(times[name], time.perf_counter() - start)
                if times[name] > 0.02:
                    break
    return times
