"""A gen_data.py for a float16 MatMul in FRACTAL_NZ, with no reshape or transpose to get wrong."""

from pathlib import Path

import numpy as np

import npuref

rng = np.random.default_rng(1)
a = rng.uniform(-1, 1, (100, 72)).astype(np.float16)
b = rng.uniform(-1, 1, (72, 50)).astype(np.float16)
y = npuref.matmul(a, b, unit="fp32", out_dtype=np.float16)

for name, array in {"input/a.bin": a, "input/b.bin": b, "output/y.bin": y}.items():
    Path(name).parent.mkdir(exist_ok=True)
    npuref.save(name, npuref.convert(array, "ND", "FRACTAL_NZ"))
