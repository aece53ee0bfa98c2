"""The binary against numpy, ml_dtypes and safetensors. Run by .ci/run, after the build."""

import json
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

NPUREF = Path(__file__).parents[2] / "bazel-bin/cli/npuref"
FLOATS = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "float8_e8m0fnu"]


def npuref(*words):
    return subprocess.run([NPUREF, *words], check=True, capture_output=True, text=True).stdout


def dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def cast(folder, values, name):
    np.save(folder / "in.npy", values)
    words = ["--dtype", values.dtype.name, "--cast", name]
    npuref("convert", folder / "in.npy", folder / "out.npy", *words)
    return np.load(folder / "out.npy").view(dtype(name))


def assert_same(got, want):
    """Equal values and signs, with any NaN for any other."""
    got, want = got.astype(np.float64), want.astype(np.float64)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FLOATS)
def test_float32_rounds_as_ml_dtypes_does(tmp_path, name):
    high = np.arange(2**16, dtype=np.uint32)[:, None] << 16
    low = np.array([0, 1, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001], np.uint32)
    values = (high | low).ravel().view(np.float32)
    if name == "float4_e2m1fn":  # It has no NaN: we give +0, and ml_dtypes -0.
        values = values[~np.isnan(values)]
    if name == "float8_e8m0fnu":  # ml_dtypes rounds all of (2^-127, 2^-126) up.
        values = values[~((values > 2.0**-127) & (values < 1.5 * 2.0**-127))]
    assert_same(cast(tmp_path, values, name), values.astype(dtype(name)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [*FLOATS, "int4"])
def test_every_code_means_what_ml_dtypes_says(tmp_path, name):
    size = dtype(name).itemsize
    count = 16 if name in ("int4", "float4_e2m1fn") else 256**size
    values = np.arange(count).astype(f"u{size}").view(dtype(name))
    assert_same(cast(tmp_path, values, "float32"), values.astype(np.float32))


@pytest.mark.parametrize("name", ["float64", "float16", "int64", "uint16", "bool", "complex64"])
def test_files_pass_both_ways(tmp_path, name):
    values = (np.arange(24).reshape(2, 3, 4) % 7).astype(name)
    swapped = values.astype(values.dtype.newbyteorder(">"))
    for saved in (values, np.asfortranarray(values), np.asfortranarray(swapped)):
        np.save(tmp_path / "x.npy", saved)
        npuref("convert", tmp_path / "x.npy", tmp_path / "ours.safetensors")
        np.testing.assert_array_equal(
            load_file(tmp_path / "ours.safetensors")["x"], values, strict=True
        )
    save_file({"x": values, "other": values[0].copy()}, tmp_path / "theirs.safetensors")
    npuref("convert", f"{tmp_path}/theirs.safetensors:x", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), values, strict=True)


def test_a_sliced_golden_is_numpys_product(tmp_path):
    npuref("golden", NPUREF.parents[2] / "examples/sliced_matmul.json", tmp_path)
    files = {e["file"]: e for e in json.loads((tmp_path / "manifest.json").read_text())["files"]}

    def read(file):
        entry = files["rank_2/" + file]
        data = np.fromfile(tmp_path / entry["file"], entry["dtype"]).reshape(entry["storage_shape"])
        return data.transpose(1, 2, 0, 3).reshape(entry["shape"]).astype(np.float64)

    product = read("input/a.bin") @ read("input/b.bin").T
    np.testing.assert_allclose(read("output/y.partial.bin"), product, atol=1e-5)
