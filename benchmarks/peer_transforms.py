"""A change of format as the experts of numpy, PyTorch and oneDNN would write it."""

import ctypes
import itertools
import math
import re
import sys
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]
Run = Callable[[], object]

# Each format's order of whole axes and blocks, and then of the axes within a block, where 0
# is C0 and 1 is 16. A matrix has rows R and columns C.
ORDERS = {
    "NC1HWC0": ("NCHW", "C0"),
    "NDC1HWC0": ("NDCHW", "C0"),
    "FRACTAL_Z": ("CHWN", "N1 C0"),
    "FRACTAL_NZ": ("CR", "R1 C0"),
    "FRACTAL_ZN": ("RC", "C1 R0"),
    "FRACTAL_ZZ": ("RC", "R0 C0"),
    "ND": ("RC", ""),
}


@dataclass(frozen=True)
class Workload:
    src: str
    dst: str
    shape: tuple[int, ...]
    dtype: str
    cast: str | None = None

    @property
    def origin(self) -> str:
        return next((name for name in (self.src, self.dst) if name not in ORDERS), "ND")

    @property
    def letters(self) -> str:
        return "RC" if self.origin == "ND" else self.origin

    def order(self, name: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The axes from the outside in, and the blocks within them as (axis, size)."""
        outer, inner = ORDERS.get(name, (name, ""))
        c0 = 32 if self.dtype == "int8" else 16
        blocks = [
            (self.letters.index(a), 16 if n == "1" else c0) for a, n in map(tuple, inner.split())
        ]
        return [self.letters.index(letter) for letter in outer], blocks

    def cells(self) -> list[str]:
        types = self.dtype + (f" to {self.cast}" if self.cast else "")
        return [f"{self.src}, {self.dst}", ",".join(map(str, self.shape)), types]


def box_view(work: Workload, name: str, array: Array, box: tuple[tuple[int, ...], ...]) -> Array:
    """A box of (start, blocks, size) for each axis, as a view with two axes for each."""
    outer, inner = work.order(name)
    sizes = dict(inner)
    extents = [-(-work.shape[a] // sizes.get(a, 1)) for a in outer] + list(sizes.values())
    strides = array.reshape(extents).strides
    offset, shape, steps = 0, [], []
    for axis, (start, blocks, size) in enumerate(box):
        step = strides[outer.index(axis)]
        within = strides[len(outer) + list(sizes).index(axis)] if axis in sizes else step
        offset += start // sizes.get(axis, 1) * step
        shape += [blocks, size]
        steps += [step if axis in sizes else step * size, within]
    return np.ndarray(shape, array.dtype, array, offset, steps)


def view_pairs(work: Workload, src: Array, dst: Array, widest: int) -> list[tuple[Array, Array]]:
    """Views to copy, in the output's order. A contiguous run becomes elements of up to `widest`."""
    sizes = dict(work.order(work.src)[1] + work.order(work.dst)[1])
    parts = []
    for axis, extent in enumerate(work.shape):
        blocks, tail = divmod(extent, size := sizes.get(axis, 1))
        parts.append([p for p in [(0, blocks, size), (blocks * size, 1, tail)] if p[1] * p[2]])
    pairs = []
    for box in itertools.product(*parts):
        a, b = (
            box_view(work, work.src, src, box).squeeze(),
            box_view(work, work.dst, dst, box).squeeze(),
        )
        order = np.argsort(b.strides)[::-1]
        a, b = a.transpose(order), b.transpose(order)
        width = math.gcd(b.shape[-1] * b.itemsize, widest, *a.strides[:-1])
        if not work.cast and a.strides[-1] == b.strides[-1] == b.itemsize and width >= 16:
            wide = np.dtype(np.complex128 if width == 16 else f"V{width}")
            a, b = a.view(wide), b.view(wide)
        pairs.append((a, b))
    return pairs


def with_views(
    widest: int, wrap: Callable[[Array], Any]
) -> Callable[[Workload, Array, Array], Run]:
    def make(work: Workload, src: Array, dst: Array) -> Run:
        pairs = [(wrap(a), wrap(b)) for a, b in view_pairs(work, src, dst, widest)]
        padded = dst.size > math.prod(work.shape)

        def run() -> None:
            if padded:
                ctypes.memset(dst.ctypes.data, 0, dst.nbytes)
            for a, b in pairs:
                b[...] = a

        return run

    return make


class OneDnn:
    """Its reorder primitive, through the C API."""

    TYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int8": 5, "pairs": 5}  # noqa: RUF012

    def __init__(self) -> None:
        self.lib = ctypes.CDLL(f"{sys.prefix}/lib/libdnnl.so")
        self.engine = self.create("engine_create", 1, ctypes.c_size_t(0))
        self.stream = self.create("stream_create", self.engine, 1)

    def create(self, function: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        if status := getattr(self.lib, "dnnl_" + function)(ctypes.byref(handle), *arguments):
            raise RuntimeError(f"dnnl_{function} failed with {status}")
        return handle

    def describe(self, work: Workload, name: str, dtype: str) -> ctypes.c_void_p:
        outer, inner = work.order(name)
        tag = "".join(chr((65 if axis in dict(inner) else 97) + axis) for axis in outer)
        tag += "".join(f"{size}{chr(97 + axis)}" for axis, size in inner)
        dims = list(work.shape)
        if dtype == "pairs":
            last = chr(97 + len(dims))
            tag = (
                re.sub(r"(?=\d)", last.upper(), tag, count=1) + f"2{last}" if inner else tag + last
            )
            dims.append(2)
        shape = (ctypes.c_int64 * 12)(*dims)
        function = "memory_desc_create_with_string_tag"
        return self.create(function, len(dims), shape, self.TYPES[dtype], tag.encode())

    def __call__(self, work: Workload, src: Array, dst: Array) -> Run:
        """16 bits can move as any of three types. Their speeds differ a hundredfold, by CPU."""
        types = ["pairs", "float16", "bfloat16"] if work.dtype == "float16" else [work.dtype]
        runs = [self.reorder(work, dtype, src, dst) for dtype in types]
        return min(runs, key=lambda run: min(timeit.repeat(run, number=1, repeat=3)))

    def reorder(self, work: Workload, dtype: str, src: Array, dst: Array) -> Run:
        class Argument(ctypes.Structure):
            _fields_ = (("role", ctypes.c_int), ("memory", ctypes.c_void_p))

        a = self.describe(work, work.src, dtype)
        b = self.describe(work, work.dst, work.cast or dtype)
        plan = self.create("reorder_primitive_desc_create", a, self.engine, b, self.engine, None)
        reorder = self.create("primitive_create", plan)
        arguments = (Argument * 2)()
        for i, (role, layout, array) in enumerate([(1, a, src), (17, b, dst)]):
            address = ctypes.c_void_p(array.ctypes.data)
            arguments[i] = Argument(
                role, self.create("memory_create", layout, self.engine, address)
            )
        return lambda: self.lib.dnnl_primitive_execute(reorder, self.stream, 2, arguments)


torch.set_num_threads(1)
PEERS: dict[str, Callable[[Workload, Array, Array], Run]] = {
    "numpy": with_views(64, lambda array: array),
    "PyTorch": with_views(16, torch.from_numpy),
    "oneDNN": OneDnn(),
}
