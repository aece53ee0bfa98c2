"""The C ABI of capi/c_api.h. ctypes releases the GIL around each call."""

from __future__ import annotations

import ctypes
import json
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NoReturn

# The type of each function's result, and then of its arguments.
_SIGNATURES = {
    "version": "s",
    "last_error": "s",
    "last_error_is_memory": "i",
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
    "compare": "ippnsip",
    "compare_output": "isspnsip",
    "compare_computed": "ispnpsip",
    "command": "ipnp",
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


def fail(status: int) -> NoReturn:
    """Raises the error of a call that this thread just made."""
    message = lib.npuref_last_error().decode(errors="replace")
    if lib.npuref_last_error_is_memory():
        raise _OutOfMemoryError(message)
    raise _ERRORS.get(status, RuntimeError)(message)


class Handle:
    """Owns what `create` gives through its last argument."""

    address: int | None = None
    # The object whose memory it borrows.
    borrowed: object = None

    def __init__(
        self, create: Callable[..., int], destroy: Callable[..., None], *arguments: object
    ) -> None:
        out = c_void_p()
        if status := create(*arguments, ctypes.byref(out)):
            fail(status)
        self._destroy = destroy
        self.address = out.value

    @classmethod
    def adopt(cls, address: int, destroy: Callable[..., None]) -> Handle:
        """Owns what a call has made already."""
        handle = cls.__new__(cls)
        handle._destroy = destroy
        handle.address = address
        return handle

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


def c_options(options: Mapping[str, object]) -> bytes:
    """As JSON, without those that are None."""
    given = {key: value for key, value in options.items() if value is not None}
    return json.dumps(given, default=_plain).encode()
