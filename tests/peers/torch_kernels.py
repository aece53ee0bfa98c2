"""check_kernel must pass PyTorch's products and convolutions. It needs the package and PyTorch.

python tests/peers/torch_kernels.py
"""

import torch
import torch.nn.functional as F

from npuref.testing import check_kernel

KERNELS = {
    "matmul": (torch.matmul, {}),
    "bmm": (torch.bmm, {"op": "BatchMatMul"}),
    "linear": (F.linear, {"transpose_b": True}),
    "conv2d": (lambda x, w: F.conv2d(x, w, padding=1), {"op": "Conv2D", "pads": [1, 1, 1, 1]}),
    "conv2d with a stride, a dilation and groups": (
        lambda x, w: F.conv2d(x, w, None, (2, 1), 0, (1, 2), 2),
        {"op": "Conv2D", "strides": [2, 1], "dilations": [1, 2], "groups": 2},
    ),
}

for name, (kernel, keywords) in KERNELS.items():
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        report = check_kernel(kernel, dtype=dtype, tensors="torch", **keywords)
        print(f"{name}, {dtype}: {' '.join(report.text.split())}", flush=True)
