"""npuref's transforms beside memcpy, numpy, PyTorch and oneDNN. Run by benchmarks/run.

Prints a table, and draws it as a chart.
"""

import argparse
import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from peer_chart import draw
from peer_transforms import PEERS, Workload
from timing import aligned, best_times

import npuref

WORKLOADS = [
    Workload("NCHW", "NC1HWC0", (32, 64, 56, 56), "float16"),
    Workload("NCHW", "NC1HWC0", (32, 3, 224, 224), "float16"),
    Workload("NCHW", "NC1HWC0", (32, 2048, 7, 7), "float16"),
    Workload("NCHW", "NC1HWC0", (32, 256, 28, 28), "int8"),
    Workload("NCHW", "NC1HWC0", (8, 256, 56, 56), "float32"),
    Workload("NHWC", "NC1HWC0", (32, 56, 56, 64), "float16"),
    Workload("NCHW", "FRACTAL_Z", (512, 512, 3, 3), "float16"),
    Workload("NCHW", "FRACTAL_Z", (2048, 1024, 1, 1), "float32"),
    Workload("HWCN", "FRACTAL_Z", (3, 3, 512, 512), "float16"),
    Workload("ND", "FRACTAL_NZ", (4096, 11008), "float16"),
    Workload("ND", "FRACTAL_NZ", (4096, 4096), "int8"),
    Workload("ND", "FRACTAL_NZ", (1000, 1001), "float32"),
    Workload("NC1HWC0", "NCHW", (32, 64, 56, 56), "float16"),
    Workload("NC1HWC0", "NCHW", (32, 2048, 7, 7), "float16"),
    Workload("FRACTAL_Z", "NCHW", (512, 512, 3, 3), "float16"),
    Workload("FRACTAL_NZ", "ND", (4096, 11008), "float16"),
    Workload("NCDHW", "NDC1HWC0", (4, 64, 16, 56, 56), "float16"),
    Workload("ND", "FRACTAL_NZ", (4096, 4096), "float32", "float16"),
    Workload("ND", "FRACTAL_ZN", (4096, 4096), "float16"),
    Workload("FRACTAL_NZ", "FRACTAL_ZZ", (4096, 4096), "float16"),
]


def speeds(work: Workload) -> dict[str, float]:
    """Of npuref and each peer, where memcpy's is 1."""
    logical = np.random.default_rng(1).uniform(-100, 100, work.shape).astype(work.dtype)
    stored = npuref.convert(logical, work.origin, work.src)
    plan = npuref.Plan(work.dtype, work.shape, work.src, work.dst, cast=work.cast)
    mean = (stored.nbytes + plan.nbytes) // 2
    source, target = aligned(max(stored.nbytes, mean)), aligned(max(plan.nbytes, mean))
    src = source[: stored.nbytes].view(work.dtype).reshape(stored.shape)
    dst = target[: plan.nbytes].view(work.cast or work.dtype).reshape(plan.storage_shape)
    src[...] = stored
    runs: dict[str, Callable[[], object]] = {"npuref": lambda: plan.run(src, out=dst, threads=1)}
    runs |= {name: make(work, src, dst) for name, make in PEERS.items()}
    expected = plan.run(src).tobytes()
    for name, run in runs.items():
        target.fill(0x55)
        run()
        if dst.tobytes() != expected:
            raise SystemExit(f"{name} gives other bytes for {work}")
    runs["memcpy"] = lambda: ctypes.memmove(target.ctypes.data, source.ctypes.data, mean)
    times = best_times(runs)
    return {name: times["memcpy"] / times[name] for name in ["npuref", *PEERS]}


def print_leads(rows: list[dict[str, float]]) -> None:
    for peer in PEERS:
        leads = [row["npuref"] / row[peer] for row in rows]
        print(f"over {peer}: geometric mean {geometric_mean(leads):.1f}, worst {min(leads):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", nargs="?", type=Path, default=Path("peers.svg"))
    arguments = parser.parse_args()
    # The target holds for the whole process.
    npuref.run("info", target=os.environ.get("NPUREF_BENCHMARK_TARGET"))
    names = ["npuref", *PEERS]
    print("| from, to | shape | type |", " | ".join(names), "|")
    print("|---" * (3 + len(names)) + "|")
    rows = {}
    for work in WORKLOADS:
        row = rows[" ".join(work.cells())] = speeds(work)
        cells = [*work.cells(), *(f"{row[name]:.2f}" for name in names)]
        print("|", " | ".join(cells), "|", flush=True)
    means = {name: geometric_mean(row[name] for row in rows.values()) for name in names}
    print("| **geometric mean** | | |", " | ".join(f"**{means[n]:.2f}**" for n in names), "|")
    # A cast is left out: oneDNN's is so slow on most CPUs that it would flatter npuref.
    print_leads([rows[" ".join(work.cells())] for work in WORKLOADS if not work.cast])
    arguments.chart.write_text(draw(rows | {"geometric mean": means}))


if __name__ == "__main__":
    main()
