"""The operators of the library's catalog: any by its name, and two with their own signatures."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from npuref._arrays import DTypeLike, as_array, optional_type_name
from npuref._calls import run_operator
from npuref._jobs import Report, take_report
from npuref._library import NEAREST, c_options, c_text, c_threads, lib
from npuref._memory import Array
from npuref._tensor import Operand, Stored, c_named, wrap_input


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


def _take_inputs(op: str, given: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Takes the inputs out of `keywords`, which leaves the options."""
    names, _ = _ports(op)
    if len(given) > len(names):
        raise TypeError(f"{op} takes at most {len(names)} inputs: {', '.join(names)}")
    inputs = dict(zip(names, given))
    for name in names:
        if name in inputs and name in keywords:
            raise TypeError(f"input {name!r} is given twice")
        inputs.setdefault(name, keywords.pop(name, None))
    return inputs


@functools.lru_cache(256, typed=True)
def _options_text(names: str, *values: object) -> bytes:
    return c_options(_with_type_names(dict(zip(names.split(), values))))


def _c_options_of(names: str, *values: object) -> bytes:
    """The options as JSON. The text is kept, unless one of them is a list or an array."""
    try:
        return _options_text(names, *values)
    except TypeError:
        return _options_text.__wrapped__(names, *values)


def call(op: str, /, *inputs: Operand | None, threads: int | None = None, **keywords: Any) -> Any:
    """Runs any operator. Returns its output as an array, or several as a tuple.

    Inputs go in the operator's order or by name, and None leaves one out. The other keywords are
    its options, and `out_dtype` and `out_format`, each for the first output or as a list for all.
    """
    operands = _take_inputs(op, inputs, keywords)
    options = c_options(_with_type_names(keywords))
    _, room = _ports(op)
    return run_operator(op, operands.items(), options, threads, room)


def compare_call(
    op: str, inputs: Sequence[Operand], actual: Operand, threads: int | None = None, **keywords: Any
) -> Report:
    """Judges a device's first output by the inputs alone. The keywords are as for `call`."""
    operands = _take_inputs(op, inputs, keywords).items()
    tensors = {name: wrap_input(name, given) for name, given in operands if given is not None}
    output = wrap_input("actual", actual)
    options = c_options(_with_type_names(keywords))
    arguments = (*c_named(tensors), output.address, options, c_threads(threads))
    return take_report(lib.npuref_compare_computed, c_text(op), *arguments)


def in_place(operand: Operand) -> Operand:
    """States the transpose of a dense matrix as a format, which saves its copy."""
    if isinstance(operand, Stored):
        return operand
    array = operand if type(operand) is np.ndarray else as_array(operand)
    if array.flags.c_contiguous or array.ndim < 2:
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
    inputs = (
        ("a", in_place(a)),
        ("b", in_place(b)),
        ("bias", bias),
        ("scale", scale),
        ("offset", offset),
        ("token_scale", token_scale),
        ("a_scale", a_scale),
        ("b_scale", b_scale),
        ("b_offset", b_offset),
    )
    options = _c_options_of(
        "unit transpose_a transpose_b precision precision_round split_k group_size relu out_dtype "
        "round saturate out_format strategy devices reduce_scatter reduce_order reduce_dtype",
        *(unit, transpose_a, transpose_b, precision, precision_round, split_k, group_size, relu),
        *(out_dtype, round, saturate, out_format, strategy, devices, reduce_scatter),
        *(reduce_order, reduce_dtype),
    )
    result: Array = run_operator("MatMul", inputs, options, threads, 1)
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
