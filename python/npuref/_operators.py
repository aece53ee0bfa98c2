"""The operators of the library's catalog: any by its name, and two with their own signatures."""

from __future__ import annotations

import ctypes
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from npuref._arrays import DTypeLike, as_array, optional_type_name
from npuref._jobs import Report, take_report, warn
from npuref._library import NEAREST, Handle, c_options, c_text, c_threads, fail, lib
from npuref._memory import Array
from npuref._tensor import Operand, Stored, c_named, to_array, wrap


def operators() -> list[dict[str, Any]]:
    """Describes each operator: its name, aliases, inputs, outputs, options and an example case."""
    return list(json.loads(lib.npuref_operators()))


@functools.lru_cache(64)
def _ports(op: str) -> tuple[list[str], int]:
    """The names of an operator's inputs, and the most outputs that it gives."""
    entries = operators()
    # A name wins over another operator's alias.
    for entry in sorted(entries, key=lambda entry: entry["name"].lower() != op.lower()):
        if op.lower() in (name.lower() for name in [entry["name"], *entry["aliases"]]):
            return [port["name"] for port in entry["inputs"]], len(entry["outputs"])
    names = ", ".join(entry["name"] for entry in entries)
    raise ValueError(f"operator {op!r} is not one of {names}")


def _with_type_names(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options that are types may be numpy's or PyTorch's, or GraphEngine's numbers."""

    def name(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [name(item) for item in value]
        return value if isinstance(value, int) else optional_type_name(value)

    return {key: name(value) if key.endswith("type") else value for key, value in options.items()}


def _take_inputs(op: str, given: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Handle]:
    """Takes the inputs out of `keywords`, which leaves the options."""
    names, _ = _ports(op)
    if len(given) > len(names):
        raise TypeError(f"{op} takes at most {len(names)} inputs: {', '.join(names)}")
    inputs = dict(zip(names, given))
    for name in names:
        if name in inputs and name in keywords:
            raise TypeError(f"input {name!r} is given twice")
        inputs.setdefault(name, keywords.pop(name, None))
    return _wrap_all(inputs)


def _wrap_all(inputs: Mapping[str, Operand | None]) -> dict[str, Handle]:
    tensors = {}
    for name, operand in inputs.items():
        try:
            if operand is not None:
                tensors[name] = wrap(operand)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return tensors


def call(op: str, /, *inputs: Operand | None, threads: int | None = None, **keywords: Any) -> Any:
    """Runs any operator. Returns its output as an array, or several as a tuple.

    Inputs go in the operator's order or by name, and None leaves one out. The other keywords are
    its options, and `out_dtype` and `out_format`, each for the first output or as a list for all.
    """
    tensors = _take_inputs(op, inputs, keywords)
    _, room = _ports(op)
    results = (ctypes.c_void_p * room)()
    options = c_options(_with_type_names(keywords))
    if status := lib.npuref_run(
        c_text(op), *c_named(tensors), options, c_threads(threads), results, room
    ):
        fail(status)
    handles = [Handle.adopt(address, lib.npuref_tensor_destroy) for address in results if address]
    if warnings := lib.npuref_last_warnings():
        warn(warnings.decode(errors="replace").splitlines())
    arrays = tuple(to_array(handle) for handle in handles)
    return arrays[0] if len(arrays) == 1 else arrays


def compare_call(
    op: str, inputs: Sequence[Operand], actual: Operand, threads: int | None = None, **keywords: Any
) -> Report:
    """Judges a device's first output by the inputs alone. The keywords are as for `call`."""
    tensors = _take_inputs(op, inputs, keywords)
    output = _wrap_all({"actual": actual})["actual"]
    options = c_options(_with_type_names(keywords))
    arguments = (*c_named(tensors), output.address, options, c_threads(threads))
    return take_report(lib.npuref_compare_computed, c_text(op), *arguments)


def in_place(operand: Operand) -> Operand:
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
    round: str | None = NEAREST,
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
    result: Array = call(
        "MatMul",
        in_place(a),
        in_place(b),
        bias=bias,
        scale=scale,
        offset=offset,
        token_scale=token_scale,
        a_scale=a_scale,
        b_scale=b_scale,
        b_offset=b_offset,
        threads=threads,
        unit=unit,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        precision=precision,
        precision_round=precision_round,
        split_k=split_k,
        group_size=group_size,
        relu=relu,
        out_dtype=out_dtype,
        round=round,
        saturate=saturate,
        out_format=out_format,
        strategy=strategy,
        devices=devices,
        reduce_scatter=reduce_scatter,
        reduce_order=reduce_order,
        reduce_dtype=reduce_dtype,
    )
    return result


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
    round: str | None = NEAREST,
    saturate: bool = False,
    out_format: str | None = None,
    threads: int | None = None,
) -> Array:
    """Returns the cross-correlation, in x's format unless `out_format` says otherwise.

    A bare array is NCHW. `pads` are top, bottom, left and right.
    """
    result: Array = call(
        "Conv2D",
        x,
        filter,
        bias,
        threads=threads,
        strides=strides,
        dilations=dilations,
        pads=pads,
        groups=groups,
        unit=unit,
        precision=precision,
        out_dtype=out_dtype,
        round=round,
        saturate=saturate,
        out_format=out_format,
    )
    return result
