"""The vendor's products and convolutions: numpy plays a correct device, and then faulty ones."""

import itertools
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import npuref

F32 = np.float32
EXAMPLES = {entry["name"]: json.loads(entry["example"]) for entry in npuref.operators()}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tensor(name, dtype, *shape, **keys):
    return {"name": name, "role": name, "dtype": dtype, "shape": shape, **keys}


def golden(op, inputs, folder="golden", output=None, **keys):
    """Writes it, and gives the inputs as float32, with a first axis for any ranks."""
    case = {"op": op, "inputs": inputs, "outputs": [{"name": "y", **(output or {})}], **keys}
    Path("case.json").write_text(json.dumps(case))
    npuref.golden("case.json", folder)
    arrays = []
    for item in inputs:
        dtype = getattr(ml_dtypes, item["dtype"], item["dtype"])
        paths = sorted(Path(folder).glob(f"**/input/{item['name']}.bin"))
        ranks = [np.fromfile(path, dtype).reshape(item["shape"]).astype(F32) for path in paths]
        arrays.append(np.stack(ranks) if "devices" in keys else ranks[0])
    return arrays


def judged(y, dtype):
    """A list has a result for each rank."""
    places = {f"rank_{r}": own for r, own in enumerate(y)} if isinstance(y, list) else {"": y}
    for place, values in places.items():
        folder = Path("device", place, "output")
        folder.mkdir(parents=True, exist_ok=True)
        values.astype(getattr(ml_dtypes, dtype, dtype)).tofile(folder / "y.bin")
    return npuref.compare("golden", "device")


def check_devices(dtype, correct, *faulty):
    report = judged(correct, dtype)
    assert report.passed, str(report)
    for index, y in enumerate(faulty):
        assert not judged(y, dtype).passed, f"faulty device {index}"


def rounded(values, dtype):
    return values.astype(dtype).astype(F32)


