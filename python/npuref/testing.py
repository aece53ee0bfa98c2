"""Assertions for pytest and unittest.

A failure is an AssertionError with the diagnosis. A pass that could not have seen a likely fault
gives a warning, and one that says nothing at all is a ValueError.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from npuref._arrays import DTypeLike, type_name
from npuref._jobs import FilePath, Report, compare, take_report
from npuref._kernel_call import KernelCaller, OtherTypes
from npuref._kernel_case import Formats, make_case
from npuref._library import c_options, c_threads, lib
from npuref._operators import compare_call, in_place
from npuref._tensor import Operand

__all__ = ["KernelFailure", "assert_conv2d", "assert_matches", "assert_matmul", "check_kernel"]


class KernelFailure(AssertionError):
    """`json` has the `cause`, and the smallest failing `shape` with its `case`."""

    def __init__(self, text: str, found: dict[str, Any] | None = None) -> None:
        super().__init__(text)
        self.json = found or {}


def check_kernel(
    kernel: Callable[..., Any],
    op: str = "MatMul",
    *,
    dtype: DTypeLike = None,
    out_dtype: DTypeLike = None,
    formats: Formats = None,
    case: Mapping[str, Any] | FilePath | None = None,
    tensors: str = "numpy",
    sizes: Mapping[str, Iterable[int] | int] | None = None,
    runs: int = 200,
    seed: int = 0,
    timeout: float | None = None,
    save: FilePath | None = None,
    threads: int | None = None,
    **options: Any,
) -> Report:
    """Runs a kernel at many shapes. Raises KernelFailure with the smallest that fails, and why.

    The kernel takes the operator's inputs in order, and returns its outputs. The other keywords
    are the operator's options, or add an input by its type, as `bias="float32"` does. A whole
    `case` takes the place of all those. `sizes` lists what the kernel takes, as
    `{"k": range(16, 4097, 16)}`. With a `timeout` in seconds, each call runs in a forked process,
    so that a crash or a hang is a failure too. `save` names a folder for the failing case.
    """
    __tracebackhide__ = True
    if not callable(kernel):
        raise TypeError(f"the kernel is {kernel!r}, which cannot be called")
    if tensors not in ("numpy", "torch"):
        raise ValueError(f"tensors is {tensors!r}; it must be 'numpy' or 'torch'")
    if tensors == "torch":
        importlib.import_module("torch")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout is {timeout}; it must be above 0")
    if case is not None and (
        options or any(given is not None for given in (dtype, out_dtype, formats))
    ):
        raise TypeError("a case has its own types, formats and options")
    settings = {
        "sizes": {
            axis: list(each) if isinstance(each, Iterable) else [each]
            for axis, each in (sizes or {}).items()
        },
        "runs": runs,
        "seed": seed,
        "save": None if save is None else os.fspath(save),
        "case_path": os.fspath(case) if isinstance(case, (str, os.PathLike)) else None,
    }

    def search(text: bytes, learns_types: bool) -> Report:
        caller = KernelCaller(
            kernel, torch=tensors == "torch", timeout=timeout, learns_types=learns_types
        )
        try:
            return take_report(
                lib.npuref_check_kernel,
                text,
                caller.callback,
                None,
                c_options(settings),
                c_threads(threads),
            )
        except Exception:
            if caller.raised is None:
                raise
        raise caller.raised

    def with_types(spec: dict[str, Any], types: DTypeLike) -> bytes:
        for output, name in zip(
            spec["outputs"], types if isinstance(types, (list, tuple)) else [types]
        ):
            if name is not None:
                output["dtype"] = type_name(name)
        return c_options(spec)

    if case is not None:
        report = search(
            c_options(case) if isinstance(case, Mapping) else Path(case).read_bytes(), False
        )
    else:
        spec = make_case(op, dtype, formats, options)
        try:
            report = search(with_types(spec, out_dtype), out_dtype is None)
        except OtherTypes as returned:
            report = search(with_types(spec, returned.names), False)
    if not report.passed:
        raise KernelFailure(f"the kernel is wrong\n{report.text}", report.json)
    return report


def assert_matmul(a: Operand, b: Operand, actual: Operand, **options: Any) -> Report:
    """Raises AssertionError unless a correct device could give `actual` for a @ b.

    It needs no golden and no tolerance. The three are arrays or CPU tensors, each in the type
    that the device has it in. The options are those of `npuref.matmul`, such as `bias`, `scale`
    or `transpose_b`, and `rule`. The report that is returned says what the test could have seen.
    """
    __tracebackhide__ = True
    report = compare_call("MatMul", [in_place(a), in_place(b)], actual, **options)
    if not report.passed:
        raise AssertionError(f"the output is not the product of its operands\n{report.text}")
    return report


def assert_conv2d(x: Operand, filter: Operand, actual: Operand, **options: Any) -> Report:
    """As `assert_matmul`, with the options of `npuref.conv2d`."""
    __tracebackhide__ = True
    report = compare_call("Conv2D", [x, filter], actual, **options)
    if not report.passed:
        raise AssertionError(f"the output is not the convolution of its operands\n{report.text}")
    return report


def assert_matches(actual: Operand | FilePath, golden: Operand | FilePath, **options: Any) -> None:
    """Raises AssertionError, with the diagnosis, unless `npuref.compare` passes."""
    __tracebackhide__ = True
    report = compare(golden, actual, **options)
    if not report.passed:
        raise AssertionError(f"the output does not match its golden\n{report.text}")
