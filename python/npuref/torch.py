"""`convert`, `cast`, `matmul` and `load`, giving PyTorch's tensors over the results' own memory.

The options are those of the functions in `npuref`. A type that PyTorch lacks, such as int4, comes
as its bits in unsigned integers, one element in each.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import npuref
from npuref._arrays import ArrayLike, DTypeLike
from npuref._files import read_tensor
from npuref._jobs import FilePath
from npuref._memory import Array
from npuref._tensor import Operand, to_array

__all__ = ["cast", "convert", "load", "matmul"]

# The types of ml_dtypes that PyTorch has too, under the same names.
_SHARED_TYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu")


def _as_tensor(array: Array) -> torch.Tensor:
    if array.dtype.type.__module__ == "numpy":
        return torch.from_numpy(array)
    bits = torch.from_numpy(array.view(np.uint8 if array.itemsize == 1 else np.int16))
    name = array.dtype.name
    return bits.view(getattr(torch, name, bits.dtype)) if name in _SHARED_TYPES else bits


def convert(array: ArrayLike, src: str, dst: str, **options: Any) -> torch.Tensor:
    """Returns `array`, which is stored in format `src`, as stored in format `dst`."""
    return _as_tensor(npuref.convert(array, src, dst, **options))


def cast(array: ArrayLike, to: DTypeLike, **options: Any) -> torch.Tensor:
    """Rounds each element once."""
    return _as_tensor(npuref.cast(array, to, **options))


def matmul(a: Operand, b: Operand, **options: Any) -> torch.Tensor:
    """Returns bias + a @ b, summed as `unit` says."""
    return _as_tensor(npuref.matmul(a, b, **options))


def load(
    path: FilePath,
    *,
    dtype: DTypeLike = None,
    shape: Sequence[int] | None = None,
    mmap: bool = False,
    view: DTypeLike = None,
) -> torch.Tensor:
    """Reads "FILE" or "FILE:NAME" as it is stored.

    PyTorch has no read-only tensors. With `mmap`, writing to this one kills the process.
    """
    return _as_tensor(to_array(read_tensor(path, dtype, shape, mmap, view)))
