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


def address_of(array: Array) -> int:
    """The same as `array.ctypes.data`, which would take a third of a small conversion's time."""
    return _pointer_at(id(array) + _DATA_FIELD).value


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
