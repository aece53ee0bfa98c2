"""The jobs of drawn.py. Each draws its shapes, and checks npuref's result before it is timed.

Arrays are as numpy allocates them, which is not on a cache line. The exception is the source of a
change back from a blocked format, which npuref has allocated.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from drawn_layouts import COMMON_KINDS, RARER_KINDS, Change, Kinds, Random, one_of
from numpy.typing import NDArray

import npuref
from npuref.testing import assert_matmul

Array = NDArray[Any]


@dataclass(kw_only=True)
class Race:
    name: str
    peer: Callable[[], object]
    # It takes the number of threads.
    ours: Callable[[int], object]


@dataclass(kw_only=True)
class Job:
    name: str
    peer: str
    draw: Callable[[Random], Iterator[Race]]


def on_threads(call: Callable[..., Any], *inputs: Any, **options: Any) -> Callable[[int], Any]:
    return lambda threads: call(*inputs, **options, threads=threads)


def uniform(rng: Random, dtype: str, *shape: int) -> Array:
    if dtype == "int8":
        return rng.integers(-128, 128, shape, np.int8)
    return (2 * rng.random(shape, np.float32) - 1).astype(dtype)


def require_close(got: Any, want: Any) -> None:
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * float(abs(want).max()))


def there_and_back(rng: Random, change: Change) -> Iterator[Race]:
    plain = uniform(rng, change.dtype, *change.shape)
    blocked = npuref.convert(plain, change.plain, change.blocked, **change.options)
    back = np.empty_like(plain)
    back_options = dict(change.options)
    if "cast" in back_options:
        back_options["cast"] = change.dtype
    copied = np.ones((2, (plain.nbytes + blocked.nbytes) // 2), np.uint8)
    for src, dst, array, out, options in (
        (change.plain, change.blocked, plain, np.empty_like(blocked), change.options),
        (change.blocked, change.plain, blocked, back, back_options),
    ):
        ours = on_threads(npuref.convert, array, src, dst, shape=change.shape, out=out, **options)
        ours(1)
        if out is back:
            np.testing.assert_array_equal(back, plain.astype(blocked.dtype).astype(plain.dtype))
        name = f"{src} to {dst}, {change.dtype} {change.shape} {options or ''}"
        yield Race(name=name, peer=partial(np.copyto, copied[0], copied[1]), ours=ours)


def transforms(kinds: Kinds, each: int, rng: Random) -> Iterator[Race]:
    for _ in range(each):
        for kind in kinds:
            yield from there_and_back(rng, kind(rng))


def product_shapes(rng: Random) -> Iterator[tuple[int, int, int]]:
    """M, K and N: a few tokens, a batch, and a long prompt."""
    for rows in ((4, 17), (64, 257), (512, 1025)):
        k, n = 32 * rng.integers(24, 81, 2)
        yield int(rng.integers(*rows)), int(k), int(n)


def blas_race(a: Array, b: Array, unit: str, blas_type: str) -> Race:
    peer = partial(np.matmul, a.astype(blas_type), b.astype(blas_type))
    ours = on_threads(npuref.matmul, a, b, unit=unit)
    require_close(ours(1), peer())
    return Race(name=f"{a.shape} by {b.shape}", peer=peer, ours=ours)


def products(dtype: str, unit: str, blas_type: str, rng: Random) -> Iterator[Race]:
    for m, k, n in product_shapes(rng):
        yield blas_race(uniform(rng, dtype, m, k), uniform(rng, dtype, k, n), unit, blas_type)


def exact_sums(rng: Random) -> Iterator[Race]:
    for m, k, n in product_shapes(rng):
        a, b = (rng.integers(-4, 5, shape).astype(np.float16) for shape in ((m, k), (k, n)))
        yield blas_race(a, b, "fp32", "float32")


def int8_products(rng: Random) -> Iterator[Race]:
    """PyTorch is fast only where the CPU has an 8-bit dot product. Elsewhere sgemm is the peer."""
    for m, k, n in product_shapes(rng):
        a, b = uniform(rng, "int8", m, k), uniform(rng, "int8", k, n)
        race = blas_race(a, b, "int32", "float32")
        if torch.cpu._is_vnni_supported() and torch.backends.cpu.get_cpu_capability() == "AVX512":
            race.peer = partial(torch._int_mm, torch.from_numpy(a), torch.from_numpy(b))
        yield race


def convolutions(rng: Random) -> Iterator[Race]:
    for window, is_depthwise in ((1, False), (3, False), (3, False), (3, True)):
        side = one_of(rng, (7, 14, 28, 56))
        channels = 16 * round(rng.uniform(170, 340) / side)
        groups = channels if is_depthwise else 1
        x = uniform(rng, "float32", 4, channels, side, side)
        w = uniform(rng, "float32", channels, channels // groups, window, window)
        tensors = map(torch.from_numpy, (x, w))
        peer = partial(torch.nn.functional.conv2d, *tensors, padding=window // 2, groups=groups)
        ours = on_threads(npuref.conv2d, x, w, pads=[window // 2] * 4, groups=groups)
        require_close(ours(1), peer().numpy())
        yield Race(name=f"{x.shape} by {w.shape}", peer=peer, ours=ours)


def float32_product(a: Array, b: Array) -> Array:
    return a.astype(np.float32) @ b.astype(np.float32)


def numpy_verdict(a: Array, b: Array, y: Array) -> bool:
    return np.allclose(y, float32_product(a, b), rtol=1e-3, atol=1e-3)


def verdicts(rng: Random) -> Iterator[Race]:
    for m, k, n in product_shapes(rng):
        a, b = uniform(rng, "float16", m, k), uniform(rng, "float16", k, n)
        y = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float16)
        ours = on_threads(assert_matmul, a, b, y)
        yield Race(name=f"{a.shape} by {b.shape}", peer=partial(numpy_verdict, a, b, y), ours=ours)


def casts(rng: Random) -> Iterator[Race]:
    for name in ("float16", "bfloat16", "float8_e4m3fn"):
        x = uniform(rng, "float32", int(rng.integers(2 << 20, 6 << 20)))
        peer = partial(torch.from_numpy(x).to, getattr(torch, name))
        ours = on_threads(npuref.cast, x, name)
        np.testing.assert_array_equal(ours(1).view(np.uint8), peer().view(torch.uint8).numpy())
        yield Race(name=f"{x.size} to {name}", peer=peer, ours=ours)


def small_products(rng: Random) -> Iterator[Race]:
    a, b = (uniform(rng, "float16", 32, 32) for _ in range(2))
    require_close(npuref.matmul(a, b), float32_product(a, b))
    calls = range(200)
    yield Race(
        name="32, 32, 32",
        peer=lambda: [float32_product(a, b) for _ in calls],
        ours=lambda threads: [npuref.matmul(a, b, threads=threads) for _ in calls],
    )


JOBS = (
    Job(name="common layout changes", peer="`memcpy`", draw=partial(transforms, COMMON_KINDS, 8)),
    Job(name="rarer layout changes", peer="`memcpy`", draw=partial(transforms, RARER_KINDS, 3)),
    Job(name="casts from float32", peer="PyTorch", draw=casts),
    Job(
        name="the `fp32` unit, on float16",
        peer="`sgemm`",
        draw=partial(products, "float16", "fp32", "float32"),
    ),
    Job(name="the same, on whole numbers", peer="`sgemm`", draw=exact_sums),
    Job(name="the `int32` unit", peer="oneDNN or `sgemm`", draw=int8_products),
    Job(
        name="the `h100` unit", peer="`sgemm`", draw=partial(products, "float16", "h100", "float32")
    ),
    Job(
        name="`exact`, on float32",
        peer="`dgemm`",
        draw=partial(products, "float32", "exact", "float64"),
    ),
    Job(name="Conv2D", peer="PyTorch", draw=convolutions),
    Job(name="a verdict", peer="numpy and `allclose`", draw=verdicts),
    Job(name="a 32³ MatMul", peer="numpy, with its casts", draw=small_products),
)
