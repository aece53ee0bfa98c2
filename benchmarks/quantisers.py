"""The quantisers beside memcpy and their numpy scripts, on one thread. Run by benchmarks/run."""

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from timing import aligned, best_times

import npuref

Array = NDArray[Any]
ROWS, COLUMNS = 4096, 8192
F32 = np.float32
SCALES = np.linspace(20, 30, COLUMNS, dtype=np.float16)


def to_int8(values: Array) -> Array:
    return np.asarray(np.clip(np.rint(values), -128, 127), np.int8)


def static(x: Array) -> Array:
    return to_int8(x.astype(F32) * SCALES.astype(F32))


def dequantised(x: Array) -> Array:
    return np.asarray(x.astype(F32) * SCALES.astype(F32), np.float16)


def per_token(x: Array) -> Array:
    values = x.astype(F32)
    return to_int8(values / (abs(values).max(-1, keepdims=True) * (1 / F32(127))))


def with_offsets(x: Array) -> Array:
    values = x.astype(F32)
    high = values.max(-1, keepdims=True)
    scale = (high - values.min(-1, keepdims=True)) * (1 / F32(255))
    return to_int8(values / scale + (127 - high / scale))


def per_block(x: Array) -> Array:
    blocks = x.astype(F32).reshape(-1, 128)
    scaled = blocks / (abs(blocks).max(-1, keepdims=True) / F32(448))
    return np.asarray(np.clip(scaled, -448, 448), ml_dtypes.float8_e4m3fn)


def mx(x: Array) -> Array:
    blocks = x.astype(F32).reshape(-1, 32)
    exponents = np.frexp(abs(blocks).max(-1, keepdims=True))[1] - 9
    scaled = blocks / np.ldexp(F32(1), exponents)
    return np.asarray(np.clip(scaled, -448, 448), ml_dtypes.float8_e4m3fn)


@dataclass(frozen=True)
class Workload:
    op: str
    dtype: Any
    keywords: dict[str, Any]
    script: Callable[[Array], Array]


WORKLOADS = [
    Workload("AscendQuantV2", np.float16, {"scale": SCALES}, static),
    Workload("AscendAntiQuantV2", np.int8, {"scale": SCALES.astype(F32)}, dequantised),
    Workload("DynamicQuant", np.float16, {}, per_token),
    Workload("DynamicQuantV2", ml_dtypes.bfloat16, {}, with_offsets),
    Workload("DynamicBlockQuant", ml_dtypes.bfloat16, {"dst_type": "float8_e4m3fn"}, per_block),
    Workload("DynamicMxQuant", ml_dtypes.bfloat16, {"dst_type": "float8_e4m3fn"}, mx),
]


def row(work: Workload) -> str:
    x = np.random.default_rng(1).normal(0, 3, (ROWS, COLUMNS)).astype(work.dtype)

    def ours() -> Any:
        outputs = npuref.call(work.op, x, threads=1, **work.keywords)
        return outputs[0] if isinstance(outputs, tuple) else outputs

    y = ours()
    if y.tobytes() != work.script(x).tobytes():
        raise SystemExit(f"the script of {work.op} gives other bytes")
    mean = (x.nbytes + y.nbytes) // 2
    source, target = aligned(mean), aligned(mean)
    times = best_times(
        {
            "npuref": ours,
            "memcpy": lambda: ctypes.memmove(target.ctypes.data, source.ctypes.data, mean),
            "numpy": lambda: work.script(x),
        }
    )
    memcpy, numpy = (times[peer] / times["npuref"] for peer in ("memcpy", "numpy"))
    return f"| {work.op} | {x.dtype} to {y.dtype} | {memcpy:.2f} | {numpy:.0f} |"


def main() -> None:
    npuref.run("info", target=os.environ.get("NPUREF_BENCHMARK_TARGET"))
    print("| operator | types | `memcpy` | numpy |\n|---|---|---|---|")
    for work in WORKLOADS:
        print(row(work), flush=True)


if __name__ == "__main__":
    main()
