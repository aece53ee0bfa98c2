"""Each quantiser against its formula, written out in numpy, on seeded shapes."""

import ml_dtypes
import numpy as np
import pytest

import npuref

F32 = np.float32
NARROW = {
    "int8": (np.int8, 127),
    "int4": (ml_dtypes.int4, 7),
    "float8_e4m3fn": (ml_dtypes.float8_e4m3fn, 448),
    "float8_e5m2": (ml_dtypes.float8_e5m2, 57344),
    "float4_e2m1": (ml_dtypes.float4_e2m1fn, 6),
}


@pytest.fixture(params=range(6))
def rng(request):
    return np.random.default_rng(request.param)


def floats(rng, *shape, size=4):
    dtype = [np.float16, ml_dtypes.bfloat16, F32][rng.integers(3)]
    return rng.normal(0, size, shape).astype(dtype)


def any_x(rng):
    return floats(rng, 2, rng.integers(2, 9), 2 * rng.integers(1, 90))


def narrowed(values, name, rounding=np.rint):
    dtype, largest = NARROW[name]
    values = np.nan_to_num(values, nan=0, posinf=1e30, neginf=-1e30)
    if name.startswith("int"):
        return np.clip(rounding(values), -largest - 1, largest).astype(np.int8).astype(dtype)
    return np.clip(values, -largest, largest).astype(dtype)


def assert_same(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


@pytest.mark.parametrize(
    ("mode", "rounding"),
    [("round", np.rint), ("floor", np.floor), ("ceil", np.ceil), ("trunc", np.trunc)],
)
def test_ascend_quant(rng, mode, rounding):
    x = any_x(rng)
    got = npuref.call("AscendQuant", x, scale=4.5, offset=-3, sqrt_mode=True, round_mode=mode)
    assert_same(got, narrowed(x.astype(F32) * F32(20.25) + F32(-3), "int8", rounding))


@pytest.mark.parametrize("dst_type", ["int8", "int4", "float8_e4m3fn"])
def test_ascend_quant_v2_along_either_axis(rng, dst_type):
    x = any_x(rng)
    axis = int(rng.choice([-1, -2]))
    scale, offset = rng.normal(0, 3, (2, x.shape[axis])).astype(x.dtype)
    got = npuref.call("AscendQuantV2", x, scale, offset, axis=axis, dst_type=dst_type)
    scale, offset = (v.astype(F32).reshape([-1] + [1] * (-1 - axis)) for v in (scale, offset))
    assert_same(got, narrowed(x.astype(F32) * scale + offset, dst_type))


def test_quantize_divides(rng):
    x = any_x(rng)
    scales = rng.uniform(0.01, 0.2, x.shape[1]).astype(F32)
    zeros = rng.integers(-9, 9, x.shape[1], np.int32)
    got = npuref.call("Quantize", x, scales, zeros, dtype="torch.qint8")
    assert_same(got, narrowed(x.astype(F32) / scales[:, None] + zeros.astype(F32)[:, None], "int8"))


def test_group_quant_gives_each_group_its_row_of_scales(rng):
    x, scale = floats(rng, 9, 50), floats(rng, 3, 50)
    got = npuref.call("GroupQuant", x, scale, np.array([4, 4, 9], np.int32))
    assert_same(got, narrowed(x.astype(F32) * np.repeat(scale.astype(F32), [4, 0, 5], 0), "int8"))


def test_the_dequantisers(rng):
    x = rng.integers(-128, 128, (7, 50), np.int8)
    scale, offset, tokens = (rng.normal(size=count).astype(F32) for count in (50, 50, 7))
    got = npuref.call("AscendAntiQuant", x, scale=0.3, offset=2, sqrt_mode=True)
    assert_same(got, (x + F32(2)) * F32(0.3) * F32(0.3))
    got = npuref.call("AscendAntiQuantV2", x, scale, offset)
    assert_same(got, ((x + offset) * scale).astype(np.float16))
    sums = x.astype(np.int32) * 9
    got = npuref.call("DequantBias", sums, scale, tokens, offset)
    assert_same(got, (sums.astype(F32) * scale * tokens[:, None] + offset).astype(np.float16))


def test_a_packed_scale_has_its_three_fields():
    scale, offset = np.array([0.1], F32), np.array([-2.5, 300], F32)
    top = int(scale.view(np.uint32)[0]) & 0xFFFFE000
    want = [top | (whole & 0x1FF) << 37 | 1 << 46 for whole in (-2, 255)]
    assert npuref.call("TransQuantParamV2", scale, offset).tolist() == want


@pytest.mark.parametrize(
    ("mode", "axes"), [("pertoken", -1), ("perchannel", -2), ("pertensor", None)]
)
def test_dynamic_quant_v2(rng, mode, axes):
    x = any_x(rng)
    y, scale, offset = npuref.call("DynamicQuantV2", x, quant_mode=mode)
    values = x.astype(F32)
    high, low = values.max(axes, keepdims=True), values.min(axes, keepdims=True)
    want_scale = (high - low) * (1 / F32(255))
    want_offset = 127 - high / want_scale
    assert_same(scale.ravel(), want_scale.ravel())
    assert_same(offset.ravel(), want_offset.ravel())
    assert_same(y, narrowed(values / want_scale + want_offset, "int8"))


def test_a_blocks_scale_ignores_its_infinities():
    x = np.array([[1, np.inf, -896, 2, 0.875]], np.float16)
    y, scale = npuref.call("DynamicBlockQuant", x, col_block_size=4, dst_type="float8_e4m3fn")
    assert scale.tolist() == [[2, 2**-9]]
    assert y.astype(F32).tolist() == [[0.5, 448, -448, 1, 448]]


@pytest.mark.parametrize("dst_type", ["float4_e2m1", "float8_e4m3fn", "float8_e5m2"])
def test_mx_there_and_back(rng, dst_type):
    blocks = int(rng.integers(1, 6))
    x = floats(rng, 5, 32 * blocks)
    y, pairs = npuref.call("DynamicMxQuant", x, dst_type=dst_type)
    values = x.astype(F32).reshape(5, blocks, 32)
    exponents = np.frexp(abs(values).max(-1))[1] - np.frexp(NARROW[dst_type][1])[1]
    scales = np.ldexp(F32(1), exponents)[..., None]
    assert pairs.shape == (5, (blocks + 1) // 2, 2)
    assert_same(pairs.reshape(5, -1)[:, :blocks].astype(F32), scales[..., 0])
    assert_same(y, narrowed(values / scales, dst_type).reshape(x.shape))
    back = npuref.call("AntiMxQuant", y, pairs, dst_type="float32")
    assert_same(back, (y.astype(F32).reshape(values.shape) * scales).reshape(x.shape))


def test_a_cast_to_hifloat8_breaks_ties_away_from_zero_unless_told():
    ties = np.array([1.0625, 18], F32)
    for mode, want in [({}, [1.125, 20]), ({"round": "rint"}, [1, 16])]:
        bits = npuref.cast(ties, "hifloat8", **mode)
        assert npuref.cast(bits, "float32", dtype="hifloat8").tolist() == want
