"""Times small calls of the package. Run by benchmarks/run."""

import statistics
import timeit
from collections.abc import Callable

import ml_dtypes
import numpy as np

import npuref

x = np.ones((32, 32), np.float16)
image = np.ones((1, 16, 8, 8), ml_dtypes.bfloat16)
out = npuref.convert(x, "ND", "FRACTAL_NZ")
plan = npuref.Plan(x.dtype, x.shape, "ND", "FRACTAL_NZ")

CALLS: dict[str, Callable[[], object]] = {
    "convert, float16 [32, 32] to FRACTAL_NZ": lambda: npuref.convert(x, "ND", "FRACTAL_NZ"),
    "the same, with out": lambda: npuref.convert(x, "ND", "FRACTAL_NZ", out=out),
    "the same, transposed": lambda: npuref.convert(x.T, "ND", "FRACTAL_NZ"),
    "the same, by Plan.run": lambda: plan.run(x),
    "convert, bfloat16 [1, 16, 8, 8] to NC1HWC0": lambda: npuref.convert(image, "NCHW", "NC1HWC0"),
    "cast, float16 [32, 32] to float32": lambda: npuref.cast(x, np.float32),
    "matmul, float16 [32, 32] squared": lambda: npuref.matmul(x, x),
}
for name, call in CALLS.items():
    seconds = statistics.median(timeit.repeat(call, number=1000, repeat=15))
    print(f"{seconds * 1000:7.1f} us  {name}")
