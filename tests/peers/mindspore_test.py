"""The binary against MindSpore itself. Run by .ci/run, after the build."""

import json
import subprocess
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore.train.node_strategy_pb2 import ParallelStrategyMap
from safetensors.numpy import load_file, save_file

NPUREF = Path(__file__).parents[2] / "bazel-bin/cli/npuref"
TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "int64", "float16", "float32"]


def npuref(*words):
    done = subprocess.run([NPUREF, *words], check=False, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_same(got, want):
    assert got.keys() == want.keys()
    for name, array in want.items():
        np.testing.assert_array_equal(got[name], array, strict=True, err_msg=name)


def load_ckpt(path, **options):
    return {name: p.asnumpy() for name, p in ms.load_checkpoint(str(path), **options).items()}


@pytest.fixture
def weights():
    rng = np.random.default_rng(1)
    arrays = {name: rng.integers(0, 100, (3, 5)).astype(name) for name in TYPES}
    return arrays | {"scalar": np.array(2.5, np.float64)}


@pytest.mark.parametrize("crc", [False, True])
@pytest.mark.parametrize("kind", ["ckpt", "safetensors"])
def test_we_load_what_it_writes(tmp_path, weights, kind, crc):
    path = tmp_path / f"theirs.{kind}"
    listed = [{"name": name, "data": ms.Tensor(array)} for name, array in weights.items()]
    ms.save_checkpoint(listed, str(path), crc_check=crc, format=kind)
    npuref("convert", path, tmp_path / "ours.npz")
    assert_same(dict(np.load(tmp_path / "ours.npz")), weights)


@pytest.mark.parametrize("kind", ["ckpt", "safetensors"])
def test_it_loads_what_we_write(tmp_path, weights, kind):
    np.savez_compressed(tmp_path / "in.npz", **weights)
    crc = ["--crc"] if kind == "ckpt" else []
    npuref("convert", tmp_path / "in.npz", tmp_path / f"ours.{kind}", *crc)
    loaded = load_ckpt(tmp_path / f"ours.{kind}", format=kind, crc_check=bool(crc))
    assert_same(loaded, weights)


def test_bfloat16_and_strings_go_both_ways(tmp_path):
    values = ms.Tensor([1.5, -3.25], ms.bfloat16)
    theirs, ours = tmp_path / "theirs.ckpt", tmp_path / "ours.ckpt"
    ms.save_checkpoint([{"name": "w", "data": values}], str(theirs), append_dict={"note": "权重"})
    assert json.loads(npuref("inspect", theirs, "--json"))["metadata"] == {"note": "权重"}
    npuref("convert", theirs, ours)
    loaded = ms.load_checkpoint(str(ours))
    assert loaded["note"] == "权重"
    assert loaded["w"].dtype == ms.bfloat16
    assert loaded["w"].float().asnumpy().tolist() == [1.5, -3.25]


def write_strategy(path, layouts, stage=0):
    strategies = {f"MatMul{stage}": {"stage": stage, "parallel_strategy": [[1, 1], [1, 1]]}}
    source = path.with_suffix(".json")
    items = {"parallel_strategy_item": strategies, "parallel_layout_item": layouts}
    source.write_text(json.dumps(items))
    npuref("convert", source, path)
    source.unlink()
    return path


def layout(dev_matrix, tensor_map, step=0, size=0):
    shards = {"opt_weight_shard_step": step, "opt_weight_shard_size": size}
    return {"dev_matrix": dev_matrix, "tensor_map": tensor_map} | shards


def test_protobuf_writes_our_strategy_again_byte_for_byte(tmp_path):
    manual = {"param_split_shape": [1, 3], "indices_offset": [0, 5_000_000_000]}
    layouts = {"a": layout([2], [0, -1]) | manual, "b": layout([2, 2], [[0, 1]], 1, -1)}
    data = write_strategy(tmp_path / "s.ckpt", layouts).read_bytes()
    assert ParallelStrategyMap.FromString(data).SerializeToString() == data


def test_merging_stages_equals_its_own(tmp_path):
    (tmp_path / "stages").mkdir()
    for stage in range(3):
        layouts = {f"w{stage}": layout([2], [0, -1]), "tied": layout([2], [-1, 0])}
        write_strategy(tmp_path / f"stages/{stage}.ckpt", layouts, stage)
    ms.merge_pipeline_strategys(str(tmp_path / "stages"), str(tmp_path / "theirs.ckpt"))
    npuref("merge", tmp_path / "stages", tmp_path / "ours.ckpt")
    theirs, ours = (npuref("inspect", tmp_path / f"{n}.ckpt", "--json") for n in ("theirs", "ours"))
    assert json.loads(ours) == json.loads(theirs)


EIGHT = [
    layout([8], [0, -1]),
    layout([2, 4], [1, 0]),
    layout([2, 4], [0, 1]),
    layout([2, 2, 2], [-1, 1]),
    layout([4, 2], [0, -1], 2, -1),
    layout([4, 2], [0, -1], 2, 2),
    layout([2, 4], [-1, 1], 1, 4),
]
TWO = [layout([2], [0, -1]), layout([2], [-1, 0]), layout([2], [-1, -1], 1, -1)]


@pytest.mark.parametrize("sides", [(EIGHT, TWO), (TWO, EIGHT), (EIGHT, EIGHT)])
def test_resharding_equals_its_checkpoint_transform(tmp_path, sides):
    pairs = [(before, after) for before in sides[0] for after in sides[1]]
    rng = np.random.default_rng(2)
    model = {f"w{i}": rng.random((16, 8), np.float32) for i in range(len(pairs))}
    save_file(model, tmp_path / "model.safetensors")
    src, dst = (
        write_strategy(tmp_path / f"{n}.ckpt", {f"w{i}": p[n] for i, p in enumerate(pairs)})
        for n in (0, 1)
    )
    packed, theirs, ours = tmp_path / "packed", tmp_path / "theirs", tmp_path / "ours"
    npuref("pack", tmp_path / "model.safetensors", packed, "--strategy", src, "--kind", "ckpt")
    ms.transform_checkpoints(str(packed), str(theirs), "part", str(src), str(dst))
    npuref("reshard", packed, ours, "--strategy", dst, "--kind", "ckpt")
    ranks = sorted(theirs.glob("rank_*"))
    assert len(ranks) == np.prod(sides[1][0]["dev_matrix"])
    for rank in ranks:
        want = load_ckpt(next(rank.glob("*.ckpt")))
        assert_same(load_ckpt(ours / rank.name / "model.ckpt"), want)
    npuref("unpack", theirs, tmp_path / "back.safetensors", "--from-strategy", dst)
    assert_same(load_file(tmp_path / "back.safetensors"), model)
