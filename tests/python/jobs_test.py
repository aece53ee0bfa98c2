"""The operators, files and jobs of the installed package."""

import gc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import npuref
from npuref.testing import assert_conv2d, assert_matches, assert_matmul

CASE = Path(__file__).parents[2] / "examples/sliced_matmul.json"
RNG = np.random.default_rng(1)


def small(shape, dtype=np.float16):
    """Whole numbers, whose sums are exact in any order."""
    return RNG.integers(-8, 8, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.int8, ml_dtypes.int4])
def test_matmul_takes_plain_transposed_strided_and_stored_operands(dtype):
    a, b = small((2, 6, 40), dtype), small((40, 34), dtype)
    want = a.astype(int) @ b.astype(int)
    stored = npuref.Stored(npuref.convert(b, "ND", "NZ"), "NZ", b.shape)
    for operand in [b, np.asfortranarray(b), np.repeat(b, 2, 1)[:, ::2], stored]:
        got = npuref.matmul(a, operand)
        gc.collect()
        assert got.dtype == (np.int32 if "int" in np.dtype(dtype).name else np.float32)
        assert (got == want).all()


@pytest.mark.parametrize(
    "options",
    [
        {"unit": "exact"},
        {"precision": "tf32", "precision_round": "trunc"},
        {"split_k": 3},
        {"relu": True},
        {"out_dtype": np.float16, "round": "floor", "saturate": True},
        {"out_format": "NZ"},
        {"transpose_a": True},
        {"transpose_b": True},
        {"strategy": ((1, 4), (4, 1)), "devices": 8, "reduce_order": "ring"},
        {"strategy": "((1,4),(4,1))", "reduce_scatter": True, "reduce_dtype": "bfloat16"},
    ],
)
def test_each_matmul_option_is_its_flag(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    a, b, bias = (RNG.random(shape, np.float32) - 0.5 for shape in [(24, 24), (24, 24), 24])
    npuref.save("x.safetensors", {"a": a, "b": b, "bias": bias})
    inputs = ("x.safetensors:a", "x.safetensors:b")
    npuref.run("matmul", *inputs, "y.npy", bias="x.safetensors:bias", **options)
    got = npuref.matmul(a, b, bias=bias, **options)
    assert got.tobytes() == np.load("y.npy").tobytes()
    assert got.tobytes() != npuref.matmul(a, b, bias=bias).tobytes()


def test_matmul_scales():
    a, b, scale = small((3, 8), np.int8), small((8, 5), np.int8), small(5, np.float32)
    assert (npuref.matmul(a, b, scale=scale) == a.astype(int) @ b * scale).all()


def test_conv2d_plain_and_blocked():
    x, w, bias = small((1, 3, 9, 8)), small((4, 3, 3, 3)), small(4, np.float32)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)]).astype(int)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 5), (2, 3))[:, :, ::2, :, :, ::2]
    want = np.einsum("nchwij,ocij->nohw", windows, w.astype(int)) + bias[:, None, None]
    options = {"bias": bias, "strides": (2, 1), "dilations": (1, 2), "pads": (1, 0, 0, 2)}
    assert (npuref.conv2d(x, w, **options) == want).all()
    stored = npuref.Stored(npuref.convert(x, "NCHW", "5HD"), "5HD", x.shape, origin="NCHW")
    got = npuref.conv2d(stored, w, out_format="NHWC", **options)
    assert (got == want.transpose(0, 2, 3, 1)).all()


def test_operators_name_what_is_wrong():
    with pytest.raises(ValueError, match=r"\[2, 3\]"):
        npuref.matmul(small((2, 3)), small((2, 3)))
    with pytest.raises(ValueError, match="b: .*logical shape"):
        npuref.matmul(small((2, 16)), npuref.Stored(small((1, 1, 16, 16)), "NZ"))
    with pytest.raises(ValueError, match="need a strategy"):
        npuref.matmul(small((2, 2)), small((2, 2)), devices=4)
    with pytest.raises(MemoryError):
        npuref.matmul(small((1 << 23, 0)), small((0, 1 << 23)))


def test_a_loaded_array_outlives_its_file_unless_it_is_mapped(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.ones(1 << 16, np.float32))
    own, mapped = npuref.load(path), npuref.load(path, mmap=True)
    np.load(path, mmap_mode="r+")[:] = 2
    assert (mapped == 2).all()
    np.save(path, np.zeros(4))
    assert (own == 1).all() and not own.flags.writeable


def test_files(tmp_path):
    arrays = {"w": small((3, 5), ml_dtypes.bfloat16).T, "b": small(5, np.int8)}
    npuref.save(tmp_path / "m.safetensors", arrays)
    assert npuref.inspect(tmp_path / "m.safetensors")["tensors"]["w"]["shape"] == [5, 3]
    w = npuref.load(f"{tmp_path}/m.safetensors:w")
    gc.collect()
    assert w.dtype == ml_dtypes.bfloat16 and (w == arrays["w"]).all() and not w.flags.writeable

    packed = npuref.Stored(npuref.convert(w, "ND", "NZ"), "NZ", w.shape)
    npuref.save(tmp_path / "m.npr", {"w": packed, "b": arrays["b"]})
    assert npuref.inspect(tmp_path / "m.npr")["tensors"]["w"]["format"] == "FRACTAL_NZ"
    assert npuref.load(f"{tmp_path}/m.npr:w").shape == (1, 1, 16, 16)

    npuref.save(tmp_path / "q.bin", np.array([1, -2, 3], ml_dtypes.int4))
    assert (tmp_path / "q.bin").read_bytes() == b"\xe1\x03"
    assert npuref.load(tmp_path / "q.bin", dtype="int4", shape=[3]).tolist() == [1, -2, 3]
    with pytest.raises(FileNotFoundError, match="absent.npy"):
        npuref.load(tmp_path / "absent.npy")
    with pytest.raises(ValueError, match="q.bin"):
        npuref.save(tmp_path / "q.bin", arrays)
    assert (tmp_path / "q.bin").read_bytes() == b"\xe1\x03"


