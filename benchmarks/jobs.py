"""Whole jobs of the command line, beside their peers, on one thread. Run by benchmarks/run."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

NPUREF = Path(__file__).parents[1] / "bazel-bin/cli/npuref"
TARGET = os.environ.get("NPUREF_BENCHMARK_TARGET", "").split()  # One name, or none.
TARGET_FLAGS = [f"--target={name}" for name in TARGET]
Job = Callable[[], object]


def npuref(*words: object) -> None:
    flags = ["--threads=1", *TARGET_FLAGS]
    subprocess.run([NPUREF, *map(str, words), *flags], check=True, capture_output=True)


def best(*jobs: Job, rounds: int = 5, out: Path | None = None) -> list[float]:
    """Each job's best time, over rounds in which they take turns. `out` goes before each."""
    times = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            if out is not None:
                shutil.rmtree(out, ignore_errors=True)
                out.mkdir()
            start = time.perf_counter()
            job()
            times[index] = min(times[index], time.perf_counter() - start)
    return times


def peak_anonymous_mib(*words: object) -> float:
    """Sampled every millisecond, since the kernel's own peak counts mapped files too."""
    peak = 0
    command = [str(NPUREF), *map(str, words), *TARGET_FLAGS]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("RssAnon:"):
                    peak = max(peak, int(line.split()[1]))
            time.sleep(0.001)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, str(words))
    return peak / 1024


def save_json(path: Path, content: object) -> Path:
    path.write_text(json.dumps(content))
    return path


def tensor(name: str, *shape: object) -> dict[str, Any]:
    return {"name": name, "dtype": "float16", "shape": shape, "format": "FRACTAL_NZ"}


def matmul_case(m: object, k: object, n: object) -> dict[str, Any]:
    inputs = [tensor("a", m, k), tensor("b", k, n)]
    return {"op": "MatMul", "inputs": inputs, "outputs": [tensor("y", m, n)]}


