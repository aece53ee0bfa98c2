"""TTK tables and ATK files, as people write and save them. Run after the build."""

import csv
import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

NPUREF = Path(__file__).parents[2] / "bazel-bin/cli/npuref"
PRODUCT = {
    "testcase_name": "good",
    "op_name": "mat_mul_v3",
    "input_shapes": "((4, 6), (5, 6), None)",
    "input_dtypes": "'float32'",
    "output_shapes": "((4, 5),)",
    "output_dtypes": "('float32',)",
    "attributes": "{'transpose_x2': True, '#remark': 'a, b'}",
    "input_data_ranges": "((1, 2), (3, 3))",
}


def run(line, status=0):
    done = subprocess.run([NPUREF, *line.split()], check=False, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout) if "--json" in line else done.stdout + done.stderr


def table(*rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: 0 for row in rows for key in row}), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write(*rows, flags=""):
    Path("cases.csv").write_text(table(*rows))
    return run(f"golden cases.csv out --json {flags}")


def values(path, *shape, dtype=np.float32):
    return np.fromfile(f"out/{path}.bin", dtype).reshape(shape)


def test_a_kernels_row_has_its_ranges_and_attributes():
    write(PRODUCT)
    x1, x2 = values("good/input/x1", 4, 6), values("good/input/x2", 5, 6)
    assert 1 <= x1.min() < x1.max() <= 2
    assert (x2 == 3).all()
    np.testing.assert_allclose(values("good/output/y", 4, 5), x1 @ x2.T, rtol=1e-6)


def test_further_numbers_of_a_range_occur():
    write(PRODUCT | {"input_data_ranges": "((1, 2, -7, inf),)"})
    assert {-7, np.inf} <= set(values("good/input/x1", -1).tolist())


def test_a_rows_tolerances_become_its_rule():
    write(PRODUCT | {"precision_tolerances": "((0.1, 0),)"})
    Path("device/good").mkdir(parents=True)
    for factor, status in [(1.05, 0), (1.2, 1)]:
        (values("good/output/y", -1) * np.float32(factor)).tofile("device/good/y.bin")
        run("compare out device", status)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"is_enabled": "False"}, "disabled"),
        ({"op_name": "softmax_v2"}, "softmax_v2"),
        ({"input_shapes": "((4, 6), (5, 7))"}, "7"),
        ({"output_shapes": "((4, 9),)"}, "9"),
        ({"input_shapes": "((4, 6), (5, 6)"}, "input_shapes"),
        ({"input_shapes": "(" * 5000}, "nested"),
        ({"input_shapes": "((400000, 600000), (5, 600000))", "output_shapes": ""}, "limit"),
        ({"input_dtypes": "('float17',)"}, "float17"),
        ({"attributes": "open('ran', 'w')"}, "attributes"),
        ({"testcase_name": "../escape"}, "escape"),
        ({"testcase_name": "good"}, "good"),
    ],
)
def test_a_bad_row_is_skipped_with_its_line_and_spoils_no_other(change, reason):
    rows = [PRODUCT, PRODUCT | {"testcase_name": "bad"} | change, PRODUCT | {"testcase_name": "z"}]
    (skipped,) = write(*rows)["skipped"]
    assert skipped["reason"].startswith("line 3: ")
    assert reason in skipped["reason"]
    assert sorted(path.name for path in Path().iterdir()) == ["cases.csv", "out"]
    assert sorted(path.name for path in Path("out").iterdir()) == ["good", "suite.json", "z"]
    listed = run("golden cases.csv --list --json")
    assert [case["computable"] for case in listed["cases"]] == [True, False, True]


def test_a_file_with_no_good_row_is_an_error_and_writes_nothing():
    Path("cases.csv").write_text(table(PRODUCT | {"op_name": "softmax_v2"}))
    assert "softmax_v2" in run("golden cases.csv out", 2)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "saved",
    [
        table(PRODUCT).encode("utf-8-sig"),
        table(PRODUCT, delimiter="\t").encode("utf-16"),
        table(PRODUCT, delimiter=";", quoting=csv.QUOTE_ALL).encode(),
        table(PRODUCT, lineterminator="\r").encode(),
        b"sep=;\n" + table(PRODUCT, delimiter=";").encode(),
        table(PRODUCT, lineterminator=",,\n").encode() + b",,,,\n\n",
        table(PRODUCT | {"is_enabled": "TRUE", "remark": "two\nlines \u6d4b\u8bd5"}).encode("gbk"),
        table(PRODUCT | {"attributes": "{'transpose' '_x2': 1}"}).encode(),
    ],
)
def test_a_saved_table_reads_as_the_clean_one(saved):
    write(PRODUCT)
    Path("saved.csv").write_bytes(saved)
    run("golden saved.csv again")
    for name in ("input/x1", "output/y"):
        clean, again = (Path(f"{top}/good/{name}.bin").read_bytes() for top in ("out", "again"))
        assert again == clean


