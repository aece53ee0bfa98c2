"""How the library's types and arrays look in numpy."""

from __future__ import annotations

import math
from typing import Any, Protocol, Union

import ml_dtypes
import numpy as np
import numpy.typing as npt

from npuref._dlpack import from_dlpack
from npuref._memory import Array


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...


ArrayLike = Union[npt.ArrayLike, SupportsDLPack]
# A name such as "fp16", or a type of numpy, ml_dtypes or PyTorch.
DTypeLike = object

# The library packs these two to a byte, and ml_dtypes holds one in each.
NIBBLE_TYPES = ("int4", "float4_e2m1", "float4_e1m2")

# Where numpy has another name. A type that it lacks is held as its bits.
_NUMPY_TYPES: dict[str, npt.DTypeLike] = {
    "float8_e8m0": ml_dtypes.float8_e8m0fnu,
    "float4_e2m1": ml_dtypes.float4_e2m1fn,
    "float4_e1m2": np.uint8,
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
    return array.view(dtype)


def as_storage(array: Array, layout: dict[str, Any]) -> Array:
    """Gives the array the storage shape of a layout that the library described."""
    stored = tuple(layout["storage_shape"])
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