def write_model(path: Path, count: int, rows: int, columns: int) -> Path:
    data = np.random.default_rng(1).bytes(2 * rows * columns)
    header = {
        f"model.layers.{i}.weight": {
            "dtype": "F16",
            "shape": [rows, columns],
            "data_offsets": [i * len(data), (i + 1) * len(data)],
        }
        for i in range(count)
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(data for _ in range(count))
    return path


def pack_words(work: Path, count: int) -> list[object]:
    """For a model of 32 MiB matrices, cut over 8 ranks by rows or by columns."""
    model = write_model(work / "model.safetensors", count, 4096, 4096)
    layouts = {
        f"model.layers.{i}.weight": {"dev_matrix": [8], "tensor_map": [i % 2 - 1, -(i % 2)]}
        for i in range(count)
    }
    strategy = save_json(work / "strategy.json", {"parallel_layout_item": layouts})
    return ["pack", model, work / "out/packed", "--strategy", strategy, "--format", "*=NZ"]


def packing(work: Path) -> None:
    words = pack_words(work, 16)
    copy = ["dd", f"if={words[1]}", f"of={work}/out/copy", "bs=4M", "status=none"]
    ours, peer = best(
        lambda: npuref(*words), lambda: subprocess.run(copy, check=True), out=work / "out"
    )
    memory = peak_anonymous_mib(*words)
    print(f"pack 512 MiB on 8 ranks as FRACTAL_NZ: {peer / ours:.2f} of dd; {memory:.0f} MiB")


def opening(work: Path) -> None:
    model = write_model(work / "many.safetensors", 100_000, 2, 2)
    for kind in ("safetensors", "npr", "ckpt", "npz"):
        path = work / f"copy.{kind}"
        npuref("convert", model, path)
        words = ["inspect", f"{path}:model.layers.7.weight"]
        (seconds,) = best(lambda words=words: npuref(*words))  # type: ignore[misc]
        print(f"open 100,000 tensors as .{kind}: {seconds * 1e3:.0f} ms")


def as_nz(matrix: NDArray[np.float16]) -> NDArray[np.float16]:
    rows, columns = matrix.shape
    return np.ascontiguousarray(matrix.reshape(rows, columns // 16, 16).transpose(1, 0, 2))


def whole_golden(work: Path) -> None:
    def script() -> None:
        rng = np.random.default_rng(1)
        a = rng.uniform(-1, 1, (128, 4096)).astype(np.float16)
        b = rng.uniform(-1, 1, (4096, 11008)).astype(np.float16)
        y = (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16)
        for name, matrix in {"a": a, "b": b, "y": y}.items():
            as_nz(matrix).tofile(work / f"out/{name}.bin")

    case = save_json(work / "case.json", matmul_case(128, 4096, 11008))
    ours, peer = best(lambda: npuref("golden", case, work / "out"), script, out=work / "out")
    print(f"a whole golden: {peer / ours:.2f} times the numpy script")


def random_fill(_work: Path) -> None:
    """The library's own time, which //benchmarks:random_fill prints."""
    program = NPUREF.parents[1] / "benchmarks/random_fill"
    rng = np.random.default_rng(1)
    ours = peer = float("inf")
    for _ in range(3):
        ours = min(ours, float(subprocess.check_output([program, "4096", "11008", *TARGET])))
        (seconds,) = best(lambda: rng.uniform(-1, 1, (4096, 11008)).astype(np.float16), rounds=2)
        peer = min(peer, seconds)
    print(f"random float16 fill: {peer / ours:.1f} times numpy")


def suite_words(work: Path, count: int) -> list[object]:
    sweep = {"M": list(range(1, count // 25 + 1)), "K": list(range(20, 45))}
    case = save_json(work / "suite.json", matmul_case("$M", "$K", 32) | {"sweep": sweep})
    return ["golden", case, work / "out/suite"]


def small_cases(work: Path) -> None:
    words = suite_words(work, 1000)
    (fresh,) = best(lambda: npuref(*words), out=work / "out")
    (again,) = best(lambda: npuref(*words))
    print(f"1,000 small cases: {fresh:.2f} s; {again:.2f} s when they are up to date")


def listing(work: Path) -> None:
    lines = ["testcase_name,op_name,input_shapes,input_dtypes,output_dtypes,attributes"]
    row = """c{},mat_mul_v3,"(({},64),(32,64))",'float16','float16',{{'transpose_x2':1}}"""
    lines += [row.format(i, i % 500 + 1) for i in range(100_000)]
    (work / "table.csv").write_text("\n".join(lines))
    (seconds,) = best(lambda: npuref("golden", work / "table.csv", "--list"), rounds=2)
    print(f"list a TTK table of 100,000 rows: {seconds:.1f} s")


def start_up(_work: Path) -> None:
    ours, empty = best(
        lambda: npuref("info"), lambda: subprocess.run(["true"], check=True), rounds=100
    )
    print(f"start-up: {ours * 1e3:.1f} ms, where `true` takes {empty * 1e3:.1f}")


def rank_words(work: Path, ranks: int) -> list[object]:
    case = matmul_case(ranks // 64, 16, 64) | {"strategy": [[ranks // 64, 1], [1, 64]]}
    return ["golden", save_json(work / "ranks.json", case), work / "out/ranks"]


def growth(work: Path) -> None:
    jobs = {"matrices": (pack_words, 16), "ranks": (rank_words, 4096), "cases": (suite_words, 1000)}
    for name, (make_words, usual) in jobs.items():
        for size in (usual, 10 * usual):
            words = make_words(work, size)
            (seconds,) = best(lambda words=words: npuref(*words), rounds=2, out=work / "out")  # type: ignore[misc]
            shutil.rmtree(work / "out")
            print(f"{size:,} {name}: {seconds:.2f} s, {peak_anonymous_mib(*words):.0f} MiB")


def main() -> None:
    usual = [packing, opening, random_fill, whole_golden, small_cases, listing, start_up]
    jobs = {job.__name__: job for job in [*usual, growth]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=[*jobs], help="by default all but growth")
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        parser.error("OPENBLAS_NUM_THREADS must be 1")
    for job in [jobs[name] for name in parser.parse_args().jobs] or usual:
        with tempfile.TemporaryDirectory() as work:
            job(Path(work))


if __name__ == "__main__":
    main()
