"""A job replaces only what npuref wrote, and says what it ignores. Run after the build."""

import json
import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

NPUREF = Path(__file__).parents[2] / "bazel-bin/cli/npuref"
INPUTS = [{"name": name, "dtype": "float16", "shape": [8, 8]} for name in "ab"]
MATMUL = {"op": "MatMul", "inputs": INPUTS, "outputs": [{"name": "y"}]}
# With it, a strategy file can be merged.
STAGE = {"parallel_strategy_item": {"op": {"stage": 0, "parallel_strategy": [[1]]}}}


def run(line, status=0, limits=()):
    def limit():
        for kind, size in limits:
            resource.setrlimit(kind, (size, size))

    words = [NPUREF, *line.split(), "--threads=1"]
    done = subprocess.run(words, check=False, capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def write(name, value):
    Path(name).write_text(json.dumps(value))


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        values = np.random.default_rng(seed).uniform(-1, 1, (8, 8)).astype("float16")
        np.savez(f"{name}.npz", w=values, other=values[0])
    for name, ranks in (("two", 2), ("four", 4)):
        layout = {"dev_matrix": [ranks], "tensor_map": [0, -1]}
        write(f"{name}.json", {"parallel_layout_item": {"w": layout}} | STAGE)
    write("case.json", MATMUL)
    run("pack a.npz packed --strategy four.json")
    run("golden case.json g")
    os.symlink("g", "link")


@pytest.mark.parametrize(
    "line",
    [
        "golden feeds_back.json g",
        "unpack packed packed/rank_1/model.npr",
        "pack packed/rank_1/model.npr packed",
        "reshard packed packed --strategy two.json --rank 0",
        "compare g g/output --junit link/manifest.json",
        "compare a.npz a.npz --html a.npz",
        "matmul a.npz:w b.npz:w a.npz",
        "merge two.json two.json",
        "convert a.npz:w a.npz",
    ],
)
def test_a_job_keeps_its_own_source(line):
    source = {"name": "a", "dtype": "float32", "shape": [8, 8], "file": "link/output/y.bin"}
    write("feeds_back.json", {"op": "ReLU", "inputs": [source], "outputs": [{"name": "y"}]})
    before = files()
    run(line, status=2)
    assert files() == before


def test_a_source_among_the_old_files_is_not_deleted():
    source = {"name": "x", "dtype": "float32", "shape": [8, 8], "file": "g/output/y.bin"}
    write("next.json", {"op": "ReLU", "inputs": [source], "outputs": [{"name": "z"}]})
    run("golden next.json g")
    assert sorted(path.name for path in Path("g").rglob("*.bin")) == ["x.bin", "y.bin", "z.bin"]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("own/input/a.bin", "golden case.json own"),
        ("own/fit_dense/input/a.bin", "probe own"),
        ("own/rank_0/model.ckpt", "pack a.npz own --kind ckpt"),
        ("own/strategy.json", "pack a.npz own"),
    ],
)
def test_a_users_file_is_not_replaced(name, line):
    Path(name).parent.mkdir(parents=True)
    write(name, "mine")
    before = files()
    assert "npuref did not write it" in run(line, status=2)
    assert files() == before


def test_a_users_weights_beside_a_pack_stay():
    run("convert b.npz packed/rank_3/model.safetensors")
    run("verify packed")
    run("pack a.npz packed --strategy four.json")
    assert Path("packed/rank_3/model.safetensors").exists()


def test_ranks_of_separate_processes_are_those_of_a_whole_pack_and_no_mix_is_read():
    run("pack b.npz whole --strategy two.json")
    run("pack b.npz packed --strategy two.json --rank 1")
    run("unpack packed mixed.npz", status=2)
    run("pack a.npz packed --strategy two.json --rank 0")
    assert "different runs" in run("unpack packed mixed.npz", status=2)
    assert "different runs" in run("verify packed/rank_0/model.npr packed/rank_1/model.npr", 2)
    run("pack b.npz packed --strategy two.json --rank 0 --format w=FRACTAL_NZ")
    assert "different runs" in run("verify packed", status=2)
    run("pack b.npz packed --strategy two.json --rank 0")
    assert subprocess.run(["diff", "-r", "whole", "packed"], check=False).returncode == 0


def test_a_pack_rounds_to_hifloat8_as_a_conversion_does():
    np.savez("ties.npz", w=np.array([1.0625, 18], "float32"))
    run("convert ties.npz converted.npr --cast hifloat8")
    run("pack ties.npz ties --cast hifloat8")
    run("compare converted.npr:w ties/rank_0/model.npr:w")


def test_a_pack_rounds_each_type_in_its_own_way():
    np.savez("ties.npz", w=np.array([18], "float32"), other=np.array([2049], "float32"))
    casts = "--cast w=hifloat8 --cast other=float16"
    for flags, w in [("", 20), ("--round rint", 16)]:
        run(f"pack ties.npz packed {casts} {flags}")
        run("unpack packed back.npz")
        with np.load("back.npz") as back:
            assert (back["w"][0], back["other"][0]) == (w, 2048)


def test_a_rank_may_lie_on_another_disk():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        for rank in ("rank_1", "rank_3"):
            os.symlink(shutil.move(f"packed/{rank}", elsewhere), f"packed/{rank}")
        run("reshard packed packed --strategy two.json")
        assert [path.name for path in Path(elsewhere).glob("*/*")] == ["model.npr"]
        run("unpack packed whole.npz")
        run("compare a.npz whole.npz")


def test_a_bad_case_changes_no_other():
    write("suite.json", [MATMUL, MATMUL])
    run("golden suite.json suite")
    write("suite.json", [MATMUL | {"seed": 1}, MATMUL | {"unit": "none"}])
    before = files()
    run("golden suite.json suite", status=2)
    assert files() == before


def test_pack_needs_few_descriptors():
    run("pack a.npz many --devices 40", limits=[(resource.RLIMIT_NOFILE, 16)])
    run("verify many", limits=[(resource.RLIMIT_NOFILE, 16)])


@pytest.mark.parametrize("mib", [24, 32, 48, 64])
def test_want_of_memory_is_exit_2(mib):
    sides = "--from-dev-matrix 512 --to-dev-matrix 512 --from-tensor-map=0,-1 --to-tensor-map=-1,0"
    limits = [(resource.RLIMIT_DATA, mib << 20)]
    assert "memory" in run(f"plan redistribute --shape 512,512 {sides} --json", 2, limits)


@pytest.mark.parametrize(
    ("keys", "flags"),
    [
        ({"reduce_dtype": "float16"}, ""),
        ({"reduce_order": "ring", "strategy": [[2, 1], [1, 1]]}, ""),
        ({"reduce_scatter": True}, ""),
        ({"precision_round": "trunc"}, ""),
        ({"round": "floor"}, ""),
        ({"stratgy": 1}, "--inputs-only"),
    ],
)
def test_a_key_that_cannot_act_is_named(keys, flags):
    write("idle.json", MATMUL | keys)
    warning = run(f"golden idle.json idle {flags}").split("warning:")[1]
    assert next(iter(keys)) in warning.splitlines()[0]


def test_keys_that_act_get_no_warning():
    keys = {"strategy": [[1, 2], [2, 1]], "reduce_dtype": "float16", "reduce_scatter": True}
    write("acts.json", MATMUL | keys)
    assert "warning" not in run("golden acts.json acts")