def with_fraction_bits(values, bits):
    unit = 1 << (23 - bits)
    return ((values.view(np.int32) + unit // 2) & -unit).view(F32)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_gemm(dtype):
    shapes = {"a": (48, 200), "b": (40, 200), "c": (1, 40)}
    inputs = [tensor(name, dtype, *shape) for name, shape in shapes.items()]
    a, b, c = golden("GemmV3", inputs, alpha=0.3, beta=-2, transpose_b=True)
    alpha = F32(0.3)
    check_devices(
        dtype,
        alpha * (a @ b.T) - 2 * c,
        alpha * (a @ b.T - 2 * c),
        alpha * (a[:, :-1] @ b.T[:-1]) - 2 * c,
    )


def test_a_term_whose_factor_is_zero_is_left_out():
    ones, nans = np.ones((2, 2), F32), np.full((2, 2), np.nan, F32)
    assert (npuref.call("GemmV3", ones, ones, nans, beta=0) == 2).all()
    assert (npuref.call("GemmV3", nans, ones, ones, alpha=0, beta=3) == 3).all()


@pytest.mark.parametrize("bits", [10, 11])
def test_hf32_may_keep_ten_bits_or_eleven_but_not_seven(bits):
    inputs = [tensor("x1", "float32", 48, 200), tensor("x2", "float32", 200, 40)]
    operands = golden("MatMulV3", inputs, enable_hf32=True)
    products = [np.matmul(*(with_fraction_bits(x, n) for x in operands)) for n in (bits, 7)]
    check_devices("float32", *products)


def test_a_fused_product_is_cast_before_its_factor():
    shapes = {"x1": (48, 200), "x2": (200, 40), "x3": (48, 40)}
    inputs = [tensor(name, "float16", *shape) for name, shape in shapes.items()]
    a, b, factor = golden("FusedMatMul", inputs, fused_op_type="mul")
    check_devices("float16", rounded(a @ b, np.float16) * factor, a @ b + factor)


def test_narrow_weights_in_groups():
    inputs = [
        tensor("x", "float16", 24, 96),
        tensor("weight", "int8", 96, 40),
        tensor("antiquant_scale", "float16", 3, 40),
    ]
    x, weight, scale = golden("WeightQuantBatchMatmulV2", inputs, antiquant_group_size=32)
    correct, reversed_groups = (
        x @ rounded(weight * np.repeat(scales, 32, 0), np.float16)
        for scales in (scale, scale[::-1])
    )
    check_devices("float16", correct, reversed_groups)


def experts(counts, **keys):
    inputs = [
        tensor("x", "bfloat16", 40, 200),
        tensor("weight", "bfloat16", 3, 200, 48),
        tensor("group_list", "int64", 3, values=counts),
    ]
    x, weight, _ = golden("GroupedMatmul", inputs, group_type=0, group_list_type=1, **keys)

    def device(own_counts, depth=200):
        expert_of_row = np.repeat(range(3), own_counts)
        y = np.full((40, 48), np.nan, F32)
        for row, expert in enumerate(expert_of_row):
            y[row] = x[row, :depth] @ weight[expert, :depth]
        return y

    return device


def test_groups_of_rows_and_the_unwritten_rows_after_them():
    device = experts([17, 0, 20])
    check_devices("bfloat16", device([17, 0, 20]), device([16, 0, 21]), device([17, 0, 19]))


def test_a_grouped_products_failure_gets_its_cause():
    device = experts([17, 3, 20])
    assert judged(device([17, 3, 20], 192), "bfloat16").json["cause"] == "k-tail"


def test_groups_along_k_give_zeros_for_an_empty_one():
    x, weight = np.random.default_rng(1).integers(-3, 4, (2, 9, 5)).astype(np.float16)
    ends = np.array([4, 4, 9])
    y = npuref.call("GroupedMatmul", x, weight, group_list=ends, group_type=2, transpose_x=True)
    want = [x[begin:end].T @ weight[begin:end] for begin, end in [(0, 4), (4, 4), (4, 9)]]
    np.testing.assert_array_equal(y, want)


@pytest.mark.parametrize("ends", [[5, 4], [-1, 9], [4, 10]])
def test_groups_that_fall_or_overrun_are_refused(ends):
    x, weight = np.ones((9, 5), np.float16), np.ones((2, 5, 3), np.float16)
    with pytest.raises(ValueError, match="group_list"):
        npuref.call("GroupedMatmul", x, weight, group_list=np.array(ends), group_type=0)


@pytest.mark.parametrize("op", ["MatmulAllReduce", "MatmulReduceScatter"])
def test_each_rank_adds_its_own_bias_before_the_sum(op):
    shapes = {"x1": (32, 100), "x2": (100, 40), "bias": (40,)}
    inputs = [tensor(name, "float16", *shape) for name, shape in shapes.items()]
    a, b, bias = golden(op, inputs, devices=4)

    def shared(own_results):
        total = sum(own_results[::-1].astype(np.float16))
        return [total] * 4 if op == "MatmulAllReduce" else np.split(total, 4)

    own = a @ b + bias[:, None]
    check_devices("float16", shared(own), shared(own[1:]), shared(a @ b + bias[0] / 4))


def convolved(x, filter, strides, pads):
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[::2], pads[1::2])])
    windows = np.lib.stride_tricks.sliding_window_view(x, filter.shape[2:], (2, 3, 4))
    steps = tuple(slice(None, None, stride) for stride in strides)
    return np.einsum("ncdhwijk,ocijk->nodhw", windows[(slice(None),) * 2 + steps], filter)


def test_a_convolution_over_three_axes():
    inputs = [
        tensor("x", "float16", 2, 20, 5, 7, 6, format="NCDHW"),
        tensor("filter", "float16", 8, 20, 2, 3, 3, format="NCDHW"),
    ]
    x, filter = golden("Conv3DV2", inputs, strides=[1, 1, 1, 2, 1], pad_mode="SAME")
    check_devices(
        "float16",
        convolved(x, filter, [1, 2, 1], [0, 1, 1, 1, 1, 1]),
        convolved(x, filter, [1, 2, 1], [1, 0, 1, 1, 1, 1]),
        convolved(x[:, :16], filter[:, :16], [1, 2, 1], [0, 1, 1, 1, 1, 1]),
    )


