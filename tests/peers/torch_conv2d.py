"""Conv2D against PyTorch in float64, on every convolution of a real ResNet-18.

It is run by hand, since PyTorch is large:

    pip install huggingface_hub numpy safetensors torch
    python tests/peers/torch_conv2d.py
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

NPUREF = Path(__file__).parents[2] / "bazel-bin/cli/npuref"
MODEL = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")


def read_5hd(path, dtype, shape):
    n, c, h, w = shape
    blocks = np.fromfile(path, dtype).reshape(n, -1, h, w, 16)
    return torch.from_numpy(blocks.transpose(0, 1, 4, 2, 3).reshape(n, -1, h, w)[:, :c]).double()


def error_of(folder, name, weight):
    """The largest error, as a share of what K roundings to float32 could give."""
    outputs, channels, taps, _ = weight.shape
    side = 224 if channels == 3 else 56 * 64 // channels
    stride, pad = (1 if outputs == channels else 2), taps // 2
    shape = [1, channels, side, side]
    blocked = {"dtype": "float16", "origin_format": "NCHW"}
    case = {
        "op": "Conv2D",
        "strides": [stride] * 2,
        "pads": [pad] * 4,
        "dies": 2 if side // stride % 2 == 0 else 1,
        "inputs": [
            {"name": "x", "format": "NC1HWC0", "shape": shape, **blocked},
            {"name": "w", "format": "FRACTAL_Z", "file": f"{MODEL}:{name}", **blocked},
        ],
        "outputs": [{"name": "y"}],
    }
    (folder / "case.json").write_text(json.dumps(case))
    subprocess.run(
        [NPUREF, "golden", folder / "case.json", folder], check=True, capture_output=True
    )
    x = read_5hd(folder / "input/x.bin", "float16", shape)
    w = torch.from_numpy(weight).half().double()
    want = torch.conv2d(x, w, stride=stride, padding=pad)
    bound = torch.conv2d(x.abs(), w.abs(), stride=stride, padding=pad) * w[0].numel() * 2.0**-24
    got = read_5hd(folder / "output/y.bin", "float32", want.shape)
    return float(((got - want).abs() / bound.clamp(min=1e-300)).max())


with tempfile.TemporaryDirectory() as scratch:
    filters = {name: w for name, w in load_file(MODEL).items() if w.ndim == 4}
    worst = max(error_of(Path(scratch), name, weight) for name, weight in filters.items())
print(f"{len(filters)} layers use at most {worst:.1%} of float32's rounding bound")
assert worst <= 1
