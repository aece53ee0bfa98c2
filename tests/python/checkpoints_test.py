"""What the package offers for quantised checkpoints: views, masks, and formats kept with arrays."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import npuref
from npuref.testing import assert_matches

X = np.arange(512, dtype=np.float32).reshape(16, 32)
X_WITH_C0_8 = X.reshape(1, 16, 4, 8).transpose(2, 0, 1, 3).copy()


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "view, formula, shape, data, first",
    [
        ("uint4b8", "ND", (1, 8), "98badcfe", 0),
        ("uint4b8", "C/8, R, C%8", (1, 8), "98badcfe", 0),
        ("uint4", "C, R/8, R%8%2, R%8/2", (8, 1), "a8ecb9fd", 8),
        ("int4", "R/2, C, R%2", (8, 1), "10325476", 0),
    ],
)
def test_a_view_decodes_each_packed_form(view, formula, shape, data, first):
    word = np.frombuffer(bytes.fromhex(data), np.int32).reshape(1, 1)
    want = np.arange(first, first + 8, dtype=np.int8).reshape(shape)
    got = npuref.convert(word, formula, "ND", view=view, shape=shape, cast="int8")
    assert np.array_equal(got, want)
    npuref.save("m.safetensors", {"w": word})
    flags = {"from": formula, "to": "ND", "view": view, "cast": "int8"}
    npuref.run("convert", "m.safetensors:w", "w.npy", shape=shape, **flags)
    assert np.array_equal(np.load("w.npy"), want)
    npuref.save(
        "w.bin",
        npuref.Stored(npuref.convert(want, "ND", formula, cast=view), formula, shape, dtype=view),
    )
    assert Path("w.bin").read_bytes().hex() == data


def test_a_view_grows_or_shrinks_the_last_axis():
    pairs = np.uint8([[0x21, 0x43], [0x65, 0x07]])
    assert npuref.cast(pairs, "int8", view="int4").tolist() == [[1, 2, 3, 4], [5, 6, 7, 0]]
    assert npuref.cast(pairs.T, "int32", view="uint16").tolist() == [[0x6521], [0x0743]]
    npuref.save("p.npy", pairs)
    nibbles = npuref.load("p.npy", view="uint4")
    assert (nibbles.dtype, nibbles.shape) == (ml_dtypes.uint4, (2, 4))
    assert np.array_equal(npuref.cast(nibbles, "uint8", view="uint8"), pairs)
    for read in (
        lambda **o: npuref.load("p.npy", **o),
        lambda **o: npuref.convert(pairs, "ND", "ND", **o),
    ):
        with pytest.raises(ValueError, match="no whole number of int32"):
            read(view="int32")
        with pytest.raises(ValueError, match="4 bytes"):
            read(view="int4", shape=[10])


@pytest.mark.parametrize("dtype", ["int4", "uint4", "uint4b8", "float4_e2m1", "float4_e1m2"])
def test_pairs_of_nibbles_are_not_taken_for_one_in_each_byte(dtype):
    pairs = np.uint8([[0x21, 0x43]])
    with pytest.raises(ValueError, match="view="):
        npuref.cast(pairs, "float32", dtype=dtype)
    with pytest.raises(ValueError, match="view="):
        npuref.save("x.npr", npuref.Stored(pairs, dtype=dtype))
    npuref.cast(np.zeros((1, 2)), dtype, out=pairs)
    assert npuref.cast(pairs, "float32", dtype=dtype).tolist() == [[0, 0]]


def test_uint4b8_is_padded_with_zero_bits():
    stored = npuref.convert(np.zeros((1, 3), np.int8), "ND", "FRACTAL_NZ", cast="uint4b8")
    assert stored.ravel().tolist() == [8] * 3 + [0] * (16 * 64 - 3)


@pytest.mark.parametrize("shape", [(4, 1, 16, 8), (4, 16, 8)])
def test_an_array_of_another_c0_is_refused(shape):
    array = X_WITH_C0_8.reshape(shape)
    np.save("x.npy", array)
    tensor = {"name": "x", "dtype": "float32", "shape": X.shape, "format": "NZ"}
    inputs = [tensor | {"file": "x.npy", "stored": True}]
    for read in (
        lambda: npuref.convert(array, "NZ", "ND", shape=X.shape),
        lambda: npuref.matmul(X.T, npuref.Stored(array, "NZ", X.shape)),
        lambda: npuref.run("convert", "x.npy", "y.npy", "--from=NZ", shape=X.shape),
        lambda: npuref.golden(
            {"op": "TransData", "inputs": inputs, "outputs": [{"name": "y"}]}, "g"
        ),
    ):
        with pytest.raises(ValueError, match="c0=8"):
            read()
    assert np.array_equal(npuref.convert(array, "NZ", "ND", shape=X.shape, c0=8), X)


@pytest.mark.parametrize("shape", [(512,), (2, 16, 16), (16, 32)])
def test_merged_axes_and_the_logical_shape_stay_accepted(shape):
    array = npuref.convert(X, "ND", "NZ").reshape(shape)
    assert np.array_equal(npuref.convert(array, "NZ", "ND", shape=X.shape), X)
    np.save("x.npy", array)
    npuref.run("convert", "x.npy", "y.npy", "--from=NZ", shape=X.shape)
    assert np.array_equal(np.load("y.npy"), X)


def test_load_keeps_the_format_with_the_array():
    npuref.save("w.npr", {"w": npuref.Stored(X_WITH_C0_8, "NZ", X.shape, c0=8)})
    w = npuref.load("w.npr:w", stored=True)
    assert (w.format, w.shape, w.options["c0"]) == ("FRACTAL_NZ", X.shape, 8)
    assert np.array_equal(npuref.convert(w.array, w.format, "ND", shape=w.shape, **w.options), X)
    assert np.array_equal(npuref.matmul(np.eye(16, dtype=np.float32), w), X)


def test_a_case_may_be_a_dict_with_files_from_the_working_folder():
    np.save("a.npy", np.float32([1, 2]))
    a = {"name": "a", "dtype": np.float32, "file": Path("a.npy")}
    b = {"name": "b", "dtype": "float32", "shape": (2,), "values": np.array([0.5, -np.inf])}
    npuref.golden({"op": "Add", "inputs": [a, b], "outputs": [{"name": "y"}]}, "g")
    assert np.fromfile("g/output/y.bin", np.float32).tolist() == [1.5, -np.inf]
    with pytest.raises(FileNotFoundError, match=r"none\.npy"):
        npuref.golden(
            {"op": "Add", "inputs": [a | {"file": "none.npy"}, b], "outputs": [{"name": "y"}]}, "h"
        )


@pytest.mark.parametrize("stored, values", [(True, [0.5, 1, 2, 8]), (False, [128] * 4)])
def test_stored_scales_are_bits_and_others_are_values_with_a_warning(stored, values, recwarn):
    np.save("s.npy", np.uint8([126, 127, 128, 130]))
    scale = {"name": "s", "dtype": "float8_e8m0", "shape": [4], "file": "s.npy", "stored": stored}
    case = {"op": "Cast", "inputs": [scale], "outputs": [{"name": "y", "dtype": "float32"}]}
    npuref.golden(case, "g")
    assert np.fromfile("g/output/y.bin", np.float32).tolist() == values
    assert ['"stored": true' in str(w.message) for w in recwarn] == ([] if stored else [True])


@pytest.mark.parametrize("form", ["arrays", "blocked", "files"])
def test_a_mask_leaves_elements_unjudged_and_the_others_keep_their_places(form):
    used = np.arange(16)[:, None] < 4
    actual = np.where(used, X, np.float32("nan"))

    def compare(**options):
        if form == "files":
            np.save("golden.npy", X)
            np.save("actual.npy", actual)
            return npuref.compare("golden.npy", "actual.npy", mask=used, **options)
        format = "NZ" if form == "blocked" else "ND"
        golden = npuref.Stored(npuref.convert(X, "ND", format), format, X.shape)
        return npuref.compare(golden, npuref.convert(actual, "ND", format), mask=used, **options)

    assert compare()
    actual[3, 20:28] += 1
    report = compare()
    assert (report.passed, report.json["mismatches"]) == (False, 8)
    assert "[3, 20]" in report.text
    # 8 are over 5% of the 128 that are judged, though not of all 512.
    assert not compare(rule="close:0,0.5,0.05")
    assert compare(rule="close:0,0.5,0.07")


def test_a_mask_of_nibbles_and_masks_that_do_not_fit():
    golden = np.array([1, 2, 3], ml_dtypes.int4)
    assert_matches(np.array([1, 7, 3], ml_dtypes.int4), golden, mask=[True, False, True])
    assert not npuref.compare(golden, np.array([1, 2, 4], ml_dtypes.int4), mask=[False, True, True])
    for mask, message in [
        ([False] * 3, "nothing"),
        ([True] * 2, "broadcast"),
        ([1, 0, 1], "not bool"),
    ]:
        with pytest.raises(ValueError, match=message):
            npuref.compare(golden, golden, mask=mask)


@pytest.mark.parametrize("name", ["model", "model.onnx"])
def test_an_onnx_model_is_called_so(name):
    # ir_version 8, a graph named g, and operator set 17.
    Path(name).write_bytes(bytes.fromhex("0808 3a03120167 42021011"))
    for words in (["inspect", name], ["pack", name, "out"]):
        with pytest.raises(ValueError, match="ONNX model, which is not read"):
            npuref.run(*words)


def test_pack_counts_each_source_element_that_a_cast_loses():
    big = np.array([1e5, -1e5, 1e-9, 0, np.inf, 3], ml_dtypes.bfloat16)
    npuref.save("m.safetensors", {"big": big, "small": big[-1:]})
    Path("r.json").write_text(json.dumps({"rules": [{"from": "big", "alias": "twice"}]}))
    for flags in ({"devices": 2}, {"tp": 2, "recipe": "r.json"}):
        with pytest.warns(
            UserWarning, match='"big": as float16, 2 of its values overflow, and 1'
        ) as seen:
            report = npuref.run("pack", "m.safetensors", "p", cast="float16", **flags)
        assert (report.json["overflowed"], report.json["flushed"], len(seen)) == (2, 1, 1)
