"""Makes the case for `check_kernel` from an operator's name, types and formats."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, Union

from npuref._arrays import DTypeLike, type_name
from npuref._operators import operators

Json = dict[str, Any]
Formats = Union[str, Sequence[Union[str, None]], Mapping[str, str], None]
# The example's sizes differ, so that the library can tell which extent is which.
_M, _N, _BATCH = 24, 56, 3


def _entry_of(op: str) -> Json:
    entries = operators()
    for entry in entries:
        if op.lower() in (name.lower() for name in [entry["name"], *entry["aliases"]]):
            return entry
    raise ValueError(f"operator {op!r} is not one of {', '.join(e['name'] for e in entries)}")


def _matmul_shapes(batched: bool, options: Json, types: Mapping[str, str]) -> Json:
    usual_group = 32 if types.get("a_scale") == "float8_e8m0" else 128
    group = options.get("group_size") or (usual_group if "a_scale" in types else None)
    k = 5 * group if group else 40
    groups = k // (group or k)
    batch = [_BATCH] if batched else []

    def of_a(columns: int) -> list[int]:
        return batch + ([columns, _M] if options.get("transpose_a") else [_M, columns])

    def of_b(rows: int) -> list[int]:
        return batch + ([_N, rows] if options.get("transpose_b") else [rows, _N])

    return {
        **{"a": of_a(k), "a_scale": of_a(groups), "token_scale": [_M], "grad": [*batch, _M, _N]},
        **{"b": of_b(k), "b_scale": of_b(groups), "b_offset": of_b(groups)},
        **{name: [_N] for name in ("bias", "scale", "offset")},
    }


def _conv_shapes(options: Json) -> Json:
    groups = options.get("groups", 1)
    side = 20 + 2 * max(options.get("dilations", [1]))
    return {
        "x": [2, 6 * groups, side, side + 1],
        "filter": [10 * groups, 6, 3, 3],
        "bias": [10 * groups],
    }


def _default_type(port: str, operand: str) -> str:
    """Of a further input that is only switched on."""
    if port in ("b_scale", "b_offset") and operand in ("float16", "bfloat16"):
        return operand
    return "int32" if port == "bias" and operand.startswith("int") else "float32"


def _input_types(entry: Json, dtype: DTypeLike, options: Json) -> dict[str, str]:
    """By port, in the operator's order. It takes the further inputs out of `options`."""
    example = {
        tensor["name"]: tensor for tensor in json.loads(entry["example"])["inputs"] if tensor
    }
    required = [port["name"] for port in entry["inputs"] if not port["optional"]]
    types = {name: example[name]["dtype"] for name in required}
    if isinstance(dtype, (list, tuple)):
        if len(dtype) != len(required):
            raise ValueError(f"dtype needs one type for each of {', '.join(required)}")
        types = dict(zip(required, map(type_name, dtype)))
    elif dtype is not None:
        first = types[required[0]]
        types = {name: type_name(dtype) if own == first else own for name, own in types.items()}
    for name in (port["name"] for port in entry["inputs"] if port["optional"]):
        given = options.pop(name, None)
        if given is True:
            types[name] = _default_type(name, types[required[0]])
        elif given is not None and given is not False:
            types[name] = type_name(given)
    return {port["name"]: types[port["name"]] for port in entry["inputs"] if port["name"] in types}


def _set_formats(case: Json, formats: Formats) -> None:
    tensors = {tensor["name"]: tensor for tensor in case["inputs"] + case["outputs"]}
    if isinstance(formats, str):
        formats = {tensor["name"]: formats for tensor in case["inputs"][:2] + case["outputs"][:1]}
    elif not isinstance(formats, Mapping):
        if len(formats or ()) > len(tensors):
            raise ValueError(f"formats has more entries than the tensors {', '.join(tensors)}")
        formats = {name: form for name, form in zip(tensors, formats or ()) if form is not None}
    for name, form in formats.items():
        if name not in tensors:
            raise ValueError(f"formats: {name!r} is not one of {', '.join(tensors)}")
        tensors[name]["format"] = form


def make_case(op: str, dtype: DTypeLike, formats: Formats, options: Json) -> Json:
    """A MatMul or a Conv2D has only the options given. Another operator starts from its example."""
    entry = _entry_of(op)
    options = {key: value for key, value in options.items() if value is not None}
    types = _input_types(entry, dtype, options)
    case: Json = json.loads(entry["example"])
    known = {tensor["name"]: tensor for tensor in case["inputs"] if tensor}
    if entry["name"] == "MatMul":
        shapes = _matmul_shapes(op.lower().startswith("batch"), options, types)
        known = {name: {"shape": shape} for name, shape in shapes.items()}
        case = {
            "outputs": [{"name": name} for name in ("y", "da", "db")[: 3 if "grad" in types else 1]]
        }
    elif entry["name"] == "Conv2D":
        known = {name: {"shape": shape} for name, shape in _conv_shapes(options).items()}
        case = {"outputs": [{"name": "y"}]}
        for tensor in known["x"], known["filter"], case["outputs"][0]:
            tensor.update(format="NCHW", origin_format="NCHW")
    else:
        case["outputs"] = [{"name": tensor["name"]} for tensor in case["outputs"]]
    if missing := [name for name in types if name not in known]:
        raise ValueError(f"the shape of {missing[0]} is not known: give a whole case")
    inputs = [{**known[name], "name": name, "dtype": own} for name, own in types.items()]
    for tensor, port in zip(inputs, entry["inputs"]):
        if tensor["name"] != port["name"] or (port["optional"] and port["name"] != "bias"):
            tensor["role"] = tensor["name"]
    for tensor in inputs:
        if (
            "scale" in tensor["name"]
            and not {"values", "range"} & set(tensor)
            and "float" in tensor["dtype"]
        ):
            tensor["range"] = [0.25, 1]
    case = {"op": op, **case, **options, "inputs": inputs}
    _set_formats(case, formats)
    return case
