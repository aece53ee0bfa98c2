"""What outside tools really write and expect. Run after the build."""

import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

NPUREF = Path(__file__).parents[2] / "bazel-bin/cli/npuref"
TIME = 1_750_000_000_000_000
TYPES = {"float32": 1, "float16": 2, "int32": 7}
NHWC, ND, NC1HWC0, FRACTAL_Z, FRACTAL_Z_G, NCL = 1, 2, 3, 4, 39, 47
FRACTIONS = np.array([2.5, 3.5, -1.7, 0.9], np.float32)


def run(line, status=0, env=None):
    words = [NPUREF, *line.split()]
    done = subprocess.run(words, check=False, capture_output=True, text=True, env=env)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def converted(tensor, flags=""):
    run(f"convert {tensor} out.npy {flags}")
    return np.load("out.npy")


def small(*shape):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(np.float16)


def message(**fields):
    """Protobuf, from f1=VALUE and so on. A list repeats its field."""

    def varint(n):
        return bytes([n & 127 | 128]) + varint(n >> 7) if n > 127 else bytes([n])

    out = b""
    for key, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            tag = int(key[1:]) << 3
            if isinstance(value, int):
                out += varint(tag) + varint(value)
            else:
                out += varint(tag | 2) + varint(len(value)) + value
    return out


def dump(name, inputs=(), outputs=(), attribute=None):
    """A tensor is an array, or a dict of `data` and what its header says."""
    sides, data = [[], []], b""
    for side, tensors in enumerate([inputs, outputs]):
        for given in tensors:
            tensor = given if isinstance(given, dict) else {"data": given}
            shape = list(tensor.get("shape", tensor["data"].shape))
            fields = {
                "f1": TYPES[tensor["data"].dtype.name],
                "f2": tensor.get("format", ND),
                "f3": message(f1=shape),
                f"f{5 + side}": tensor["data"].nbytes,
                f"f{6 + side}": message(f1=list(tensor.get("logical", shape))),
            }
            if "origin" in tensor:
                fields["f4"] = message(f4=tensor["origin"])
            sides[side].append(message(**fields))
            data += tensor["data"].tobytes()
    attributes = [message(f1=b"_sgt_json_info", f2=attribute.encode())] if attribute else []
    header = message(f1=b"2.0", f3=sides[1], f4=sides[0], f7=attributes)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(struct.pack("<Q", len(header)) + header + data)
    return name


def msopst(op, inputs, output, attributes=(), flags=""):
    def tensor(dtype, shape, **more):
        return {"format": ["ND"], "type": [dtype], "shape": list(shape)} | more

    case = {
        "case_name": "T",
        "op": op,
        "input_desc": [tensor(*given[:2], **given[2]) for given in inputs],
        "output_desc": [tensor(*output)],
        "attr": [{"name": name, "type": "int", "value": value} for name, value in attributes],
    }
    Path("case.json").write_text(json.dumps([case]))
    run(f"golden case.json g {flags}")
    (path,) = Path("g/test_data/data").glob("*.bin" if flags else "expect/*.bin")
    return np.fromfile(path, inputs[0][0] if flags else output[0]).tolist()


def test_the_vendors_cast_truncates_and_ours_rounds():
    x = ("float32", [4], {"value": FRACTIONS.tolist()})
    assert msopst("Cast", [x], ("int32", [4])) == [2, 3, -1, 0]
    name = dump(f"Cast.c.1.2.{TIME}", [FRACTIONS], [np.array([2, 3, -1, 0], np.int32)])
    assert "rounding trunc" in run(f"check {name}")
    run(f"check {name} --round rint", 1)
    assert converted(f"{name}:input.0", "--cast int32").tolist() == [2, 4, -2, 1]


@pytest.mark.parametrize(
    ("op", "attribute", "want"),
    [
        ("MatMulV3", ("opImplMode", 64), 1 + 2**-11),
        ("BatchMatMulV3", ("enable_hf32", True), 1 + 2**-11),
        ("MatMulV3", ("opImplMode", 1), 1 + 2**-12),
        ("BatchMatMulV3", ("enable_hf32", False), 1 + 2**-12),
    ],
)
def test_msopsts_hf32_rounds_ties_away(op, attribute, want):
    inputs = [("float32", [1, 1], {"value": [[x]]}) for x in (1 + 2**-12, 1)]
    assert msopst(op, inputs, ("float32", [1, 1]), [attribute]) == [want]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_msopsts_complex_inputs_are_real(dtype):
    x = (dtype, [40], {"value_range": [[5, 6]]})
    values = np.array(msopst("Own", [x], ("float32", [1]), flags="--inputs-only"))
    assert len(set(values)) == 40
    assert np.all(abs(values.real - 5.5) <= 0.5)
    assert not values.imag.any()


