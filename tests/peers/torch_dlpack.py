"""PyTorch's tensors through the installed package.

It needs torch: python tests/peers/torch_dlpack.py
"""

import tempfile

import numpy as np
import torch

import npuref
import npuref.torch

x = torch.randn(2, 19, 6, 5, generator=torch.Generator().manual_seed(1))
for dtype in [torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2]:
    want = x.to(dtype)
    out = torch.empty_like(want)
    npuref.cast(x.clone().requires_grad_(), dtype, out=out)
    assert torch.equal(out.view(torch.uint8), want.view(torch.uint8)), dtype
    back = npuref.convert(want[:, 1:].permute(0, 2, 3, 1), "NHWC", "NCHW", cast="float32")
    assert np.array_equal(back, want[:, 1:].float().numpy()), dtype
    got = npuref.torch.cast(x, dtype, out=out)
    assert (got.dtype, got.data_ptr()) == (dtype, out.data_ptr())
    with tempfile.TemporaryDirectory() as folder:
        npuref.save(f"{folder}/x.npr", want)
        loaded = npuref.torch.load(f"{folder}/x.npr")
    assert loaded.dtype == dtype and torch.equal(loaded.float(), want.float()), dtype

a, b = torch.randint(-8, 8, (2, 7, 7)).bfloat16()
assert np.array_equal(npuref.matmul(a, b.T), (a.float() @ b.T.float()).numpy())
assert torch.equal(npuref.torch.matmul(a, b), a.float() @ b.float())
assert torch.equal(npuref.torch.convert(x, "NCHW", "NHWC"), x.permute(0, 2, 3, 1))
assert npuref.torch.cast(torch.tensor([-1, 2]), "int4").tolist() == [15, 2]
negated = torch.tensor([1 + 2j]).conj().imag
assert npuref.cast(negated, "int8").tolist() == [-2]
print(f"npuref agrees with PyTorch {torch.__version__}")
