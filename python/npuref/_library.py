"""The C ABI of capi/c_api.h. ctypes releases the GIL around each call."""

from __future__ import annotations

import ctypes
import json
import operator
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NoReturn

# The type of each function's result, and then of its arguments.
_SIGNATURES = {
    "version": "s",
    "last_error": "s",
    "last_error_is_memory": "i",
    "last_warnings": "s",
    "set_stop_check": "-p",
    "plan_create": "ispnsssp",
    "plan_src_bytes": "np",
    "plan_dst_bytes": "np",
    "plan_run": "ippnpni",
    "plan_describe": "sp",
    "plan_destroy": "-p",
    "tensor_wrap": "ispnsspnp",
    "tensor_read": "issp",
    "tensor_write": "ispn",
    "tensor_data": "pp",
    "tensor_bytes": "np",
    "tensor_describe": "sp",
    "tensor_destroy": "-p",
    "operators": "s",
    "run": "ispnsipn",
    "call_create": "ispnsp",
    "call_run": "ippipn",
    "call_destroy": "-p",
    "compare": "ippnsip",
    "compare_masked": "ipppnsip",
    "compare_output": "isspnsip",
    "compare_computed": "ispnpsip",
    "command": "ipnp",
    "check_kernel": "isppsip",
    "report_passed": "ip",
    "report_text": "sp",
    "report_json": "sp",
    "report_warnings": "sp",
    "report_destroy": "-p",
}
_TYPES = {"-": None, "i": c_int, "n": c_size_t, "p": c_void_p, "s": c_char_p}


# A case's files are part of its input, so trouble with one is a ValueError too.
class _MissingFileError(FileNotFoundError, ValueError):
    pass


class _FileError(OSError, ValueError):
    pass


class _OutOfMemoryError(MemoryError, ValueError):
    pass


_ERRORS = {1: ValueError, 2: _MissingFileError, 3: ValueError, 4: _FileError, 5: _FileError}


def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(Path(__file__).parent / "lib/libnpuref.so.1"))
    except OSError as error:
        raise ImportError(f"npuref must be installed from its wheel: {error}") from error
    for name, signature in _SIGNATURES.items():
        function = getattr(library, "npuref_" + name)
        function.restype, *function.argtypes = (_TYPES[letter] for letter in signature)
    return library


lib = _load()
VERSION: str = lib.npuref_version().decode()


class _Signals:
    """Lets Python's signal handlers run during a long call, which stops if one of them raises.

    Handlers run on the main thread, whenever it runs Python code. The library therefore calls back
    now and then. The callback is a generator, since that resumes inside its `try`: a function could
    be interrupted before its first statement.
    """

    def __init__(self) -> None:
        self.is_watched = False
        self.raised: list[BaseException] = []
        answers = self._answers()
        next(answers)
        self._callback = ctypes.CFUNCTYPE(c_int)(answers.__next__)

    def _answers(self) -> Iterator[int]:
        while True:
            try:
                while True:
                    yield len(self.raised)
            except GeneratorExit:
                return
            except BaseException as error:
                self.raised.append(error)

    def watch(self) -> None:
        """Takes effect on the main thread, which need not be the one that imported the package."""
        if threading.current_thread() is threading.main_thread():
            lib.npuref_set_stop_check(self._callback)
            self.is_watched = True


_signals = _Signals()
_signals.watch()
_STOPPED = 7


def fail(status: int) -> NoReturn:
    """Raises the error of a call that this thread just made."""
    if status == _STOPPED and _signals.raised:
        error = _signals.raised.pop()
        _signals.raised.clear()
        raise error
    message = lib.npuref_last_error().decode(errors="replace")
    if lib.npuref_last_error_is_memory():
        raise _OutOfMemoryError(message)
    raise _ERRORS.get(status, RuntimeError)(message)


class Handle:
    """Owns what `create` gives through its last argument."""

    address: int | None = None
    # The object whose memory it borrows.
    borrowed: Any = None

    def __init__(
        self, create: Callable[..., int], destroy: Callable[..., None], *arguments: object
    ) -> None:
        if not _signals.is_watched:
            _signals.watch()
        out = c_void_p()
        if status := create(*arguments, ctypes.byref(out)):
            fail(status)
        self._destroy = destroy
        self.address = out.value

    def __del__(self) -> None:
        if self.address is not None:
            self._destroy(self.address)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an object of npuref's library cannot be copied or pickled")


def c_text(text: str | int | os.PathLike[str]) -> bytes:
    encoded = str(text).encode() if isinstance(text, int) else os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a null character")
    return encoded


def c_shape(shape: Sequence[int]) -> tuple[object, int]:
    extents = [operator.index(extent) for extent in shape]
    if any(abs(extent) >= 2**63 for extent in extents):
        raise ValueError(f"shape {extents} is too large")
    return (ctypes.c_int64 * len(extents))(*extents), len(extents)


def c_threads(threads: int | None) -> int:
    if threads is None:
        return 0
    if threads < 1:
        raise ValueError(f"threads is {threads}; it must be at least 1")
    return min(operator.index(threads), 2**16)


def _plain(value: Any) -> object:
    if not hasattr(value, "tolist"):
        raise TypeError(f"{value!r} is no value for an option")
    return value.tolist()


class _Default(str):
    """A default that can be told from the same text, given by a caller."""

    __slots__ = ()


# The rounding where none is named: rint, but to hifloat8 with ties away from zero.
NEAREST = _Default("rint")


def c_options(options: Mapping[str, object]) -> bytes:
    """As JSON, without those that are None or left to the library."""
    given = {
        key: value for key, value in options.items() if value is not None and value is not NEAREST
    }
    return json.dumps(given, default=_plain).encode()