def test_two_runs_of_mindspore_pair_up():
    header = b"{'descr': '<E2', 'fortran_order': False, 'shape': (1,), }"
    for folder, time, bits in [("a", 1, 0x3FC0), ("b", 7, 0x3FC0), ("c", 9, 0x4000)]:
        Path(folder).mkdir()
        name = f"{folder}/Cast.op0.0.0.{TIME + time}.output.0.DefaultFormat.BFloat16.npy"
        content = struct.pack("<H", len(header)) + header + struct.pack("<H", bits)
        Path(name).write_bytes(b"\x93NUMPY\1\0" + content)
    assert converted(name, "--cast float32").tolist() == [2]
    run("compare a b")
    assert "diverges is Cast.op0" in run("compare a c", 1)


@pytest.mark.parametrize("start", ["aclnnMm_0_L0.MatMulCommon", "L2DfxAbscent_6._L0MatMulV3"])
def test_an_aclnn_launch_is_the_two_nearest_files(start):
    a, b = small(3, 5), small(5, 2)
    first = [dump(f"{start}.1.1.{TIME}", [a, b]), dump(f"{start}.1.1.{TIME + 90}", [], [a @ b])]
    # These inputs are nearer to the first outputs, but come after them.
    second = dump(f"{start}.1.1.{TIME + 91}", [-a, b])
    dump(f"aclnnMm_0_L0.CastAiCore.1.1.{TIME + 92}", [], [-a @ b])
    for path, other in (first, first[::-1]):
        assert other in run(f"check {path}")
    assert "no later one beside it has the outputs" in run(f"check {second}", 2)
    dump(f"{start}.1.1.{TIME + 99}", [], [a @ b])
    run(f"check {second}", 1)
    whole = dump(f"aclnnMm_0_L2.MatMul.1.1.{TIME}", [a, b], [a @ b])
    assert "a whole aclnn call" in run(f"check {whole}", 2)


def test_an_inputs_origin_follows_the_outputs():
    def stored(array, origin, to, number):
        np.save("plain.npy", array)
        data = converted("plain.npy", f"--from {origin} --to {to}")
        return {"data": data, "format": number, "logical": array.shape}

    # The stored shapes also fit NCHW and NHWC.
    x, w = small(1, 3, 3, 3), small(3, 3, 3, 16)
    y = np.einsum("nhwc,hwco->no", x, w).reshape(1, 1, 1, 16)
    inputs = [stored(x, "NHWC", "NC1HWC0", NC1HWC0), stored(w, "HWCN", "FRACTAL_Z", FRACTAL_Z)]
    output = stored(y, "NHWC", "NC1HWC0", NC1HWC0) | {"origin": NHWC}
    name = dump(f"Conv2D.c.1.2.{TIME}", inputs, [output])
    run(f"check {name} --strides 1,1 --pads 0,0,0,0")
    assert np.array_equal(converted(f"{name}:input.0", "--to origin"), x)
    assert np.array_equal(converted(f"{name}:input.1", "--to origin"), w)


def test_formats_without_an_entry_have_their_names():
    a, b = small(2, 3, 5), small(2, 5, 4)
    plain = [{"data": x, "format": NCL} for x in (a, b, a @ b)]
    name = dump(f"BatchMatMul.m.1.2.{TIME}", plain[:2], plain[2:])
    run(f"check {name}")
    assert "NCL" in run(f"inspect {name}")
    name = dump(f"Own.o.1.2.{TIME}", [{"data": a, "format": FRACTAL_Z_G}])
    assert "FRACTAL_Z_G" in run(f"inspect {name}")
    assert np.array_equal(converted(name), a)
    assert "only be copied as it is stored" in run(f"convert {name} x.npy --to ND", 2)


def slices(folder, x, times, lower=3):
    cuts = [(0, 3), (lower, 5)]
    ranges = [[[{"lower": a, "higher": b}, {"lower": 0, "higher": 4}]] for a, b in cuts]
    info = json.dumps({"threadMode": True, "output_tensor_slice": ranges})
    return [
        dump(
            f"{folder}/Relu.r.1.2.{TIME + time}.4.7.{thread}.0",
            [x],
            [{"data": part, "shape": x.shape}],
            info,
        )
        for thread, (time, part) in enumerate(zip(times, [x[:3], x[3:]]))
    ]


def test_a_threads_slice_has_its_own_shape_and_pairs_by_thread():
    x = small(5, 4)
    name = slices("a", x, [0, 1])[1]
    assert np.array_equal(converted(f"{name}:output.0"), x[3:])
    assert np.array_equal(converted(f"{name}:input.0"), x)
    slices("b", x, [1, 0])
    run("compare a b")
    Path(name).rename("a/123")
    Path("a/mapping.csv").write_text(f"123,{Path(name).name}\r\n")
    run("compare a b")
    assert "does not lie within" in run(f"inspect {slices('c', x, [0, 1], lower=9)[1]}", 2)


