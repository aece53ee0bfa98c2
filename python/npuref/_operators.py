"""MatMul and Conv2D, each by a stated arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from npuref._arrays import DTypeLike, as_array, optional_type_name
from npuref._jobs import Report, take_report
from npuref._library import Handle, c_options, c_text, c_threads, lib
from npuref._memory import Array
from npuref._tensor import Operand, Stored, c_named, to_array, wrap


_MATMUL_TENSORS = ("bias", "scale", "offset", "token_scale", "a_scale", "b_scale", "b_offset")


def _wrap_all(inputs: Mapping[str, Operand | None]) -> dict[str, Handle]:
    tensors = {}
    for name, operand in inputs.items():
        try:
            if operand is not None:
                tensors[name] = wrap(operand)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return tensors


def _call(
    function: Callable[..., int],
    inputs: Mapping[str, Operand | None],
    threads: int | None,
    **options: object,
) -> Array:
    tensors = _wrap_all(inputs)
    arguments = (*c_named(tensors), c_options(options), c_threads(threads))
    return to_array(Handle(function, lib.npuref_tensor_destroy, *arguments))


def _compare(
    op: str,
    inputs: Mapping[str, Operand | None],
    actual: Operand,
    threads: int | None = None,
    **options: object,
) -> Report:
    tensors = _wrap_all({**inputs, "actual": actual})
    output = tensors.pop("actual")
    arguments = (*c_named(tensors), output.address, c_options(options), c_threads(threads))
    return take_report(lib.npuref_compare_computed, c_text(op), *arguments)


def _in_place(operand: Operand) -> Operand:
    """States the transpose of a dense matrix as a format, which saves its copy."""
    if isinstance(operand, Stored):
        return operand
    array = as_array(operand)
    if array.ndim < 2 or array.flags.c_contiguous:
        return array
    return Stored(array.swapaxes(-1, -2), "..., C, R", array.shape)


def matmul(
    a: Operand,
    b: Operand,
    *,
    bias: Operand | None = None,
    unit: str | None = None,
    threads: int | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    precision: str | None = None,
    precision_round: str | None = None,
    split_k: int = 1,
    scale: Operand | None = None,
    offset: Operand | None = None,
    token_scale: Operand | None = None,
    a_scale: Operand | None = None,
    b_scale: Operand | None = None,
    b_offset: Operand | None = None,
    group_size: int | None = None,
    relu: bool = False,
    out_dtype: DTypeLike = None,
    round: str = "rint",
    saturate: bool = False,
    out_format: str = "ND",
    strategy: str | Sequence[Sequence[int]] | None = None,
    devices: int | None = None,
    reduce_scatter: bool = False,
    reduce_order: str | None = None,
    reduce_dtype: DTypeLike = None,
) -> Array:
    """Returns bias + a @ b, summed as `unit` says, and as the ranks of `strategy` would.

    Each option is the flag of `npuref matmul` that has its name. The result is float32, or
    int32 for unscaled integers, unless `out_dtype` says otherwise.
    """
    inputs = {
        "a": _in_place(a),
        "b": _in_place(b),
        "bias": bias,
        "scale": scale,
        "offset": offset,
        "token_scale": token_scale,
        "a_scale": a_scale,
        "b_scale": b_scale,
        "b_offset": b_offset,
    }
    return _call(
        lib.npuref_matmul,
        inputs,
        threads,
        unit=unit,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        precision=precision,
        precision_round=precision_round,
        split_k=split_k,
        group_size=group_size,
        relu=relu,
        out_dtype=optional_type_name(out_dtype),
        round=round,
        saturate=saturate,
        out_format=out_format,
        strategy=strategy,
        devices=devices,
        reduce_scatter=reduce_scatter,
        reduce_order=reduce_order,
        reduce_dtype=optional_type_name(reduce_dtype),
    )


def conv2d(
    x: Operand,
    filter: Operand,
    *,
    bias: Operand | None = None,
    strides: Sequence[int] = (1, 1),
    dilations: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    groups: int = 1,
    unit: str | None = None,
    precision: str | None = None,
    out_dtype: DTypeLike = None,
    round: str = "rint",
    saturate: bool = False,
    out_format: str | None = None,
    threads: int | None = None,
) -> Array:
    """Returns the cross-correlation, in x's format unless `out_format` says otherwise.

    A bare array is NCHW. `pads` are top, bottom, left and right.
    """
    return _call(
        lib.npuref_conv2d,
        {"x": x, "filter": filter, "bias": bias},
        threads,
        strides=strides,
        dilations=dilations,
        pads=pads,
        groups=groups,
        unit=unit,
        precision=precision,
        out_dtype=optional_type_name(out_dtype),
        round=round,
        saturate=saturate,
        out_format=out_format,
    )


def compare_matmul(a: Operand, b: Operand, actual: Operand, **options: Any) -> Report:
    """Judges a device's a @ b. The options are those of `matmul`, and `rule`."""
    inputs = {name: options.pop(name, None) for name in _MATMUL_TENSORS}
    options["reduce_dtype"] = optional_type_name(options.get("reduce_dtype"))
    return _compare("MatMul", {"a": _in_place(a), "b": _in_place(b), **inputs}, actual, **options)


def compare_conv2d(x: Operand, filter: Operand, actual: Operand, **options: Any) -> Report:
    """Judges a device's convolution. The options are those of `conv2d`, and `rule`."""
    inputs = {"x": x, "filter": filter, "bias": options.pop("bias", None)}
    return _compare("Conv2D", inputs, actual, **options)
