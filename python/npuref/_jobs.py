"""Golden data, comparison, and the other jobs of the command line."""

from __future__ import annotations

import ctypes
import dataclasses
import inspect
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

import numpy as np

from npuref._arrays import ArrayLike, as_array, type_name
from npuref._library import Handle, c_options, c_text, c_threads, lib
from npuref._tensor import Operand, describe, device_bytes, wrap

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


def warn(messages: Sequence[str]) -> None:
    """Each warning points to the line that called this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(message, stacklevel=level)


def take_report(function: Callable[..., int], *arguments: object) -> Report:
    """Calls a function of the library that gives a report, and passes its warnings on."""
    report = Handle(function, lib.npuref_report_destroy, *arguments)
    warn(lib.npuref_report_warnings(report.address).decode(errors="replace").splitlines())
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
    return take_report(lib.npuref_command, texts, len(line))


def _case_value(value: Any) -> object:
    """A value that JSON lacks, as a case file would have it."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (type, np.dtype)) or type(value).__name__ == "dtype":
        return type_name(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{value!r} is no value for a case")


def _case_text(case: Mapping[str, Any]) -> str:
    # JSON has no NaN or infinity, so a case has them as texts.
    text = json.dumps(case, default=_case_value)
    return json.dumps(json.loads(text, parse_constant=str.lower))


def golden(case: FilePath | Mapping[str, Any], folder: FilePath, **flags: object) -> Report:
    """Writes the golden data of a case file. The flags are those of `npuref golden`.

    `case` may be what such a file would hold. Its files are then relative to the working folder.
    """
    if not isinstance(case, Mapping):
        return run("golden", path_word(case), path_word(folder), **flags)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "<dict>")
        path.write_text(_case_text(case))
        return golden(path, folder, **{"base": ".", **flags})


def plan_matmul(a_shape: Sequence[int], b_shape: Sequence[int], **flags: object) -> dict[str, Any]:
    """What `npuref plan matmul --json` gives: a strategy's plan, or all with their costs."""
    return run("plan", "matmul", a_shape=a_shape, b_shape=b_shape, **flags).json


def _compare_files(
    golden: FilePath, actual: FilePath, mask: ArrayLike | FilePath | None, **flags: object
) -> Report:
    if mask is None or isinstance(mask, (str, os.PathLike)):
        report = run("compare", path_word(golden), path_word(actual), mask=mask, **flags)
        warn(report.json["warnings"])
        return report
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "mask.npy")
        np.save(path, as_array(mask))
        return _compare_files(golden, actual, path, **flags)


def _mask_tensor(mask: ArrayLike | FilePath) -> Handle:
    if isinstance(mask, (str, os.PathLike)):
        return Handle(
            lib.npuref_tensor_read, lib.npuref_tensor_destroy, c_text(mask), b'{"copy": true}'
        )
    return wrap(mask)


def compare(
    golden: Operand | FilePath,
    actual: Operand | FilePath,
    *,
    output: str | None = None,
    threads: int | None = None,
    mask: ArrayLike | FilePath | None = None,
    **options: object,
) -> Report:
    """Judges a device's output as `npuref compare` does, by options such as `rule="ulp:2"`.

    `actual` is a path if `golden` is one. Or it is the stored array or its bytes, and `golden`
    is an array, or a golden folder with the output that is named, such as "rank_3/y".

    `mask` is booleans, broadcast to the logical shape. Where it is false, nothing is judged.
    """
    if isinstance(actual, (str, os.PathLike)):
        if not isinstance(golden, (str, os.PathLike)):
            raise TypeError("a path needs a path as its golden; npuref.load reads one as an array")
        return _compare_files(golden, actual, mask, output=output, threads=threads, **options)
    if isinstance(golden, (str, os.PathLike)):
        if mask is not None:
            raise ValueError("a mask is for one tensor against another, not for a golden folder")
        data = device_bytes(actual)
        job: tuple[Any, ...] = (lib.npuref_compare_output, c_text(golden), c_text(output or ""))
    elif output is None:
        tensor = wrap(golden)
        data = device_bytes(actual, describe(tensor))
        job = (lib.npuref_compare, tensor.address)
        if mask is not None:
            judged = _mask_tensor(mask)
            job = (lib.npuref_compare_masked, tensor.address, judged.address)
    else:
        raise TypeError("only a golden folder has outputs to choose from")
    return take_report(*job, data.ctypes.data, data.nbytes, c_options(options), c_threads(threads))