def test_golden_and_compare_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "output/y.bin" in npuref.golden(CASE, "-golden", threads=2).json["files"]
    data = bytearray(Path("-golden/output/y.bin").read_bytes())
    Path("device").mkdir()
    Path("device/y.bin").write_bytes(data)
    assert_matches(Path("device"), "-golden")
    assert_matches(np.frombuffer(data, np.float16), "-golden")
    assert_matches(Path("-golden/rank_3/output/y.bin").read_bytes(), "-golden", output="rank_3/y")
    data[5001] ^= 0x40
    assert npuref.compare("-golden", data).json["mismatches"] == 1
    Path("device/y.bin").write_bytes(data)
    report = npuref.compare("-golden", "device")
    assert not report and report.json["mismatches"] == 1
    with pytest.raises(AssertionError, match=r"\[28, 20\]"):
        assert_matches("device", "-golden")
    Path("bad.json").write_text(CASE.read_text().replace("MatMul", "MatMull"))
    with pytest.raises(ValueError, match="MatMull"):
        npuref.golden("bad.json", "none")
    assert not Path("none").exists()


def test_assert_matches_on_arrays_speaks_of_logical_elements():
    y = RNG.random((20, 40)).astype(np.float16)
    stored = npuref.convert(y, "ND", "NZ")
    golden = npuref.Stored(stored, "NZ", y.shape)
    assert_matches(stored.tobytes(), golden)
    y[17, 33] += 1
    with pytest.raises(AssertionError, match=r"1 of 800 (.|\n)*\[17, 33\]"):
        assert_matches(npuref.convert(y, "ND", "NZ"), golden)
    with pytest.raises(ValueError, match="the array is float32"):
        assert_matches(y.astype(np.float32), y)


def test_assert_matches_takes_a_rule_and_names_the_cause():
    y = RNG.random((48, 48)).astype(np.float16) + 1
    assert_matches(np.nextafter(y, 9), y, rule="ulp:1")
    assert not npuref.compare(y, np.nextafter(y, 9))
    cause = npuref.compare(y, y.T).json["cause"]
    assert "transpos" in cause
    with pytest.raises(AssertionError, match=cause):
        assert_matches(y.T, y)


def test_plan_matmul():
    plan = npuref.plan_matmul((128, 32), (32, 64), strategy=((2, 2), (2, 1)), devices=4)
    assert plan["dev_matrix"] == [2, 2, 1]


def test_assert_matmul_needs_only_the_operands_and_the_output():
    a = RNG.uniform(-1, 1, (64, 8192)).astype(ml_dtypes.bfloat16)
    b = RNG.uniform(-1, 1, (96, 8192)).astype(ml_dtypes.bfloat16).T
    options = {"strategy": ((1, 8), (8, 1)), "reduce_dtype": a.dtype}

    def device(a):
        parts = zip(np.hsplit(a.astype(np.float32), 8), np.vsplit(b.astype(np.float32), 8))
        return sum((x @ y).astype(a.dtype) for x, y in parts)

    report = assert_matmul(a, b, device(a), **options)
    assert report.json["tensors"][0]["sensitivity"].startswith("would catch one lost k")
    lacking = a.copy()
    lacking[:, 77] = 0
    with pytest.raises(AssertionError):
        assert_matmul(a, b, device(lacking), **options)
    with pytest.raises(ValueError, match=r"bfloat16 \[64, 8192\] and bfloat16 \[8192, 96\]"):
        assert_matmul(a, b, device(a).T)
    with pytest.raises(ValueError, match="bfloat16 .* and float32"):
        assert_matmul(a, b.astype(np.float32), device(a))


def test_assert_matmul_takes_scales_in_any_order_and_assert_conv2d_a_window():
    a, b = small((32, 500), np.int8), small((500, 48), np.int8)
    scale, token = (RNG.uniform(0.1, 1, n).astype(np.float32) for n in (48, 32))
    actual = (a.astype(np.float32) @ b.astype(np.float32)) * (token[:, None] * scale)
    assert_matmul(a, b, actual, scale=scale, token_scale=token)
    with pytest.raises(AssertionError):
        assert_matmul(a, b, actual * np.float32(1.00001), scale=scale, token_scale=token)
    x, w = (RNG.normal(size=s).astype(np.float16) for s in [(2, 8, 9, 9), (6, 8, 3, 3)])
    y = npuref.conv2d(x, w, strides=(2, 1), unit="h100")
    assert_conv2d(x, w, y, strides=(2, 1))
    with pytest.raises(AssertionError):
        assert_conv2d(x, w[:, :, ::-1], y, strides=(2, 1))


def test_a_warning_reaches_the_callers_line_and_a_blind_pass_is_an_error(tmp_path):
    zeros = np.zeros((4, 4), np.float16)
    npuref.save(tmp_path / "zeros.npy", zeros)
    for check in [
        lambda: assert_matmul(zeros, zeros, zeros),
        lambda: assert_matches(zeros, zeros),
        lambda: assert_matches(tmp_path / "zeros.npy", tmp_path / "zeros.npy"),
    ]:
        with pytest.warns(UserWarning, match="all zeros") as caught:
            check()
        assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(ValueError, match="no number but NaN"):
        assert_matmul(zeros + np.nan, zeros, zeros + np.nan)
