"""Runs operators, and keeps each call that the library has checked.

Reading options and checking shapes takes twenty times as long as a small MatMul. Both are done
once for each set of layouts and options. A later call only hands over its arrays' addresses.
"""

from __future__ import annotations

import ctypes
import json
import struct
from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np

from npuref._arrays import NIBBLE_TYPES, numpy_type, unpack_nibbles
from npuref._jobs import warn
from npuref._library import Handle, c_text, c_threads, fail, lib
from npuref._memory import Array, address_of
from npuref._tensor import Operand, c_named, wrap_input

# A contiguous array of one of these types is already what a device would hold.
_DEVICE_TYPES = frozenset(
    map(np.dtype, ("f2", "f4", "i1", "i4", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn))
)
_MOST_KEPT = 256


class _ResultMemory:
    """The data of a tensor that the library made. It frees the tensor with its last array."""

    __slots__ = ("__array_interface__", "_tensor")

    def __init__(self, tensor: int, size: int) -> None:
        self._tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (lib.npuref_tensor_data(tensor), False),
            "typestr": "|u1",
            "shape": (size,),
        }

    def __del__(self, destroy: Any = lib.npuref_tensor_destroy) -> None:
        destroy(self._tensor)


class _Output:
    """Makes arrays of tensors that have the layout of this first one."""

    def __init__(self, tensor: int) -> None:
        layout = json.loads(lib.npuref_tensor_describe(tensor))
        self._dtype = numpy_type(layout["dtype"])
        self._shape = tuple(layout["storage_shape"])
        self._size: int = layout["bytes"]
        self._is_packed = layout["dtype"] in NIBBLE_TYPES

    def take(self, tensor: int) -> Array:
        data = np.asarray(_ResultMemory(tensor, self._size))
        if self._is_packed:
            return unpack_nibbles(data, np.empty(self._shape, self._dtype))
        return np.ndarray(self._shape, self._dtype, data)


class _CheckedCall:
    def __init__(self, op: str, tensors: dict[str, Handle], options: bytes, room: int) -> None:
        self._handle = Handle(
            lib.npuref_call_create, lib.npuref_call_destroy, c_text(op), *c_named(tensors), options
        )
        self._pack_addresses = struct.Struct(f"{len(tensors)}P").pack
        self._room = room
        self._results_type = ctypes.c_void_p * room
        self._outputs: list[_Output] = []

    def run(self, data: list[Array], threads: int | None) -> Any:
        addresses = self._pack_addresses(*map(address_of, data))
        results: Any = self._results_type()
        if status := lib.npuref_call_run(
            self._handle.address, addresses, c_threads(threads), results, self._room
        ):
            fail(status)
        warnings = lib.npuref_last_warnings()
        outputs = self._outputs
        if not outputs:
            outputs = self._outputs = [_Output(tensor) for tensor in results if tensor]
        if len(outputs) == 1:
            arrays: Any = outputs[0].take(results[0])
        else:
            arrays = tuple(output.take(tensor) for output, tensor in zip(outputs, results))
        if warnings:
            warn(warnings.decode(errors="replace").splitlines())
        return arrays


_kept: dict[tuple[object, ...], _CheckedCall] = {}


def run_operator(
    op: str,
    inputs: Iterable[tuple[str, Operand | None]],
    options: bytes,
    threads: int | None,
    room: int,
) -> Any:
    """Returns the output as an array, or several as a tuple. There are at most `room`."""
    key: tuple[object, ...] = (op, options)
    names = []
    data = []
    tensors: dict[str, Handle] = {}
    for name, operand in inputs:
        if operand is None:
            continue
        names.append(name)
        if (
            type(operand) is np.ndarray
            and operand.dtype in _DEVICE_TYPES
            and operand.flags.c_contiguous
        ):
            key += (name, operand.dtype, operand.shape)
            data.append(operand)
        else:
            tensor = tensors[name] = wrap_input(name, operand)
            key += (name, None, lib.npuref_tensor_describe(tensor.address))
            data.append(tensor.borrowed)
    call = _kept.get(key)
    if call is None:
        tensors = {
            name: tensors.get(name) or wrap_input(name, array) for name, array in zip(names, data)
        }
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        call = _kept[key] = _CheckedCall(op, tensors, options, room)
    return call.run(data, threads)
