"""Changes of storage format and of type."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from npuref import _arrays
from npuref._arrays import NIBBLE_TYPES, ArrayLike, DTypeLike, as_array
from npuref._library import NEAREST, Handle, c_options, c_shape, c_text, c_threads, fail, lib
from npuref._memory import Array, address_of, new_array

_run = lib.npuref_plan_run
_MOST_CACHED = 256


def _create(arguments: tuple[object, ...], options: dict[str, object]) -> tuple[Handle, int]:
    """A plan, and the bytes of its source."""
    handle = Handle(lib.npuref_plan_create, lib.npuref_plan_destroy, *arguments, c_options(options))
    return handle, lib.npuref_plan_src_bytes(handle.address)


class Plan:
    """A conversion that is made once and run often, from any thread.

    The arguments are those of `convert`. `print(plan)` shows its steps.
    """

    def __init__(
        self,
        dtype: DTypeLike,
        shape: Sequence[int],
        src: str,
        dst: str,
        *,
        origin: str | None = None,
        groups: int = 1,
        c0: int | None = None,
        h0: int | None = None,
        reshape_type: str | None = None,
        input_size: int | None = None,
        hidden_size: int | None = None,
        cast: DTypeLike = None,
        round: str | None = NEAREST,
        saturate: bool = False,
    ) -> None:
        name = c_text(_arrays.type_name(dtype))
        self._arguments = (name, *c_shape(shape), c_text(src), c_text(dst))
        self._options: dict[str, object] = {
            "origin_format": origin,
            "groups": None if groups == 1 else groups,
            "c0": c0,
            "h0": h0,
            "reshape_type": reshape_type,
            "input_size": input_size,
            "hidden_size": hidden_size,
            "cast": _arrays.optional_type_name(cast),
            "round": round,
            "saturate": saturate,
        }
        self._dense = _create(self._arguments, self._options)
        self._strided: dict[tuple[int, ...], tuple[Handle, int] | None] = {}
        described = json.loads(lib.npuref_plan_describe(self._dense[0].address))
        self._steps: str = described["steps"]
        self._src: dict[str, Any] = described["src"]
        self._dst: dict[str, Any] = described["dst"]
        # What `run` needs at every call.
        self._src_dtype = _arrays.numpy_type(self._src["dtype"])
        self._dst_dtype = _arrays.numpy_type(self._dst["dtype"])
        self._src_shape = tuple(self._src["storage_shape"])
        self._dst_shape = tuple(self._dst["storage_shape"])
        self._dst_bytes: int = self._dst["bytes"]
        self._result_bytes = math.prod(self._dst_shape) * self._dst_dtype.itemsize
        self._src_packed = self._src["dtype"] in NIBBLE_TYPES
        self._dst_packed = self._dst["dtype"] in NIBBLE_TYPES

    @property
    def storage_shape(self) -> tuple[int, ...]:
        """The shape of the result."""
        return self._dst_shape

    @property
    def nbytes(self) -> int:
        """The size of the result on a device."""
        return self._dst_bytes

    def __str__(self) -> str:
        return self._steps

    def run(
        self, array: ArrayLike, *, out: ArrayLike | None = None, threads: int | None = None
    ) -> Array:
        """Returns the stored array: a new one, or a view of `out`."""
        src = array if type(array) is np.ndarray else as_array(array)
        if src.dtype != self._src_dtype or self._src_packed:
            src = _arrays.as_type(src, self._src["dtype"])
        if src.shape != self._src_shape:
            src = _arrays.as_storage(src, self._src)
        plan = self._dense
        if self._src_packed:
            src = _arrays.pack_nibbles(src)
        elif not src.flags.c_contiguous:
            if strided := self._strided_plan(src):
                plan = strided
            else:
                src = np.ascontiguousarray(src)
        return self._run(plan, src, out, threads)

    def _run_on_bytes(self, src: Array, out: ArrayLike | None, threads: int | None) -> Array:
        """`src` is flat, and has the stored tensor as a device would."""
        if src.nbytes != self._dense[1]:
            raise ValueError(
                f"the array has {src.nbytes} bytes, but {self._src['dtype']} "
                f"{tuple(self._src['shape'])} in {self._src['format']} takes {self._dense[1]}"
            )
        return self._run(self._dense, src, out, threads)

    def _run(
        self, plan: tuple[Handle, int], src: Array, out: ArrayLike | None, threads: int | None
    ) -> Array:
        if out is None:
            result = new_array(self._dst_shape, self._dst_dtype, self._result_bytes)
        else:
            result = self._check(out)
        dst = np.empty(self._dst_bytes, np.uint8) if self._dst_packed else result
        status = _run(
            plan[0].address,
            address_of(src),
            plan[1],
            address_of(dst),
            self._dst_bytes,
            c_threads(threads),
        )
        if status:
            fail(status)
        return _arrays.unpack_nibbles(dst, result) if self._dst_packed else result

    def _strided_plan(self, src: Array) -> tuple[Handle, int] | None:
        """One that reads `src` where it lies, if its strides nest."""
        plans = self._strided
        if src.strides not in plans:
            if any(stride % src.itemsize for stride in src.strides):
                return None
            if len(plans) >= _MOST_CACHED:
                plans = self._strided = {}
            strides = [stride // src.itemsize for stride in src.strides]
            try:
                plans[src.strides] = _create(self._arguments, {**self._options, "strides": strides})
            except ValueError:
                plans[src.strides] = None
        return plans[src.strides]

    def _check(self, out: ArrayLike) -> Array:
        if not hasattr(out, "__dlpack__"):
            raise TypeError(f"out must be an array or a tensor, not {type(out).__name__}")
        array = as_array(out)
        if not (array.flags.c_contiguous and array.flags.writeable and array.dtype.isnative):
            raise ValueError("out must be contiguous, writable and little-endian")
        if self._dst_packed and array.dtype == np.uint8:
            array = array.view(self._dst_dtype)  # Whatever it holds now will be overwritten.
        elif array.dtype != self._dst_dtype:
            array = _arrays.as_type(array, self._dst["dtype"])
        return array if array.shape == self._dst_shape else _arrays.as_storage(array, self._dst)


_OPTIONS = "origin groups c0 h0 reshape_type input_size hidden_size cast round saturate"


@functools.lru_cache(_MOST_CACHED)
def _cached_plan(
    dtype: DTypeLike,
    shape: tuple[int, ...],
    stated: bool,
    src: str,
    dst: str,
    *options: Any,
) -> Plan:
    plan = Plan(dtype, shape, src, dst, **dict(zip(_OPTIONS.split(), options)))
    if not stated:
        _arrays.require_plain(plan._src)
    return plan


def convert(
    array: ArrayLike,
    src: str,
    dst: str,
    *,
    shape: Sequence[int] | None = None,
    out: ArrayLike | None = None,
    threads: int | None = None,
    groups: int = 1,
    origin: str | None = None,
    c0: int | None = None,
    h0: int | None = None,
    reshape_type: str | None = None,
    input_size: int | None = None,
    hidden_size: int | None = None,
    dtype: DTypeLike = None,
    cast: DTypeLike = None,
    round: str | None = NEAREST,
    saturate: bool = False,
    view: DTypeLike = None,
) -> Array:
    """Returns `array`, which is stored in format `src`, as stored in format `dst`.

    `shape` is logical, and needed if `src` is blocked. Its axes are in the order of `src` if
    that is plain, else of `dst`, else of `origin`. `dtype` says which type's bits an unsigned
    array holds. `cast` changes the type in the same pass, by `round` and `saturate`.
    `view` reads the array's bytes as that type, and its last axis grows or shrinks to fit; with
    `shape`, only the number of bytes matters.
    """
    source = array if type(array) is np.ndarray else as_array(array)
    own_shape = source.shape
    if view is not None:
        if dtype is not None:
            raise ValueError("dtype and view both say what the array holds: pass one")
        dtype = _arrays.type_name(view)
        if shape is None:
            own_shape = _arrays.viewed_shape(source, dtype)
    plan = _cached_plan(
        source.dtype if dtype is None else dtype,
        own_shape if shape is None else tuple(shape),
        shape is not None,
        src,
        dst,
        origin,
        groups,
        c0,
        h0,
        reshape_type,
        input_size,
        hidden_size,
        cast,
        None if round is NEAREST else round,
        saturate,
    )
    if view is not None:
        return plan._run_on_bytes(_arrays.as_bytes(source), out, threads)
    return plan.run(source, out=out, threads=threads)


def cast(
    array: ArrayLike,
    to: DTypeLike,
    *,
    round: str | None = NEAREST,
    saturate: bool = False,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    threads: int | None = None,
    view: DTypeLike = None,
) -> Array:
    """Rounds each element once: by rint, floor, ceil, round, trunc or odd.

    With `saturate`, overflow gives the largest finite value, and NaN gives 0. `dtype` and `view`
    are as for `convert`.
    """
    return convert(
        array,
        "ND",
        "ND",
        cast=to,
        round=round,
        saturate=saturate,
        dtype=dtype,
        out=out,
        threads=threads,
        view=view,
    )
