"""Assertions for pytest and unittest.

A failure is an AssertionError with the diagnosis. A pass that could not have seen a likely fault
gives a warning, and one that says nothing at all is a ValueError.
"""

from __future__ import annotations

from typing import Any

from npuref._jobs import FilePath, Report, compare
from npuref._operators import compare_call, in_place
from npuref._tensor import Operand

__all__ = ["assert_conv2d", "assert_matches", "assert_matmul"]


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