@pytest.mark.parametrize(
    "op",
    ["MatMulV3", "FusedMatMul", "GemmV3", "GroupedMatmul", "Conv2DV2", "Conv3DV2"]
    + ["WeightQuantBatchMatmulV2", "MatmulAllReduce", "MatmulReduceScatter", "AllGatherMatmul"],
)
def test_exact_sums_give_the_same_bytes_on_every_unit(op):
    results = set()
    for name, unit in enumerate(["fp32", "exact", "block=8,align=23"]):
        case = EXAMPLES[op] | {"op": op, "unit": unit, "exact_sums": True}
        Path("case.json").write_text(json.dumps(case))
        npuref.golden("case.json", str(name))
        files = sorted(Path(str(name)).glob("**/output/y.bin"))
        results.add(b"".join(path.read_bytes() for path in files))
    (only,) = results
    assert len(set(only)) > 4


def test_two_single_scales_of_a_float_product_are_merged_and_cut():
    one = np.ones((1, 1), ml_dtypes.float8_e4m3fn)
    y = npuref.matmul(one, one, scale=np.array([0.1], F32), token_scale=np.array([3], F32))
    assert y.item() == 0.2998046875


def packed(bits):
    return np.array([0x3F800000 | bits], np.uint64)


def test_a_uint8_result_is_clamped():
    a, b = np.array([[-10], [10], [30]], np.int8), np.array([[10]], np.int8)
    y = npuref.matmul(a, b, scale=packed(0), out_dtype="uint8")
    assert y.ravel().tolist() == [0, 100, 255]


@pytest.mark.parametrize(("bits", "text"), [(0, "bit 46"), (1 << 46 | 1 << 36, "bit 36")])
def test_bits_of_a_packed_scale_that_do_not_act_here_get_a_warning(bits, text):
    one = np.ones((1, 1), np.int8)
    with pytest.warns(UserWarning, match=text):
        npuref.matmul(one, one, scale=packed(bits), out_dtype="int8")


@pytest.mark.parametrize(("depth", "op"), itertools.product([64, 80], ["MatMul", "vendor"]))
def test_mx_scales_are_read_in_pairs(depth, op):
    rng = np.random.default_rng(1)
    quantised = []
    for axis, shape in [(-1, (6, depth)), (0, (depth, 10))]:
        x = (rng.normal(size=shape) * np.exp2(rng.integers(-4, 4, shape))).astype(np.float16)
        y, scale = npuref.call("DynamicMxQuant", x, axis=axis, dst_type="float8_e4m3fn")
        back = npuref.call("AntiMxQuant", y, scale, axis=axis, dst_type="float32")
        quantised.append((y, scale, back))
    (a, a_scale, wide_a), (b, b_scale, wide_b) = quantised
    if op == "MatMul":
        y = npuref.matmul(a, b, a_scale=a_scale, b_scale=b_scale)
    else:
        y = npuref.call(
            "QuantBatchMatmulV3", a, b, b_scale, pertoken_scale=a_scale, dtype="float32"
        )
    np.testing.assert_array_equal(y, npuref.matmul(wide_a, wide_b))


def test_a_chains_sum_is_cast_to_its_addends_type():
    shapes = {"a": (4, 9), "b": (9, 5), "c": (4, 5)}
    inputs = [{"name": name, "dtype": "float16", "shape": shape} for name, shape in shapes.items()]
    a, b, c = golden("Own", inputs, **{"as": "MatMul+Add"})
    want = npuref.matmul(a, b).astype(np.float16) + c.astype(np.float16)
    assert Path("golden/output/y.bin").read_bytes() == want.tobytes()


@pytest.mark.parametrize("name", ["quantised_linear", "mixture_of_experts"])
def test_the_examples(name):
    npuref.golden(Path(__file__).parents[2] / f"examples/{name}.json", "golden")
    assert npuref.compare("golden", "golden").passed
