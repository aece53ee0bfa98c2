"""The vendor's convolutions and GemmV3 against PyTorch, on seeded random shapes.

It is run by hand, since PyTorch is large:

    pip install . pytest torch
    pytest tests/peers/torch_operators.py
"""

import random

import numpy as np
import pytest
import torch
from torch.nn import functional

import npuref
from npuref._operators import compare_call

CONVOLUTIONS = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}


def check(op, inputs, options, peer, terms):
    """Ours is within float32's bound of PyTorch's float64, and PyTorch passes as a device."""
    ours = npuref.call(op, *inputs, **options)
    want = peer(*(x.double() for x in inputs)).numpy()
    assert ours.shape == want.shape
    np.testing.assert_allclose(ours, want, rtol=0, atol=2.0**-23 * (terms + 4) ** 1.5)
    report = compare_call(op, inputs, peer(*inputs).contiguous(), **options)
    assert report.passed, str(report)


def uniform(*shape):
    return torch.rand(shape) * 2 - 1


@pytest.mark.parametrize("seed", range(300))
def test_convolutions(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    axes, groups = seed % 3 + 1, draw.choice([1, 1, 2, 5])
    channels, outputs = draw.randint(1, 35), groups * draw.randint(1, 9)
    taps, strides, dilations = ([draw.randint(1, 3) for _ in range(axes)] for _ in range(3))
    pads = [draw.randint(0, 2) for _ in range(2 * axes)]
    extents = [(tap - 1) * step + draw.randint(1, 7) for tap, step in zip(taps, dilations)]
    x = uniform(draw.randint(1, 3), groups * channels, *extents)
    weight = uniform(outputs, channels, *taps)

    def peer(x, weight, bias):
        last_first = [pad for axis in reversed(range(axes)) for pad in pads[2 * axis :][:2]]
        padded = functional.pad(x, last_first)
        return CONVOLUTIONS[axes](padded, weight, bias, strides, 0, dilations, groups)

    options = {"strides": [1, 1, *strides], "dilations": [1, 1, *dilations]}
    options |= {"pads": pads, "groups": groups}
    op = "Conv3DV2" if axes == 3 else "Conv2DV2"
    check(op, [x, weight, uniform(outputs)], options, peer, weight[0].numel())


@pytest.mark.parametrize("seed", range(200))
def test_gemm(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    m, k, n = (draw.randint(1, 90) for _ in range(3))
    batch = draw.choice([(), (3,)])
    options = {key: draw.choice([0, 1, -0.7, 2]) for key in ("alpha", "beta")}
    switches = {key: draw.random() < 0.5 for key in ("transpose_a", "transpose_b")}
    sums_batches = bool(batch) and draw.random() < 0.5
    a = uniform(*batch, *((k, m) if switches["transpose_a"] else (m, k)))
    b = uniform(*batch, *((n, k) if switches["transpose_b"] else (k, n)))
    c = uniform(*draw.choice([(n,), (m, 1), (m, n)]))

    def peer(a, b, c):
        function = torch.addbmm if sums_batches else torch.baddbmm if batch else torch.addmm
        a, b = (x.mT if turned else x for x, turned in zip((a, b), switches.values()))
        return function(c, a, b, **options)

    check("GemmV3", [a, b, c], options | switches | {"sum_batches": sums_batches}, peer, 3 * k)
