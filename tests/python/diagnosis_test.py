"""Plays faulty devices, written in numpy, to `compare`, and checks each cause with its details."""

import dataclasses
import json
import math

import ml_dtypes
import numpy as np
import pytest

import npuref

TYPES = {"float8_e4m3fn": ml_dtypes.float8_e4m3fn}


def tensor(name, dtype, shape, **keys):
    return {"name": name, "dtype": dtype, "shape": list(shape), **keys}


def matmul(m, k, n, dtype="float16", more=()):
    inputs = [tensor("a", dtype, (m, k)), tensor("b", dtype, (k, n)), *more]
    return {"op": "MatMul", "seed": m + k, "inputs": inputs, "outputs": [{"name": "y"}]}


def scaled(m, k, n):
    scale = tensor("scale", "float32", [n], role="scale", range=[0.01, 0.1])
    tokens = tensor("token_scale", "float32", [m], role="token_scale", range=[0.1, 1])
    return matmul(m, k, n, "int8", [scale, tokens])


def weights(m, k, n):
    case = matmul(m, k, n) | {"group_size": 32}
    case["inputs"][1]["dtype"] = "int8"
    for name, ends in ("b_scale", [0.01, 0.1]), ("b_offset", [-8, 8]):
        case["inputs"].append(tensor(name, "float16", (k // 32, n), role=name, range=ends))
    return case


def grouped(k, dtype="float16"):
    counts = tensor("groups", "int64", [4], role="group_list", values=[70, 0, 9, 49])
    inputs = [tensor("a", dtype, (128, k)), tensor("b", dtype, (4, k, 96)), counts]
    case = {"op": "GroupedMatmul", "group_type": 0, "group_list_type": 1}
    return case | {"inputs": inputs, "outputs": [{"name": "y"}]}


def product(v):
    if "groups" in v:
        experts = np.repeat(np.arange(4), v["groups"].astype(int))
        sums = np.stack([v["a"] @ b for b in v["b"]])[experts, np.arange(len(experts))]
        return sums * v["scale"][experts] * v["token_scale"][:, None] if "scale" in v else sums
    b = v["b"]
    if "b_scale" in v:
        b = (b + v["b_offset"].repeat(32, 0)).astype(np.float16)
        b = (b * v["b_scale"].repeat(32, 0)).astype(np.float16)
    sums = v["a"] @ b.astype(float) + v.get("bias", 0)
    return sums * v.get("scale", 1) * np.reshape(v.get("token_scale", 1), (-1, 1))


def convolve(x, w, size, pads, strides, dilations):
    """For any number of spatial axes. `pads` are the leading ones."""
    x = np.pad(x, [(0, 0), (0, 0), *((pad, 16) for pad in pads)])
    y = 0
    for tap in np.ndindex(w.shape[2:]):
        cuts = (slice(t * d, t * d + n * s, s) for t, d, n, s in zip(tap, dilations, size, strides))
        y = y + np.einsum("nc...,oc->no...", x[(..., *cuts)], w[(..., *tap)])
    return y


@dataclasses.dataclass
class Rig:
    folder: object

    def run(self, case, device):
        """What `compare` says of the device. It is run once more if that gives a follow-up."""
        answer = self.once(case, device)
        if answer["cause"] is None and answer.get("follow_up"):
            return self.once(answer["follow_up"], device) | {"followed_up": True}
        return answer

    def once(self, case, device):
        (self.folder / "case.json").write_text(json.dumps(case))
        golden = self.folder / "golden"
        npuref.golden(self.folder / "case.json", golden)
        values = {}
        for entry in json.loads((golden / "manifest.json").read_text())["files"]:
            stored = np.fromfile(golden / entry["file"], TYPES.get(entry["dtype"], entry["dtype"]))
            values[entry["name"]] = stored.astype(float).reshape(entry["shape"])
            out_type = stored.dtype
        self.report = npuref.compare(golden, device(values).astype(out_type))
        assert not self.report.passed
        return self.report.json["tensors"][0]


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def places(shape):
    return np.arange(math.prod(shape)).reshape(shape)


def gather(values, at):
    return np.where((at >= 0) & (at < values.size), values.ravel()[at % values.size], 0)


def places_of(found, shape):
    at = np.full(shape, found["offset"])
    for index, digits in zip(np.indices(shape), found["axes"]):
        for extent, stride in digits:
            at, index = at + index % extent * stride, index // extent
    return at


def assert_misread(answer, name, at):
    assert (answer["cause"], answer["detail"]["operand"]) == ("operand-misread", name)
    memory = places(at.shape) + 1
    found = places_of(answer["detail"]["map"], at.shape)
    np.testing.assert_array_equal(gather(memory, found), gather(memory, at))


def shape_of(case, name):
    return next(entry["shape"] for entry in case["inputs"] if entry["name"] == name)


SETTINGS = {
    "rows to spare": matmul(192, 128, 160),
    "K = 4096": matmul(64, 4096, 96),
    "float8": matmul(96, 256, 64, "float8_e4m3fn"),
    "int8 with scales": scaled(64, 512, 96),
    "weights": weights(64, 256, 96),
    "GroupedMatmul": grouped(256),
}
each_setting = pytest.mark.parametrize("case", SETTINGS.values(), ids=SETTINGS)

# Of each matrix.
MAPS = {
    "transposed": lambda at: at.reshape(at.shape[::-1]).T,
    "leading dimension": lambda at: at + 5 * np.arange(len(at))[:, None],
    "private tiles": lambda at: at.reshape(len(at) // 4, -1, 4, 8).swapaxes(1, 2).reshape(at.shape),
    "never advanced": lambda at: at[np.arange(len(at)) % 32] + at[0] % 2,
}


def misread(misreading, shape):
    matrix = MAPS[misreading](places(shape[-2:]))
    return matrix + places(shape)[..., :1, :1]


@each_setting
@pytest.mark.parametrize("misreading", MAPS)
def test_a_misread_b_gets_its_map(rig, case, misreading):
    at = misread(misreading, shape_of(case, "b"))
    answer = rig.run(case, lambda v: product(v | {"b": gather(v["b"], at)}))
    assert_misread(answer, "b", at)


def test_few_rows_need_the_follow_up_and_few_columns_trace_a(rig):
    for name, case in ("b", matmul(16, 256, 128)), ("a", matmul(128, 256, 16)):
        at = MAPS["private tiles"](places(shape_of(case, name)))
        answer = rig.run(case, lambda v, n=name, at=at: product(v | {n: gather(v[n], at)}))
        assert answer["followed_up"]
        assert_misread(answer, name, at)


def test_a_map_that_one_row_cannot_determine_is_not_given(rig):
    case = matmul(1, 256, 128)
    case["inputs"][0]["distribution"] = "tracer_rows"
    answer = rig.once(case, lambda v: v["a"] @ v["b"].reshape(128, 256).T)
    assert "map" not in answer.get("detail", {})


@each_setting
def test_a_stale_block_is_a_misreading_without_a_map(rig, case):
    k = np.arange(shape_of(case, "a")[1])
    answer = rig.run(case, lambda v: product(v | {"a": v["a"][:, k - 32 * (k // 32 == 2)]}))
    assert (answer["cause"], answer["detail"]) == ("operand-misread", {"operand": "a"})


@each_setting
@pytest.mark.parametrize("runs", [[[32, 64, 0]], [[3, 14, 2], [40, 97, 0]], [[0, 96, 3]]], ids=str)
def test_miscounted_k_get_their_weights(rig, case, runs):
    counts = np.ones(shape_of(case, "a")[1])
    for begin, end, times in runs:
        counts[begin:end] = times
    answer = rig.run(case, lambda v: product(v | {"a": v["a"] * counts}))
    assert (answer["cause"], answer["detail"]["weights"]) == ("k-blocks", runs)
    assert f"{runs[0][0]}-{runs[0][1] - 1} x{runs[0][2]}" in rig.report.text


def test_every_other_block_of_a_long_k(rig):
    counts = np.arange(4096) // 16 % 2
    answer = rig.run(SETTINGS["K = 4096"], lambda v: product(v | {"a": v["a"] * counts}))
    assert answer["detail"]["weights"] == [[k, k + 16, 0] for k in range(0, 4096, 32)]


@each_setting
def test_a_stale_accumulator(rig, case):
    def device(v):
        sums = product({name: v[name] for name in v if name not in ("scale", "token_scale")})
        sums = sums.reshape(len(sums), -1, 32).cumsum(1).reshape(sums.shape)
        return sums * v.get("scale", 1) * np.reshape(v.get("token_scale", 1), (-1, 1))

    answer = rig.run(case, device)
    assert (answer["cause"], answer["detail"]) == ("accumulator", {"how": "stale"})


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_narrow_accumulator(rig, dtype):
    def device(v):
        total = np.zeros((64, 96))
        for k in range(0, 4096, 64):
            total = (total + v["a"][:, k : k + 64] @ v["b"][k : k + 64]).astype(dtype).astype(float)
        return total

    detail = {"how": "narrow", "dtype": np.dtype(dtype).name, "step": 64}
    assert rig.run(SETTINGS["K = 4096"], device)["detail"] == detail


@pytest.mark.parametrize("power", [0, 2, -1])
@pytest.mark.parametrize("name", ["scale", "token_scale", "b_scale"])
def test_a_scale_gets_its_power(rig, name, power):
    case = SETTINGS["weights" if name == "b_scale" else "int8 with scales"]
    answer = rig.run(case, lambda v: product(v | {name: v[name] ** power}))
    assert (answer["cause"], answer["detail"]) == ("scale", {"operand": name, "power": power})


@pytest.mark.parametrize(("times", "plus"), [(0, 0), (-1, 0), (1, 1), (1, -128)])
def test_a_zero_point_gets_its_line(rig, times, plus):
    answer = rig.run(
        SETTINGS["weights"], lambda v: product(v | {"b_offset": times * v["b_offset"] + plus})
    )
    assert answer["cause"] == "zero-point"
    assert answer["detail"] == {"operand": "b_offset", "times": times, "plus": plus}


@pytest.mark.parametrize("name", ["scale", "token_scale", "b_scale", "b_offset"])
def test_misread_scales_and_offsets_get_their_maps(rig, name):
    case = SETTINGS["weights" if name.startswith("b_") else "int8 with scales"]
    own = places(shape_of(case, name))
    at = own // 32 * 32 + own % 4 * 8 + own % 32 // 4
    assert_misread(rig.run(case, lambda v: product(v | {name: gather(v[name], at)})), name, at)


def test_a_cause_has_the_inputs_own_name(rig):
    case = matmul(48, 64, 48, more=[tensor("shift", "float32", [48])])
    answer = rig.run(case, lambda v: product(v) + v["shift"][:, None])
    assert (answer["cause"], answer["detail"]) == ("operand-misread", {"operand": "shift"})
    assert rig.run(case, lambda v: product(v) + 16 * v["shift"])["detail"]["times"] == 16


def test_another_encoding_is_a_dtype(rig):
    for decode in (lambda b: b % 256), (lambda b: np.where(b < 0, -128 - b, b)):
        answer = rig.run(matmul(192, 128, 96, "int8"), lambda v, f=decode: v["a"] @ f(v["b"]))
        assert (answer["cause"], answer["detail"]) == ("dtype", {"operand": "b"})


@each_setting
def test_misplaced_outputs_get_their_map(rig, case):
    own = places((shape_of(case, "a")[0], shape_of(case, "b")[-1]))
    at = own.reshape(len(own), 2, -1).swapaxes(1, 2).reshape(own.shape)
    answer = rig.run(case, lambda v: gather(product(v), at))
    assert answer["cause"] == "misplaced"
    np.testing.assert_array_equal(places_of(answer["detail"]["map"], at.shape), at)


def test_a_factor_for_each_row(rig):
    factors = np.random.default_rng(1).uniform(0.5, 2, (64, 1))
    answer = rig.run(matmul(64, 96, 48), lambda v: product(v) * factors)
    assert (answer["cause"], answer["detail"]) == ("factor", {"axis": 0})


CONV = {
    "op": "Conv2D",
    "pads": [1, 1, 2, 0],
    "dilations": [1, 2],
    "inputs": [tensor("x", "float16", (2, 20, 15, 18)), tensor("w", "float16", (24, 20, 3, 3))],
    "outputs": [{"name": "y"}],
}
WINDOW = {"pads": [1, 2], "strides": [1, 1], "dilations": [1, 2]}


@pytest.mark.parametrize(
    "other", [{"pads": [1, 0]}, {"dilations": [2, 1]}, {"strides": [2, 1]}], ids=str
)
def test_a_convolutions_window(rig, other):
    answer = rig.run(CONV, lambda v: convolve(v["x"], v["w"], v["y"].shape[2:], **WINDOW | other))
    assert (answer["cause"], answer["detail"]) == ("conv-window", WINDOW | other)


@pytest.mark.parametrize(
    ("name", "misreading"),
    [
        ("w", lambda at: at[:, :, ::-1, ::-1]),
        ("w", lambda at: at.reshape(3, 24, 3, 20).transpose(1, 3, 0, 2)),
        ("x", lambda at: at.reshape(2, 15, 18, 20).transpose(0, 3, 1, 2)),
    ],
)
def test_a_convolutions_operands(rig, name, misreading):
    at = misreading(places(shape_of(CONV, name)))

    def device(v):
        v = v | {name: gather(v[name], at)}
        return convolve(v["x"], v["w"], v["y"].shape[2:], **WINDOW)

    assert_misread(rig.run(CONV, device), name, at)


def test_every_group_takes_the_first_experts_weights(rig):
    at = places((4, 256, 96))[[0, 0, 0, 0]]
    assert_misread(rig.run(grouped(256), lambda v: product(v | {"b": gather(v["b"], at)})), "b", at)


def test_a_groups_scales(rig):
    case = grouped(64, "int8")
    case["inputs"] += [
        tensor("scale", "float32", (4, 96), role="scale", range=[0.001, 0.01]),
        tensor("token_scale", "float32", [128], role="per_token_scale", range=[0.1, 1]),
    ]
    case["outputs"] = [{"name": "y", "dtype": "float16"}]
    for name in "scale", "token_scale":
        answer = rig.run(case, lambda v, n=name: product(v | {n: v[n] ** 2}))
        assert (answer["cause"], answer["detail"]) == ("scale", {"operand": name, "power": 2})
    at = places((4, 96))[[0, 0, 0, 0]]
    assert_misread(
        rig.run(case, lambda v: product(v | {"scale": gather(v["scale"], at)})), "scale", at
    )


CONV3D = {
    "op": "Conv3DV2",
    "strides": [1, 1, 1, 1, 1],
    "pads": [1, 1, 0, 2, 1, 1],
    "inputs": [
        tensor("x", "float16", (2, 20, 6, 9, 8), format="NCDHW"),
        tensor("w", "float16", (24, 20, 3, 3, 3), format="NCDHW"),
        tensor("bias", "float16", [24]),
    ],
    "outputs": [{"name": "y"}],
}
WINDOW3D = {"pads": [1, 0, 1], "strides": [1, 1, 1], "dilations": [1, 1, 1]}


def conv3d(v, **window):
    return convolve(v["x"], v["w"], v["y"].shape[2:], **WINDOW3D | window) + v["bias"].reshape(
        -1, 1, 1, 1
    )


@pytest.mark.parametrize(
    "other", [{"pads": [0, 2, 1]}, {"dilations": [2, 1, 1]}, {"strides": [1, 1, 2]}], ids=str
)
def test_a_window_of_three_axes(rig, other):
    answer = rig.run(CONV3D, lambda v: conv3d(v, **other))
    assert (answer["cause"], answer["detail"]) == ("conv-window", WINDOW3D | other)


@pytest.mark.parametrize(
    ("name", "misreading"),
    [
        ("w", lambda at: at.swapaxes(2, 4)),
        ("w", lambda at: at.reshape(3, 3, 3, 20, 24).transpose(4, 3, 0, 1, 2)),
        ("w", lambda at: at.reshape(6, 3, 20, 4, 9).transpose(0, 3, 2, 1, 4).reshape(at.shape)),
        ("x", lambda at: at.reshape(2, 6, 9, 8, 20).transpose(0, 4, 1, 2, 3)),
        ("x", lambda at: at[:, np.arange(20) % 16]),
        ("bias", lambda at: at % 16),
    ],
)
def test_the_inputs_of_a_conv3d(rig, name, misreading):
    at = misreading(places(shape_of(CONV3D, name)))
    answer = rig.run(CONV3D, lambda v: conv3d(v | {name: gather(v[name], at)}))
    assert_misread(answer, name, at)


def test_the_sums_of_a_conv3d(rig):
    # The depth of the filter is outermost in K.
    for taps, cause, runs in (
        ([1, 1, 0], "k-tail", [[360, 540, 0]]),
        ([2, 1, 1], "k-blocks", [[0, 180, 2]]),
    ):
        answer = rig.run(
            CONV3D, lambda v, t=taps: conv3d(v | {"w": v["w"] * np.reshape(t, (3, 1, 1))})
        )
        assert (answer["cause"], answer["detail"]["weights"]) == (cause, runs)
    assert rig.run(CONV3D, lambda v: conv3d(v | {"bias": 3 * v["bias"]}))["cause"] == "bias-doubled"
    assert rig.run(CONV3D, lambda v: conv3d(v) + noise(v["y"]))["cause"] is None


def noise(like):
    return np.random.default_rng(2).normal(size=like.shape) * like.std()


NO_CAUSE = {
    "noise": lambda v: product(v) + noise(v["y"]),
    "a ReLU": lambda v: np.maximum(product(v), 0),
    "an unrelated B": lambda v: product(
        v | {"b": np.random.default_rng(3).permutation(v["b"].ravel()).reshape(v["b"].shape)}
    ),
    "garbage amid K": lambda v: product(
        v | {"a": v["a"] + noise(v["a"]) * (np.arange(v["a"].shape[1]) // 16 == 5)}
    ),
}


@each_setting
@pytest.mark.parametrize("fault", NO_CAUSE)
def test_no_cause_is_made_up(rig, case, fault):
    assert rig.run(case, NO_CAUSE[fault])["cause"] is None


def test_findings_short_of_a_cause_are_in_the_pattern(rig):
    case = SETTINGS["rows to spare"]
    assert "A times some other B" in rig.run(case, NO_CAUSE["an unrelated B"])["pattern"]
    assert "as by a ReLU" in rig.run(case, NO_CAUSE["a ReLU"])["pattern"]


def test_flipped_signs_are_not_misplaced(rig):
    signs = np.where(places((192, 160)) % 10_000 == 7, -1, 1)
    assert rig.run(SETTINGS["rows to spare"], lambda v: product(v) * signs)["cause"] in (
        None,
        "factor",
    )
