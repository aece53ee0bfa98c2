"""Lets the library call a Python kernel on arrays or tensors, if need be in a forked process."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import importlib
import json
import os
import pickle
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np

from npuref import _arrays
from npuref._memory import Array, view
from npuref._tensor import dense_bytes

Json = dict[str, Any]
# As capi/c_api.h has them.
_FAILED, _HUNG, _STOP = 1, 2, 3
_ADDRESSES = ctypes.POINTER(c_void_p)
_CALLBACK = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, _ADDRESSES, _ADDRESSES, c_void_p, c_size_t)


class _KernelError(Exception):
    """A failure that is in words already."""

    def __init__(self, message: str, answer: int = _FAILED) -> None:
        super().__init__(message, answer)


class OtherTypes(BaseException):
    """The kernel's first outputs have other types than the case, which did not state any."""

    def __init__(self, names: list[str]) -> None:
        self.names = names


def _input_array(layout: Json, address: int | None) -> Array:
    """A copy, which the kernel may change."""
    stored = view(None, address, np.dtype(np.uint8), (layout["bytes"],)).copy()
    dtype, shape = _arrays.numpy_type(layout["dtype"]), layout["storage_shape"]
    if layout["dtype"] in _arrays.NIBBLE_TYPES:
        return _arrays.unpack_nibbles(stored, np.empty(shape, dtype))
    return stored.view(dtype).reshape(shape)


def _to_torch(array: Array) -> Any:
    torch = importlib.import_module("torch")
    if array.dtype.name == "int4":
        return torch.from_numpy(array.astype(np.int8))
    bits = array.view({1: np.uint8, 2: np.int16, 4: np.int32, 8: np.int64}[array.itemsize])
    return torch.from_numpy(bits).view(getattr(torch, array.dtype.name))


def _output_arrays(results: Any, count: int) -> list[Array]:
    results = list(results) if isinstance(results, (tuple, list)) else [results]
    if len(results) != count or any(result is None for result in results):
        given = sum(result is not None for result in results)
        raise _KernelError(f"it returned {given} outputs, not {count}")
    return [_arrays.as_array(r.detach().cpu() if hasattr(r, "detach") else r) for r in results]


def _error_text(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"it raised {type(error).__name__} at {frame.filename}:{frame.lineno}: {error}"


def _read_until(pipe: int, deadline: float) -> bytes | None:
    """The child's answer, which follows its length. None if that takes too long."""
    data = bytearray()
    while len(data) < 8 or len(data) < 8 + int.from_bytes(data[:8], "little"):
        if not select.select([pipe], [], [], max(deadline - time.monotonic(), 0))[0]:
            return None
        if not (more := os.read(pipe, 1 << 20)):
            return b""
        data += more
    return bytes(data[8:])


def _in_own_process(work: Callable[[], list[Array]], seconds: float) -> list[Array]:
    reading, writing = os.pipe()
    sys.stdout.flush()
    sys.stderr.flush()
    child = os.fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            faulthandler.disable()
            answer: object
            try:
                answer = work()
            except BaseException as error:
                answer = (
                    error if isinstance(error, _KernelError) else _KernelError(_error_text(error))
                )
            data = pickle.dumps(answer)
            sys.stdout.flush()
            with open(writing, "wb") as pipe:
                pipe.write(len(data).to_bytes(8, "little") + data)
        finally:
            os._exit(0)
    try:
        os.close(writing)
        with contextlib.suppress(OSError):
            os.setpgid(child, child)
        given = _read_until(reading, time.monotonic() + seconds)
    finally:
        os.close(reading)
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        status = os.waitpid(child, 0)[1]
    if given is None:
        raise _KernelError(f"it did not end within {seconds:g} s", _HUNG)
    if not given:
        code = os.waitstatus_to_exitcode(status)
        how = (
            f"was killed by signal {-code} ({signal.strsignal(-code)})"
            if code < 0
            else f"exited with status {code}"
        )
        raise _KernelError(f"it {how}")
    outcome = pickle.loads(given)
    if isinstance(outcome, _KernelError):
        raise outcome
    return list(outcome)


class KernelCaller:
    """`callback` is the kernel as the library calls it. `raised` is what ended the search."""

    def __init__(
        self, kernel: Callable[..., Any], *, torch: bool, timeout: float | None, learns_types: bool
    ) -> None:
        self._kernel = kernel
        self._torch = torch
        self._timeout = timeout
        self._learns_types = learns_types
        self.raised: BaseException | None = None
        self.callback = _CALLBACK(self._answer)

    def _call(self, call: Json, addresses: Sequence[int | None]) -> list[Array]:
        inputs = [_input_array(layout, addresses[i]) for i, layout in enumerate(call["inputs"])]
        if self._torch:
            inputs = [_to_torch(array) for array in inputs]

        def work() -> list[Array]:
            return _output_arrays(self._kernel(*inputs), len(call["outputs"]))

        return work() if self._timeout is None else _in_own_process(work, self._timeout)

    def _store(
        self, arrays: list[Array], layouts: list[Json], addresses: Sequence[int | None]
    ) -> None:
        if self._learns_types:
            self._learns_types = False
            if [array.dtype for array in arrays] != [
                _arrays.numpy_type(layout["dtype"]) for layout in layouts
            ]:
                raise OtherTypes([array.dtype.name for array in arrays])
        for i, (array, layout) in enumerate(zip(arrays, layouts)):
            try:
                # A plain output that has lost an axis would have the right bytes.
                if (
                    layout["storage_shape"] == layout["shape"]
                    and list(array.shape) != layout["shape"]
                ):
                    raise ValueError(f"its shape is {array.shape}, not {tuple(layout['shape'])}")
                data = dense_bytes(array, layout)
            except ValueError as error:
                raise _KernelError(f"it returned a wrong {layout['name']}: {error}") from None
            ctypes.memmove(addresses[i] or 0, data.ctypes.data, layout["bytes"])

    def _answer(
        self, _: object, text: bytes, inputs: Any, outputs: Any, message: int, room: int
    ) -> int:
        try:
            call = json.loads(text)
            self._store(self._call(call, inputs), call["outputs"], outputs)
        except BaseException as error:
            # Ctrl-C and a skipped test are no faults of the kernel.
            if not isinstance(error, (Exception, SystemExit)):
                self.raised = error
                return _STOP
            words, answer = (
                error.args if isinstance(error, _KernelError) else (_error_text(error), _FAILED)
            )
            encoded = words.encode(errors="replace")[: room - 1]
            ctypes.memmove(message, encoded, len(encoded))
            return int(answer)
        return 0
