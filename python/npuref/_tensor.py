"""Arrays with their storage format, to and from the library's tensors."""

from __future__ import annotations

import ctypes
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, Union

import numpy as np

from npuref import _arrays
from npuref._arrays import NIBBLE_TYPES, ArrayLike, DTypeLike
from npuref._convert import Plan
from npuref._library import Handle, c_options, c_shape, c_text, lib
from npuref._memory import Array, view


class Stored:
    """An array that is in a storage format, or holds the bits of `dtype`.

    `shape` is logical, in the order of `origin`. The other options are those of `convert`.
    """

    def __init__(
        self,
        array: ArrayLike,
        format: str = "ND",
        shape: Sequence[int] | None = None,
        *,
        dtype: DTypeLike = None,
        origin: str | None = None,
        **options: int | str,
    ) -> None:
        self._array = _arrays.as_array(array)
        self._format = format
        self._shape = shape
        self._dtype = self._array.dtype if dtype is None else dtype
        self._origin = origin
        self._options = options

    @property
    def array(self) -> Array:
        """The elements as they are stored."""
        return self._array

    @property
    def format(self) -> str:
        return self._format

    @property
    def shape(self) -> tuple[int, ...]:
        """The logical shape."""
        return tuple(self._array.shape if self._shape is None else self._shape)

    @property
    def options(self) -> dict[str, Any]:
        """`dtype`, `origin` and the format's options, as `convert` takes them."""
        return {"dtype": self._dtype, "origin": self._origin, **self._options}


Operand = Union[ArrayLike, Stored]


def dense_bytes(array: Array, layout: dict[str, Any]) -> Array:
    """The array as a device holds it, in the layout that the library described."""
    array = _arrays.as_storage(_arrays.as_type(array, layout["dtype"]), layout)
    if layout["dtype"] in NIBBLE_TYPES:
        return _arrays.pack_nibbles(array)
    return np.ascontiguousarray(array)


def device_bytes(actual: Operand, layout: dict[str, Any] | None = None) -> Array:
    """A device's output, which must fit `layout` if that is known, unless it is bare bytes."""
    if isinstance(actual, (bytes, bytearray, memoryview)):
        return np.frombuffer(actual, np.uint8)
    stored = actual if isinstance(actual, Stored) else Stored(actual)
    array = stored._array
    return dense_bytes(array, layout or _layout(stored._dtype, array.shape, "ND"))


def describe(tensor: Handle) -> dict[str, Any]:
    return dict(json.loads(lib.npuref_tensor_describe(tensor.address)))


def wrap(operand: Operand) -> Handle:
    """A tensor that borrows the operand's memory, if that is dense."""
    stored = operand if isinstance(operand, Stored) else Stored(operand)
    shape = stored.shape
    options: dict[str, Any] = dict(stored._options)
    if options.get("groups") == 1:
        del options["groups"]
    layout = _layout(stored._dtype, shape, stored._format, origin=stored._origin, **options)
    if stored._shape is None:
        _arrays.require_plain(layout)
    data = dense_bytes(stored._array, layout)
    tensor = Handle(
        lib.npuref_tensor_wrap,
        lib.npuref_tensor_destroy,
        c_text(layout["dtype"]),
        *c_shape(shape),
        c_text(stored._format),
        c_options({"origin_format": stored._origin, **options}),
        data.ctypes.data,
        data.nbytes,
    )
    tensor.borrowed = data
    return tensor


def wrap_input(name: str, operand: Operand) -> Handle:
    """As `wrap`, with the input's name in an error."""
    try:
        return wrap(operand)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


@functools.lru_cache(256)
def _layout(
    dtype: DTypeLike, shape: tuple[int, ...], format: str, **options: Any
) -> dict[str, Any]:
    return Plan(dtype, shape, format, format, **options)._src


def to_array(tensor: Handle, *, read_only: bool = False) -> Array:
    """The stored array, in the tensor's own memory unless its elements are nibbles."""
    layout = describe(tensor)
    dtype = _arrays.numpy_type(layout["dtype"])
    shape = tuple(layout["storage_shape"])
    address = lib.npuref_tensor_data(tensor.address)
    if layout["dtype"] in NIBBLE_TYPES:
        packed = view(tensor, address, np.dtype(np.uint8), (layout["bytes"],))
        return _arrays.unpack_nibbles(packed, np.empty(shape, dtype))
    return view(tensor, address, dtype, shape, read_only=read_only)


def to_stored(tensor: Handle, *, read_only: bool = False) -> Stored:
    layout = describe(tensor)
    return Stored(
        to_array(tensor, read_only=read_only),
        layout["format"],
        layout["shape"],
        dtype=layout["dtype"],
        origin=layout["origin_format"],
        **_arrays.format_options(layout),
    )


class _Named(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("tensor", ctypes.c_void_p))


def c_named(tensors: Mapping[str, Handle]) -> tuple[object, int]:
    """It lasts as long as `tensors` does."""
    items = [_Named(c_text(name), tensor.address) for name, tensor in tensors.items()]
    return (_Named * len(items))(*items), len(items)
