"""Tensor files of every kind that the command line reads and writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

from npuref._arrays import DTypeLike, optional_type_name
from npuref._jobs import FilePath, path_word, run
from npuref._library import Handle, c_options, c_text, fail, lib
from npuref._memory import Array
from npuref._tensor import Operand, Stored, c_named, to_array, to_stored, wrap


def read_tensor(
    path: FilePath, dtype: DTypeLike, shape: Sequence[int] | None, mmap: bool, view: DTypeLike
) -> Handle:
    types = {"dtype": optional_type_name(dtype), "view": optional_type_name(view)}
    options = c_options({**types, "shape": shape, "copy": not mmap})
    return Handle(lib.npuref_tensor_read, lib.npuref_tensor_destroy, c_text(path), options)


@overload
def load(
    path: FilePath,
    *,
    dtype: DTypeLike = ...,
    shape: Sequence[int] | None = ...,
    mmap: bool = ...,
    view: DTypeLike = ...,
    stored: Literal[False] = ...,
) -> Array: ...


@overload
def load(
    path: FilePath,
    *,
    dtype: DTypeLike = ...,
    shape: Sequence[int] | None = ...,
    mmap: bool = ...,
    view: DTypeLike = ...,
    stored: Literal[True],
) -> Stored: ...


def load(
    path: FilePath,
    *,
    dtype: DTypeLike = None,
    shape: Sequence[int] | None = None,
    mmap: bool = False,
    view: DTypeLike = None,
    stored: bool = False,
) -> Array | Stored:
    """Reads "FILE" or "FILE:NAME" as a read-only array, as it is stored.

    A .bin file needs `dtype` and `shape`. With `mmap`, the file is mapped and not copied. It must
    then stay as it is while the array lives: if it shrinks, reading the array kills the process.
    `view` reads the bytes as that type, as in `convert`. With `stored`, the result is a `Stored`,
    which has the file's format and its options too.
    """
    tensor = read_tensor(path, dtype, shape, mmap, view)
    return to_stored(tensor, read_only=True) if stored else to_array(tensor, read_only=True)


def save(path: FilePath, arrays: Operand | Mapping[str, Operand]) -> None:
    """Writes a file of the kind that its extension names, whole or not at all."""
    named = arrays if isinstance(arrays, Mapping) else {"tensor": arrays}
    tensors = {name: wrap(array) for name, array in named.items()}
    if status := lib.npuref_tensor_write(c_text(path), *c_named(tensors)):
        fail(status)


def inspect(path: FilePath) -> dict[str, Any]:
    """What `npuref inspect --json` gives: the file's kind, and its tensors or its strategy."""
    return run("inspect", path_word(path)).json