def test_one_unknown_type_leaves_the_other_safetensors_readable():
    entries = {
        "odd": {"dtype": "F6_E3M2", "shape": [4], "data_offsets": [0, 3]},
        "w": {"dtype": "U8", "shape": [2], "data_offsets": [3, 5]},
    }
    header = json.dumps(entries).encode()
    Path("m.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(range(5)))
    index = {"weight_map": dict.fromkeys(entries, "m.safetensors")}
    Path("m.index.json").write_text(json.dumps(index))
    for file in ("m.safetensors", "m.index.json"):
        assert converted(f"{file}:w").tolist() == [3, 4]
        assert "F6_E3M2" in run(f"convert {file}:odd x.bin", 2)
        assert "F6_E3M2" in run(f"convert {file} all.npz", 2)


@pytest.mark.parametrize(
    ("tag", "shape", "blocked", "order"),
    [
        ("ba", (4, 6), (4, 6), (1, 0)),
        ("BA2a3b", (4, 6), (2, 2, 2, 3), (2, 0, 1, 3)),
        ("aCB2b3c", (5, 4, 6), (5, 2, 2, 2, 3), (0, 3, 1, 2, 4)),
        ("aBcd2b", (2, 4, 3, 5), (2, 2, 2, 3, 5), (0, 1, 3, 4, 2)),
        ("acdeb", (2, 3, 4, 5, 6), (2, 3, 4, 5, 6), (0, 2, 3, 4, 1)),
    ],
)
def test_onednns_letters_are_the_logical_axes(tag, shape, blocked, order):
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    np.save("x.npy", x)
    assert np.array_equal(converted("x.npy", f"--to {tag}"), x.reshape(blocked).transpose(order))


@pytest.mark.parametrize("tag", ["abcdef", "abd", "aab", "ab16c", "abhw"])
def test_other_letter_tags_are_refused(tag):
    assert "unknown format" in run(f"shape --to {tag} --shape 2,3 --dtype int8", 2)


@pytest.mark.parametrize(
    ("variables", "ranks"),
    [
        ({"RANK": "1", "WORLD_SIZE": "2"}, [2, 3]),
        ({"RANK_ID": "2", "RANK_SIZE": "4"}, [2]),
        ({"RANK": "1", "WORLD_SIZE": "2", "PMI_RANK": "0", "PMI_SIZE": "4"}, [0]),
    ],
)
def test_a_launcher_inside_slurm_gives_the_share(variables, ranks):
    inputs = [{"name": name, "dtype": "int8", "shape": [4, 4]} for name in "ab"]
    case = {"op": "MatMul", "strategy": [[4, 1], [1, 1]], "inputs": inputs}
    Path("case.json").write_text(json.dumps(case | {"outputs": [{"name": "y"}]}))
    slurm = {"PATH": os.defpath, "SLURM_PROCID": "0", "SLURM_NTASKS": "1"}
    run("golden case.json g --rank auto", env=slurm | variables)
    assert sorted(int(path.name[5:]) for path in Path("g").glob("rank_*")) == ranks


def test_a_ckpt_that_mindspore_cannot_load_is_a_warning():
    np.savez("two.npz", a=np.zeros(2, np.complex128), b=np.zeros(2, np.complex128))
    assert run("convert two.npz two.ckpt").count("MindSpore cannot load complex128") == 1
    np.save("x.npy", FRACTIONS)
    assert "MindSpore cannot load hifloat8" in run("convert x.npy x.ckpt --cast hifloat8")
    assert "MindSpore" not in run("convert x.npy x.ckpt --cast bfloat16")
    assert "MindSpore" not in run("convert two.npz two.npr")


def test_a_named_preset_makes_the_test_exact_over_ranks_too():
    inputs = [{"name": name, "dtype": "float16", "shape": [64, 64]} for name in "ab"]
    case = {"op": "MatMul", "strategy": [[1, 2], [2, 1]], "inputs": inputs}
    case["outputs"] = [{"name": "y"}]
    for folder, keys in [("g", {}), ("device", {"unit": "a100"})]:
        Path("case.json").write_text(json.dumps(case | keys))
        run(f"golden case.json {folder}")
    tensors = json.loads(run("compare g device --identify --json"))["tensors"]
    partials = [tensor["units"] for tensor in tensors if "partial" in tensor["file"]]
    assert partials == [["a100", "l40s"]] * 2
    assert "compare their partial sums" in run("compare g device --identify")
    presets = json.loads(run("units --json"))["presets"]
    assert {"a100", "l40s"} <= {preset["name"] for preset in presets}
