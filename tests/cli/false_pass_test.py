"""Only the device's own output counts, as its file describes it. Run after the build."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

NPUREF = Path(__file__).parents[2] / "bazel-bin/cli/npuref"
A = {"name": "a", "dtype": "float16", "shape": [32, 40]}
B = {"name": "b", "dtype": "float16", "shape": [40, 48]}


def run(line, status=0):
    done = subprocess.run([NPUREF, *line.split()], check=False, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def golden(words="g", status=0, **keys):
    case = {"op": "MatMul", "inputs": [A, B], "outputs": [{"name": "y"}]} | keys
    Path("case.json").write_text(json.dumps(case))
    return run(f"golden case.json {words}", status)


def test_a_copy_of_a_samples_tree_is_no_device_output():
    golden("g --tree samples")
    shutil.copytree("g", "device")
    assert "has no output/output.bin" in run("compare g device", 2)
    shutil.copy("g/output/golden.bin", "device/output/output.bin")
    run("compare g device")


def test_two_files_for_one_output_must_be_equal():
    golden()
    shutil.copytree("g", "device")
    shutil.copy("g/output/y.bin", "device/y.bin")
    run("compare g device")
    Path("device/y.bin").write_bytes(bytes(32 * 48 * 4))
    assert "either could be the device's" in run("compare g device", 2)


def test_a_rank_without_a_golden_is_named():
    golden("device", strategy=[[2, 1], [1, 1]])
    run("golden case.json g --rank 0")
    assert "not judged, for want of a golden: rank_1" in run("compare g device")
    run("golden case.json g --rank 1")
    assert "not judged" not in run("compare g device")


def test_a_file_is_read_as_it_describes_itself():
    golden()
    y = np.fromfile("g/output/y.bin", np.float32).reshape(32, 48)
    for array in (y, y.ravel(), y[None], y.ravel().view(np.uint8)):
        np.save("y.npy", array)
        run("compare g y.npy")
    for array in (y.reshape(48, 32), y.view(np.int32)):
        np.save("y.npy", array)
        assert "but the golden is float32 [32, 48]" in run("compare g y.npy", 2)

    golden("nz", outputs=[{"name": "y", "format": "FRACTAL_NZ"}])
    stored = np.fromfile("nz/output/y.bin", np.float32)
    for array, status in [(y, 0), (stored, 0), (stored.reshape(32, 48), 1)]:
        np.save("y.npy", array)
        run("compare nz y.npy", status)


def test_integers_may_hold_the_bits_of_a_type_that_numpy_lacks():
    golden(outputs=[{"name": "y", "dtype": "bfloat16"}])
    bits = np.fromfile("g/output/y.bin", np.uint16).reshape(32, 48)
    np.save("bits.npy", bits)
    np.save("half.npy", bits.view(np.float16))
    run("compare g bits.npy")
    run("compare g half.npy", 2)


@pytest.mark.parametrize(
    ("values", "narrow"),
    [(np.int32([5, 1000]), np.int8), (np.int32([5, -1]), np.uint32), ([5, 0.25], np.int64)],
)
def test_a_golden_is_cast_to_integers_only_if_no_value_changes(values, narrow):
    np.save("golden.npy", values)
    np.save("device.npy", np.asarray(values).astype(narrow))
    assert "cannot hold the golden's" in run("compare golden.npy device.npy", 2)
    np.save("golden.npy", values[:1])
    np.save("device.npy", np.asarray(values[:1]).astype(narrow))
    run("compare golden.npy device.npy")


def test_a_ranks_golden_refuses_an_input_file_that_has_changed():
    random = np.random.default_rng(1)
    np.save("a.npy", random.random((32, 40)).astype(np.float16))
    keys = {"inputs": [{"name": "a", "file": "a.npy"}, B], "strategy": [[2, 1], [1, 1]]}
    golden("g --rank 0", **keys)
    golden("device --rank 0", **keys, unit="h100")
    assert "within rule residual" in run("compare g device")
    np.save("a.npy", random.random((32, 40)).astype(np.float16))
    run("golden case.json device --rank 0")
    assert "a.npy has changed" in run("compare g device", 2)

    manifest = json.loads(Path("g/manifest.json").read_text())
    del manifest["input_files"]
    Path("g/manifest.json").write_text(json.dumps(manifest))
    assert "has no checksum" in run("compare g device")


def test_an_error_removes_the_last_reports_and_no_other_file():
    golden()
    run("compare g g --junit r.xml --html r.html")
    run("compare g absent --junit r.xml --html r.html", 2)
    assert not list(Path().glob("r.*"))
    run("compare g absent --junit case.json", 2)
    assert Path("case.json").exists()


@pytest.mark.parametrize(
    ("dtype", "values", "message"),
    [
        ("int8", [[1, 2, 3], [4]], "nested as [2, 2]"),
        ("int8", [[1, 2, 3, 4]], "nested as [2, 2]"),
        ("int8", [1, 2, [3, 4]], "one flat list"),
        ("int8", [1, 2, 3, 128], "int8 cannot hold 128"),
        ("uint8", [1, 2, 3, -1], "uint8 cannot hold -1"),
        ("int32", [1, 2, 3, "nan"], "int32 cannot hold"),
        ("int64", [1, 2, 3.0, 2**53 + 1], "kept exactly only"),
    ],
)
def test_listed_values_are_kept_or_refused(dtype, values, message):
    x = {"name": "x", "dtype": dtype, "shape": [2, 2]}
    assert message in golden(status=2, op="TransData", inputs=[x | {"values": values}])
    golden(op="TransData", inputs=[x | {"values": [[0, 1], [2, 127]]}])
    assert np.fromfile("g/output/y.bin", dtype).tolist() == [0, 1, 2, 127]


def test_a_private_file_of_a_golden_stays_private():
    golden()
    Path("g/input/a.bin").chmod(0o600)
    golden(seed=2)
    assert Path("g/input/a.bin").stat().st_mode & 0o777 == 0o600
