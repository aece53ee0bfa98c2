"""How the library's types and arrays look in numpy."""

from __future__ import annotations

import itertools
import json
import math
import operator
from collections.abc import Sequence
from typing import Any, Protocol, Union

import ml_dtypes
import numpy as np
import numpy.typing as npt

from npuref._dlpack import from_dlpack
from npuref._library import Handle, c_options, c_shape, c_text, lib
from npuref._memory import Array


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...


ArrayLike = Union[npt.ArrayLike, SupportsDLPack]
# A name such as "fp16", or a type of numpy, ml_dtypes or PyTorch.
DTypeLike = object

# The library packs these two to a byte, and ml_dtypes holds one in each.
NIBBLE_TYPES = ("int4", "uint4", "uint4b8", "float4_e2m1", "float4_e1m2")

# Where numpy has another name. A type that it lacks is held as its bits.
_NUMPY_TYPES: dict[str, npt.DTypeLike] = {
    "float8_e8m0": ml_dtypes.float8_e8m0fnu,
    "float4_e2m1": ml_dtypes.float4_e2m1fn,
    "float4_e1m2": np.uint8,
    "uint4b8": np.uint8,
    "hifloat8": np.uint8,
    "complex32": np.uint32,
    "qint32": np.uint32,
    "qint16": np.uint16,
    "qint8": np.uint8,
    "quint16": np.uint16,
    "quint8": np.uint8,
}


def numpy_type(name: str) -> np.dtype[Any]:
    """For a name as the library gives it."""
    return np.dtype(_NUMPY_TYPES.get(name, name))


def type_name(dtype: Any) -> str:
    """A name that the library reads."""
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return str(np.dtype(dtype).name)


def optional_type_name(dtype: DTypeLike) -> str | None:
    return None if dtype is None else type_name(dtype)


def as_array(source: Any) -> Array:
    """A view, if `source` is an array or a tensor."""
    if hasattr(source, "__dlpack__") and not isinstance(source, (np.ndarray, np.generic)):
        return from_dlpack(source)
    return np.asarray(source)


def as_type(array: Array, name: str) -> Array:
    """Views an array of that type, or of its bits as unsigned integers. Nothing is cast."""
    dtype = numpy_type(name)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    # Another package, such as en_dtypes, may have a type of the same name and bits.
    is_namesake = array.dtype.name == name and array.dtype.itemsize == dtype.itemsize
    if not is_namesake and array.dtype not in (dtype, np.dtype(f"u{min(dtype.itemsize, 8)}")):
        raise ValueError(f"the array is {array.dtype}, which is neither {name} nor its bits")
    if name in NIBBLE_TYPES and array.dtype == np.uint8 and array.max(initial=0) > 15:
        raise ValueError(
            f"the array has bytes above 15, so it is not one {name} in each: "
            f'for two in each, pass view="{name}"'
        )
    return array.view(dtype)


def describe_layout(
    dtype: str, shape: Sequence[int], format: str, **options: Any
) -> dict[str, Any]:
    """The library's description of a layout. The options are named as it names them."""
    words = c_text(dtype), *c_shape(shape), c_text(format), c_text(format), c_options(options)
    plan = Handle(lib.npuref_plan_create, lib.npuref_plan_destroy, *words)
    return dict(json.loads(lib.npuref_plan_describe(plan.address))["src"])


def format_options(layout: dict[str, Any]) -> dict[str, Any]:
    """Those of a described layout, such as `c0`."""
    others = ("dtype", "shape", "format", "origin_format", "storage_shape", "bytes")
    return {key: value for key, value in layout.items() if key not in others}


def _merges_axes_of(shape: Sequence[int], stored: Sequence[int]) -> bool:
    """Whether `shape` is `stored`, perhaps with neighbouring axes merged into one."""
    ends, stored_ends = ({1, *itertools.accumulate(s, operator.mul)} for s in (shape, stored))
    return math.prod(shape) == math.prod(stored) and ends <= stored_ends


def _check_c0(shape: tuple[int, ...], layout: dict[str, Any]) -> None:
    """An array that was stored with another C0 may have just the right size."""
    # PyTorch shows a blocked tensor in its logical shape.
    if (
        len(shape) < 3
        or list(shape) == layout["shape"]
        or _merges_axes_of(shape, layout["storage_shape"])
    ):
        return
    options = format_options(layout) | {"origin_format": layout["origin_format"], "c0": shape[-1]}
    try:
        other = describe_layout(layout["dtype"], layout["shape"], layout["format"], **options)
    except ValueError:
        return
    if _merges_axes_of(shape, other["storage_shape"]):
        raise ValueError(
            f"the array's shape is {shape}, but {tuple(layout['shape'])} in {layout['format']} "
            f"is stored as {tuple(layout['storage_shape'])}; it fits with c0={shape[-1]}"
        )


def as_storage(array: Array, layout: dict[str, Any]) -> Array:
    """Gives the array the storage shape of a layout that the library described."""
    stored = tuple(layout["storage_shape"])
    _check_c0(array.shape, layout)
    # Tools disagree on which axes of a blocked format to merge.
    any_axes = array.ndim == 1 or stored != tuple(layout["shape"])
    if array.shape == stored or (any_axes and array.size == math.prod(stored)):
        return array.reshape(stored)
    raise ValueError(
        f"the array's shape is {array.shape}, but {tuple(layout['shape'])} "
        f"in {layout['format']} is stored as {stored}"
    )


def require_plain(layout: dict[str, Any]) -> None:
    if layout["storage_shape"] != layout["shape"]:
        raise ValueError(f"an array in {layout['format']} needs its logical shape stated")


def as_bytes(array: Array) -> Array:
    """The array's bytes as a device holds them, in a flat array."""
    name = str(array.dtype.name)
    if name in (*NIBBLE_TYPES, "float4_e2m1fn"):
        return pack_nibbles(array)
    native = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return native.reshape(-1).view(np.uint8)


def viewed_shape(array: Array, view: str) -> tuple[int, ...]:
    """The array's shape with its bytes read as another type: the last axis changes to fit."""
    bits, new_bits = (
        describe_layout(name, [8], "ND")["bytes"] for name in (array.dtype.name, view)
    )
    if bits == new_bits:
        return tuple(array.shape)
    *outer, last = array.shape or (1,)
    if last * bits % new_bits:
        raise ValueError(f"rows of {last} {array.dtype.name} are no whole number of {view}")
    return (*outer, last * bits // new_bits)


def pack_nibbles(array: Array) -> Array:
    loose = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    packed: Array = loose[0::2] & 0x0F
    packed[: loose.size // 2] |= loose[1::2] << 4
    return packed


def unpack_nibbles(packed: Array, out: Array) -> Array:
    loose = out.reshape(-1).view(np.uint8)
    loose[0::2] = packed & 0x0F
    loose[1::2] = packed[: loose.size // 2] >> 4
    return out
