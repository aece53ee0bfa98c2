"""What `golden` writes, `compare` can judge: a perfect copy passes, and another seed's fails."""

import json
import random

import pytest

import npuref

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EXAMPLES = {
    entry["name"]: json.loads(entry["example"])
    for entry in npuref.operators()
    if entry["can_be_case"]
}


def check(folder, case, seed, **flags):
    for name, own_seed in (("golden", seed), ("copy", seed), ("other", seed + 1000)):
        (folder / "case.json").write_text(json.dumps(case | {"seed": own_seed}))
        npuref.golden(folder / "case.json", folder / name, **flags)
    assert npuref.compare(folder / "golden", folder / "copy").passed, case
    assert not npuref.compare(folder / "golden", folder / "other").passed, case


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("op", EXAMPLES)
def test_every_operator(tmp_path, op, seed):
    draw = random.Random(f"{op} {seed}")
    case = json.loads(json.dumps(EXAMPLES[op])) | {"op": op, "poison": draw.random() < 0.5}
    for tensor in filter(None, case["inputs"]):
        is_wide = tensor["dtype"] in ("float16", "bfloat16", "float32", "int8")
        if is_wide and "format" not in tensor and len(tensor["shape"]) > 1 and draw.random() < 0.5:
            tensor["format"] = "FRACTAL_NZ"
    check(tmp_path, case, seed, tree=draw.choice([None, "header"]))


def random_matmul(draw):
    m, k, n = (4 * draw.randint(2, 9) for _ in range(3))
    dtype = draw.choice(["float16", "bfloat16", "float32", "int8", "float8_e4m3fn"])
    inputs = [
        {"name": "a", "dtype": dtype, "shape": [m, k]},
        {"name": "b", "dtype": dtype, "shape": [k, n], "format": draw.choice(["ND", "FRACTAL_NZ"])},
    ]
    case = {"op": "MatMul", "inputs": inputs, "outputs": [{"name": "y"}]}
    if draw.random() < 0.6:
        rows, depth, columns = (draw.choice([1, 2]) for _ in range(3))
        case["strategy"] = [[rows, depth], [depth, columns]]
        case["reduce_scatter"] = depth > 1 and draw.random() < 0.5
        case["devices"] = rows * depth * columns * draw.choice([1, 2])
    case["split_k"] = draw.choice([1, 1, 3])
    if dtype == "float32" and draw.random() < 0.5:
        case |= {"precision": "tf32", "precision_round": draw.choice(["rint", "trunc"])}
    form = draw.choice(["plain", "backward", "scaled", "int8"])
    if form == "backward":
        inputs.append({"name": "dy", "dtype": dtype, "shape": [m, n], "role": "grad"})
        case["outputs"] += [{"name": "da"}, {"name": "db"}]
    elif form != "plain":
        ends = [0.001, 0.002] if dtype == "int8" else [5, 10]
        column = {"dtype": "float32", "shape": [n]}
        inputs.append(column | {"name": "s", "role": "scale", "range": ends})
        if form == "int8":
            inputs.append(column | {"name": "o", "role": "offset"})
        case["outputs"][0]["dtype"] = "int8" if form == "int8" else "float16"
    return case


@pytest.mark.parametrize("seed", range(150))
def test_matmuls_with_options_in_any_combination(tmp_path, seed):
    check(tmp_path, random_matmul(random.Random(seed)), seed)
