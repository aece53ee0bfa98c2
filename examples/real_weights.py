#!/usr/bin/env python3
"""Runs npuref on public models, and checks what it writes with numpy.

    pip install huggingface_hub numpy safetensors
    ./bazelw build //cli:npuref
    examples/real_weights.py [NPUREF]

It downloads about 700 MB from huggingface.co on first use.
"""

import filecmp
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

NPUREF = sys.argv[1] if len(sys.argv) > 1 else "bazel-bin/cli/npuref"


def npuref(*words: object) -> None:
    subprocess.run([NPUREF, *map(str, words)], check=True)


def require(holds: bool | np.bool_, what: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {what}")


def round_trip_filters(scratch: Path) -> None:
    """Every convolution weight of ResNet-18 goes to FRACTAL_Z and back."""
    model = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    filters = {name: w for name, w in load_file(model).items() if w.ndim == 4}
    packed, back = scratch / "packed.npy", scratch / "back.bin"
    for name, weight in filters.items():
        npuref("convert", f"{model}:{name}", packed, "--from=NCHW", "--to=FRACTAL_Z")
        npuref("convert", packed, back, "--from=FRACTAL_Z", "--to=NCHW", "--shape", weight.shape)
        require(back.read_bytes() == weight.tobytes(), f"{name} came back changed")
    print(f"ResNet-18: {len(filters)} filters came back from FRACTAL_Z byte-equal")


def repack(scratch: Path, repository: str, pattern: str) -> None:
    """Packs a model on 8 ranks, reshards it to 2, and unpacks it."""
    model = Path(hf_hub_download(repository, "model.safetensors"))
    weights = load_file(model)
    for devices, axis in ((8, 0), (2, -1)):
        layouts = {}
        for name, array in weights.items():
            if array.ndim > 0 and array.shape[axis] % devices == 0:
                tensor_map = [-1] * array.ndim
                tensor_map[axis] = 0
                layouts[name] = {"dev_matrix": [devices], "tensor_map": tensor_map}
        (scratch / f"{devices}.json").write_text(json.dumps({"parallel_layout_item": layouts}))
    eight, two, back = scratch / "eight", scratch / "two", scratch / "back.safetensors"
    npuref("pack", model, eight, "--strategy", scratch / "8.json", "--format", pattern)
    npuref("reshard", eight, two, "--strategy", scratch / "2.json")
    npuref("unpack", two, back)
    require(filecmp.cmp(model, back, shallow=False), f"{repository} changed")
    print(f"{repository}: all {len(weights)} tensors, and the whole file, are byte-equal")


def read_nz(golden: Path, entry: dict[str, Any]) -> NDArray[np.float64]:
    """Undoes FRACTAL_NZ without npuref."""
    tiles = np.fromfile(golden / entry["file"], entry["dtype"]).reshape(entry["storage_shape"])
    rows, columns = entry["shape"]
    matrix = tiles.transpose(1, 2, 0, 3).reshape(tiles.shape[1] * 16, -1)
    return matrix[:rows, :columns].astype(np.float64)


def check_sliced_matmul(scratch: Path) -> None:
    """GPT-2's first MLP weight, times 128 seeded rows, on 8 ranks."""
    model = hf_hub_download("openai-community/gpt2", "model.safetensors")
    name = "h.0.mlp.c_fc.weight"
    case = {
        "op": "MatMul",
        "seed": 1,
        "devices": 8,
        "strategy": [[2, 2], [2, 2]],
        "inputs": [
            {"name": "a", "dtype": "float16", "format": "FRACTAL_NZ", "shape": [128, 768]},
            {"name": "b", "dtype": "float16", "format": "FRACTAL_NZ", "file": f"{model}:{name}"},
        ],
        "outputs": [{"name": "y", "dtype": "float32", "format": "FRACTAL_NZ"}],
    }
    (scratch / "case.json").write_text(json.dumps(case))
    golden = scratch / "golden"
    npuref("golden", scratch / "case.json", golden)
    files = {e["file"]: e for e in json.loads((golden / "manifest.json").read_text())["files"]}

    def read(file: str) -> NDArray[np.float64]:
        return read_nz(golden, files[file])

    def error(a: NDArray[np.float64], b: NDArray[np.float64], y: NDArray[np.float64]) -> float:
        """The largest error, as a share of what K roundings to float32 could give."""
        bound = a.shape[1] * 2.0**-24 * (np.abs(a) @ np.abs(b))
        return float((np.abs(y - a @ b) / bound).max())

    a, b, y = read("input/a.bin"), read("input/b.bin"), read("output/y.bin")
    require(np.array_equal(b, load_file(model)[name].astype(np.float16)), "b is not the weight")
    worst = error(a, b, y)
    for rank in (f"rank_{r}/" for r in range(8)):
        names = ("input/a.bin", "input/b.bin", "output/y.partial.bin")
        worst = max(worst, error(*(read(rank + file) for file in names)))
        row, column = files[rank + "output/y.bin"]["offset"]
        mine = y[row : row + 64, column : column + 1536]
        require(np.array_equal(read(rank + "output/y.bin"), mine), f"{rank} is not a slice of y")
    require(worst <= 1, "a product is further from float64 than rounding allows")
    print(
        f"GPT-2: the result is within {np.abs(y - a @ b).max():.1e} of numpy's float64; "
        f"it and all 8 partials use at most {worst:.1%} of float32's rounding bound"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        round_trip_filters(Path(folder))
        check_sliced_matmul(Path(folder))
        repack(Path(folder), "timm/resnet50.a1_in1k", "*conv*.weight=FRACTAL_Z")
        repack(Path(folder), "openai-community/gpt2", "*.c_*.weight=FRACTAL_NZ")
