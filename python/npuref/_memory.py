"""numpy arrays over memory that another object owns."""

from __future__ import annotations

import ctypes
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# In numpy's ABI, the pointer to the data is the first field after Python's own.
_DATA_FIELD = object.__basicsize__
_pointer_at = ctypes.c_size_t.from_address

_CACHE_LINE = 64
# Aligning a smaller array would take longer than it saves.
_LEAST_ALIGNED_BYTES = 1 << 16


def address_of(array: Array) -> int:
    """The same as `array.ctypes.data`, which would take a third of a small conversion's time."""
    return _pointer_at(id(array) + _DATA_FIELD).value


def new_array(shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> Array:
    """As `np.empty`, but one of many bytes starts on a cache line, which numpy's do not."""
    if size < _LEAST_ALIGNED_BYTES:
        return np.empty(shape, dtype)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % _CACHE_LINE)


def view(
    owner: object,
    address: int | None,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None = None,
    *,
    read_only: bool = False,
) -> Array:
    """The array keeps `owner` alive."""
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {
        "version": 3,
        "data": (address, read_only),
        "typestr": f"|V{dtype.itemsize}",
        "shape": shape,
        "strides": strides,
    }
    return np.asarray(SimpleNamespace(owner=owner, __array_interface__=interface)).view(dtype)


def _check_abi() -> None:
    probe = np.zeros(2)[1:]
    if sys.implementation.name != "cpython" or address_of(probe) != probe.ctypes.data:
        raise ImportError("npuref needs CPython, and arrays that follow numpy's ABI")


_check_abi()
