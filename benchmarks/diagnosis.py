"""Times the diagnosis of failures against the golden's own time, and check_kernel's own time.

    python benchmarks/diagnosis.py [SIZE...]

It needs the npuref package. Each line gives the best of three runs.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from jobs import best
from numpy.typing import NDArray

import npuref
from npuref.testing import check_kernel

Array = NDArray[Any]


def faulty_outputs(a: Array, b: Array) -> dict[str, Array]:
    """The last two have no cause, so that every method is tried."""
    size = len(a)
    y = a @ b
    stale = y.reshape(size, -1, 128).cumsum(1).reshape(y.shape)
    tiles = b.reshape(size // 8, -1, 8, 4).transpose(0, 2, 1, 3).reshape(b.shape)
    return {
        "a block of K dropped": y - a[:, 64:96] @ b[64:96],
        "a block of B stale": y + a[:, 64:96] @ (b[32:64] - b[64:96]),
        "B transposed": a @ b.T,
        "accumulator not cleared": stale,
        "columns interleaved": y.reshape(size, 2, -1).swapaxes(1, 2).reshape(y.shape),
        "B in private tiles": a @ tiles,
        "noise": y + np.random.default_rng(1).standard_normal(y.shape, np.float32),
    }


def time_diagnoses(size: int, folder: Path) -> None:
    inputs = [{"name": name, "dtype": "float16", "shape": [size, size]} for name in "ab"]
    case = {"op": "MatMul", "inputs": inputs, "outputs": [{"name": "y", "dtype": "float16"}]}
    (folder / "case.json").write_text(json.dumps(case))
    (golden,) = best(lambda: npuref.golden(folder / "case.json", folder / "golden"), rounds=3)
    a, b = (
        np.fromfile(folder / f"golden/input/{name}.bin", np.float16)
        .reshape(size, size)
        .astype(np.float32)
        for name in "ab"
    )
    print(f"{size}^3: the golden takes {golden:.3f} s")
    for fault, values in {"none": a @ b, **faulty_outputs(a, b)}.items():
        output = values.astype(np.float16)

        def compare(output: Array = output) -> npuref.Report:
            return npuref.compare(folder / "golden", output)

        (seconds,) = best(compare, rounds=3)
        print(
            f"  {fault:<26}{seconds / golden:5.1f} x  {compare().json['cause'] or ''}",
            flush=True,
        )


def time_check_kernel() -> None:
    in_kernel = 0.0

    def kernel(a: Array, b: Array) -> Array:
        nonlocal in_kernel
        start = time.perf_counter()
        y = a.astype(np.float32) @ b.astype(np.float32)
        in_kernel += time.perf_counter() - start
        return y

    start = time.perf_counter()
    runs = check_kernel(kernel, dtype="float16").json["runs"]
    print(
        f"check_kernel: {time.perf_counter() - start - in_kernel:.1f} s of its own for {runs} runs"
    )


if __name__ == "__main__":
    for extent in map(int, sys.argv[1:] or ["512", "1024", "2048", "4096"]):
        with tempfile.TemporaryDirectory() as scratch:
            time_diagnoses(extent, Path(scratch))
    time_check_kernel()
