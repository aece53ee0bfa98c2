"""Golden data, comparison, and the other jobs of the command line."""

from __future__ import annotations

import ctypes
import dataclasses
import json
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Union

import numpy as np

from npuref._arrays import as_array
from npuref._library import Handle, c_options, c_text, c_threads, lib
from npuref._tensor import Operand, Stored, dense_bytes, describe, wrap

FilePath = Union[str, "os.PathLike[str]"]


@dataclasses.dataclass(frozen=True)
class Report:
    """What a job found, as the command line prints it without and with --json.

    It is false if a comparison failed.
    """

    passed: bool
    text: str
    json: dict[str, Any]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text


def _report(function: Callable[..., int], *arguments: object) -> Report:
    report = Handle(function, lib.npuref_report_destroy, *arguments)
    for line in lib.npuref_report_warnings(report.address).decode(errors="replace").splitlines():
        warnings.warn(line, stacklevel=3)
    return Report(
        bool(lib.npuref_report_passed(report.address)),
        lib.npuref_report_text(report.address).decode(errors="replace"),
        json.loads(lib.npuref_report_json(report.address)),
    )


def path_word(path: FilePath) -> str:
    """A path that cannot be taken for a flag."""
    text = os.fspath(path)
    return "./" + text if text.startswith("-") else text


def _flag_value(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, (list, tuple, np.ndarray)):
        return "[" + ",".join(map(_flag_value, value)) + "]"
    return np.dtype(value).name if isinstance(value, type) else str(value)


def run(*words: FilePath, **flags: object) -> Report:
    """Runs a command of the command line in this process, and returns what it would print.

    `a_shape=(2, 3)` is `--a-shape=[2,3]`. True gives a switch, and None or False nothing.
    A flag that is given several times goes among the words.
    """
    line = list(words)
    for key, value in flags.items():
        if value is not None and value is not False:
            flag = "--" + key.replace("_", "-")
            line.append(flag if value is True else f"{flag}={_flag_value(value)}")
    texts = (ctypes.c_char_p * len(line))(*map(c_text, line))
    return _report(lib.npuref_command, texts, len(line))


def golden(case: FilePath, folder: FilePath, **flags: object) -> Report:
    """Writes the golden data of a case file. The flags are those of `npuref golden`."""
    return run("golden", path_word(case), path_word(folder), **flags)


def plan_matmul(a_shape: Sequence[int], b_shape: Sequence[int], **flags: object) -> dict[str, Any]:
    """What `npuref plan matmul --json` gives: a strategy's plan, or all with their costs."""
    return run("plan", "matmul", a_shape=a_shape, b_shape=b_shape, **flags).json


def compare(
    golden: Operand | FilePath,
    actual: Operand | FilePath,
    *,
    threads: int | None = None,
    **options: object,
) -> Report:
    """Compares a device's output with its golden, as `npuref compare` does.

    Both are paths, of files or folders, or both are arrays. `actual` is then stored as
    `golden` is, and may also be its bytes.
    """
    if isinstance(golden, (str, os.PathLike)) and isinstance(actual, (str, os.PathLike)):
        return run("compare", path_word(golden), path_word(actual), threads=threads, **options)
    if isinstance(golden, (str, os.PathLike)) or isinstance(actual, (str, os.PathLike)):
        raise TypeError("give two paths or two arrays; npuref.load reads a file as an array")
    tensor = wrap(golden)
    if isinstance(actual, (bytes, bytearray, memoryview)):
        data = np.frombuffer(actual, np.uint8)
    else:
        array = actual._array if isinstance(actual, Stored) else as_array(actual)
        data = dense_bytes(array, describe(tensor))
    arguments = (data.ctypes.data, data.nbytes, c_options(options), c_threads(threads))
    return _report(lib.npuref_compare, tensor.address, *arguments)