def test_a_workbook_is_named_as_one():
    Path("cases.csv").write_bytes(b"PK\3\4" + bytes(40))
    assert "save it as CSV" in run("golden cases.csv out", 2)


def test_a_calls_transposed_view_is_stored_so():
    call = {
        "testcase_name": "mm",
        "api_name": "aclnnMm",
        "tensor_view_shapes": "((4, 6), (6, 5), (4, 5))",
        "tensor_dtypes": "('float32',)",
        "tensor_view_strides": "((6, 1), (1, 6), (5, 1))",
    }
    write(call)
    want = values("mm/input/x1", 4, 6) @ values("mm/input/x2", 5, 6).T
    np.testing.assert_allclose(values("mm/output/y", 4, 5), want, atol=1e-5)


def test_the_replay_folder_has_the_rows_own_order_and_nothing_else():
    write(PRODUCT, flags="--tree ttk")
    files = {path.name: path.read_bytes() for path in Path("out/ttk/good").iterdir()}
    assert files == {
        "input_0_float32.bin": Path("out/good/input/x1.bin").read_bytes(),
        "input_1_float32.bin": Path("out/good/input/x2.bin").read_bytes(),
        "input_2_none.bin": b"",
        "golden_0_float32__shape_4x5.bin": Path("out/good/output/y.bin").read_bytes(),
    }


def atk(call, *inputs):
    cases = [{"id": 7, "aclnn_name": call, "inputs": inputs}, {"id": 8, "aclnn_name": "Einsum"}]
    Path("cases.json").write_text(json.dumps(cases))
    (skipped,) = run("golden cases.json out --json")["skipped"]
    assert "Einsum" in skipped["reason"]


def atk_tensor(name, dtype, *shape, ends=(-1, 1)):
    return {"name": name, "type": "tensor", "dtype": dtype, "shape": shape, "range_values": ends}


def test_an_atk_case_binds_its_tensors_by_position():
    atk(
        "Addmm",
        atk_tensor("self", "fp32", 5, ends=10),
        atk_tensor("mat1", "fp32", 4, 6),
        atk_tensor("mat2", "fp32", 6, 5),
        {"name": "beta", "type": "scalar", "dtype": "fp32", "range_values": [2]},
        {"name": "alpha", "type": "scalar", "dtype": "fp32", "range_values": -1},
    )
    want = 20 - values("aclnnAddmm_7/input/a", 4, 6) @ values("aclnnAddmm_7/input/b", 6, 5)
    np.testing.assert_allclose(values("aclnnAddmm_7/output/y", 4, 5), want, rtol=1e-6)


def test_an_input_of_an_unknown_kind_is_not_dropped():
    inputs = [atk_tensor(name, "fp32", 4, 4) for name in "ABC"]
    inputs[2]["type"] = "tenser"
    Path("cases.json").write_text(json.dumps([{"id": 1, "aclnn_name": "Gemm", "inputs": inputs}]))
    assert "inputs[2].type" in run("golden cases.json out", 2)


@pytest.mark.parametrize(("x1", "x2"), [((4, 2), (16, 1)), ((4, 16), (16, 8))])
def test_int32_operands_hold_int4_packed_or_not(x1, x2):
    operands = atk_tensor("x1", "int32", *x1), atk_tensor("x2", "int32", *x2)
    atk("aclnnQuantMatmulV4", *operands, atk_tensor("scale", "fp32", 8))
    files = json.loads(Path("out/aclnnQuantMatmulV4_7/manifest.json").read_text())["files"]
    assert [(file["dtype"], file["shape"]) for file in files[:2]] == [
        ("int4", [4, 16]),
        ("int4", [16, 8]),
    ]
