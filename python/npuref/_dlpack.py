"""Views a DLPack tensor as a numpy array. numpy's own reader lacks bfloat16 and float8."""

from __future__ import annotations

import ctypes
import math
from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

import ml_dtypes
import numpy as np

from npuref._memory import Array, view

_CPU_DEVICES = (1, 3, 11)  # Plain memory, and memory pinned for CUDA or ROCm.
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BYTE_TYPES: dict[int, type[np.generic]] = {
    6: np.bool_,
    10: ml_dtypes.float8_e4m3fn,
    12: ml_dtypes.float8_e5m2,
    14: ml_dtypes.float8_e8m0fnu,
}
_FLOAT4_PAIRS = (17, 4, 2)  # Code, bits and lanes of PyTorch's float4_e2m1fn_x2.
_READ_ONLY, _IS_COPIED = 1, 2


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)


def _dtype_of(tensor: _Tensor) -> np.dtype[Any]:
    if (tensor.code, tensor.bits, tensor.lanes) == _FLOAT4_PAIRS:
        return np.dtype(np.uint8)
    if tensor.lanes == 1 and tensor.bits == 8 and tensor.code in _BYTE_TYPES:
        return np.dtype(_BYTE_TYPES[tensor.code])
    if tensor.lanes == 1 and tensor.bits >= 8 and tensor.code in _FAMILIES:
        return np.dtype(f"{_FAMILIES[tensor.code]}{tensor.bits}")
    raise TypeError(f"DLPack type {tensor.code} of {tensor.lanes} x {tensor.bits} bits is unknown")


def _capsule_of(source: Any) -> object:
    """Asks for DLPack 1, without a copy if that can be had."""
    try:
        return source.__dlpack__(max_version=(1, 1), copy=False)
    except BufferError:
        return source.__dlpack__(max_version=(1, 1))
    except TypeError:  # The exporter is older than these keywords.
        return source.__dlpack__()


def _export(source: Any) -> tuple[object, _Tensor, bool]:
    """The capsule, its tensor, and whether writing to it is forbidden, or would be in vain."""
    capsule = _capsule_of(source)
    if not _is_named(capsule, b"dltensor_versioned"):
        return capsule, _Tensor.from_address(_pointer_of(capsule, b"dltensor")), False
    versioned = _Versioned.from_address(_pointer_of(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise BufferError(f"the tensor is in DLPack {versioned.major}, and only 1 is read")
    return capsule, versioned.tensor, bool(versioned.flags & (_READ_ONLY | _IS_COPIED))


def _unpaired(pairs: Array) -> Array:
    """A read-only copy with one float4 in each byte. The low one of a pair comes first."""
    loose = np.stack([pairs & 0x0F, pairs >> 4], axis=-1)
    loose = loose.reshape(*pairs.shape[:-1], 2 * math.prod(pairs.shape[-1:]))
    loose.flags.writeable = False
    return loose.view(ml_dtypes.float4_e2m1fn)


def from_dlpack(source: Any) -> Array:
    if source.__dlpack_device__()[0] not in _CPU_DEVICES:
        raise ValueError("the tensor is on a device; copy it to the CPU first")
    if getattr(source, "requires_grad", False):
        source = source.detach()
    if hasattr(source, "resolve_neg"):
        source = source.resolve_neg()  # DLPack would drop PyTorch's pending negation.
    # The capsule is left unclaimed, so it frees the tensor when the last view goes.
    capsule, tensor, read_only = _export(source)
    dtype = _dtype_of(tensor)
    axes = range(tensor.rank)
    strides = tuple(tensor.strides[i] * dtype.itemsize for i in axes) if tensor.strides else None
    address = (tensor.data or 0) + tensor.byte_offset
    shape = tuple(tensor.shape[i] for i in axes)
    array = view(capsule, address, dtype, shape, strides, read_only=read_only)
    return _unpaired(array) if tensor.lanes == 2 else array
