"""Assertions for pytest and unittest."""

from __future__ import annotations

from typing import Any

from npuref._jobs import FilePath, compare
from npuref._tensor import Operand

__all__ = ["assert_matches"]


def assert_matches(actual: Operand | FilePath, golden: Operand | FilePath, **options: Any) -> None:
    """Raises AssertionError, with the diagnosis, unless `npuref.compare` passes."""
    __tracebackhide__ = True
    report = compare(golden, actual, **options)
    if not report.passed:
        raise AssertionError(f"the output does not match its golden\n{report.text}")
