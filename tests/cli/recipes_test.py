"""Packing by recipe, against the same steps in numpy. Run by .ci/run, after the build."""

import json
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

NPUREF = Path(__file__).parents[2] / "bazel-bin/cli/npuref"
TYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn"}
TYPES |= {"I64": "int64", "I32": "int32", "I16": "int16", "I8": "int8", "U8": "uint8"}
AT = "model.layers.0."
EXPERTS = AT + "mlp.experts."


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    done = subprocess.run([NPUREF, *line.split()], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def refusal(line):
    """The message of a command that must leave no `out`."""
    message = run(line, 2).stderr
    assert not list(Path().glob("out*"))
    return message


def save(path, tensors):
    codes = {name: code for code, name in TYPES.items()}
    header, end = {}, 0
    for name, x in tensors.items():
        offsets = [end, end := end + x.nbytes]
        header[name] = {"dtype": codes[x.dtype.name], "shape": x.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    data = b"".join(x.tobytes() for x in tensors.values())
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


def load(path):
    if not str(path).endswith(".safetensors"):
        run(f"convert {path} plain.safetensors")
        path = "plain.safetensors"
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    body = np.frombuffer(bytearray(data[start:]), np.uint8)
    return {
        name: body[slice(*e["data_offsets"])].view(TYPES[e["dtype"]]).reshape(e["shape"])
        for name, e in header.items()
    }


def ranks(folder):
    count = len(list(Path(folder).glob("rank_*")))
    return [load(next(Path(folder).glob(f"rank_{rank}/model.*"))) for rank in range(count)]


def assert_same(got, want):
    assert sorted(got) == sorted(want)
    for name, x in want.items():
        assert (got[name].dtype, got[name].shape) == (x.dtype, x.shape), name
        assert got[name].tobytes() == x.tobytes(), name


def assert_unpacks_to(folder, path):
    run(f"unpack {folder} again.safetensors")
    assert_same(load("again.safetensors"), load(path))


def write_recipe(*rules, path="r.json", **keys):
    Path(path).write_text(json.dumps({"rules": rules, **keys}))


def noise(*shape, dtype=np.float16, rng=np.random.default_rng(1)):  # noqa: B008
    return rng.integers(-100, 100, shape).astype(dtype)


def as_nz(x):
    c0 = 32 if x.itemsize == 1 else 16
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, -x.shape[-2] % 16), (0, -x.shape[-1] % c0)])
    *outer, rows, columns = x.shape
    return np.moveaxis(x.reshape(*outer, rows // 16, 16, columns // c0, c0), -2, -4)


# The language.


def rearranged(x, rule):
    if rule.get("transpose") and x.ndim > 1:
        x = x.swapaxes(-1, -2)
    if rule.get("squeeze") and x.shape[-1:] == (1,):
        x = x[..., 0]
    return x.astype(rule.get("cast", x.dtype))


def piece_of(x, rule, units, rank, tp):
    axis = rule.get("cut")
    if axis is None:
        return x
    x = np.pad(x, [(0, -n % rule["pad"] if i == axis else 0) for i, n in enumerate(x.shape)])
    if x.shape[axis] == 1:
        return x
    pieces = min(units, tp)
    fields = np.split(x, rule["fields"], axis)
    own = [np.split(field, pieces, axis)[rank // (tp // pieces)] for field in fields]
    return np.concatenate(own, axis)


def random_job(rng):
    """Tensors, a rule that 1, 2 or 4 ranks can follow, and what a rank then holds before `then`."""
    shape = [int(rng.choice([1, 3, 8, 35])) for _ in range(rng.integers(1, 4))]
    rule = {"to": "y", "alias": "z"} | {k: bool(rng.integers(2)) for k in ("transpose", "squeeze")}
    if rng.integers(4):
        axis, fields = int(rng.integers(len(shape))), int(rng.choice([1, 3]))
        is_padded = rng.integers(2)
        rule |= {"cut": axis, "fields": fields, "pad": 8 * fields if is_padded else 1}
        if not is_padded and shape[axis] != 1:
            shape[axis] *= 4 * fields
    is_joined = rng.integers(3)
    if is_joined:
        rule["join"] = rule.get("cut", 0) if rng.integers(3) else int(rng.integers(len(shape)))
    may_repeat = is_joined and rule["join"] == rule.get("cut")
    units = [int(rng.choice([1, 2, 4])) if may_repeat else 4 for _ in range(rng.integers(1, 4))]
    entries = int(rng.choice([0, 1, 3, 6]))
    if entries:
        rule |= {"stack": "e", "deal": "cut" not in rule and bool(rng.integers(4))}
    if rng.integers(2):
        rule["cast"] = "float32"
    rule["from"] = [
        {"name": f"{{e}}.{part}", "units": count, "repeat": True}
        for part, count in enumerate(units)
    ]
    tensors = {}
    for e in range(max(entries, 1)):
        first = noise(*shape, rng=rng)
        tensors |= {
            f"{e}.{i}": noise(*shape, rng=rng) if is_joined else first for i in range(len(units))
        }

    def held(rank, tp):
        each = []
        for e in range(max(entries, 1)):
            parts = [piece_of(tensors[f"{e}.{i}"], rule, n, rank, tp) for i, n in enumerate(units)]
            each.append(np.concatenate(parts, rule["join"]) if is_joined else parts[0])
        x = np.stack(each) if entries else each[0]
        return rearranged(np.array_split(x, tp)[rank] if rule.get("deal") else x, rule)

    return {name: tensors[name] for name in rng.permutation(list(tensors))}, rule, held


@pytest.mark.parametrize("seed", range(40))
def test_any_rule_packs_reshards_and_unpacks_as_numpy_does(seed):
    rng = np.random.default_rng(seed)
    tensors, rule, held = random_job(rng)
    later = {"from": "y", "transpose": bool(rng.integers(2))}
    if min(held(rank, 4).ndim for rank in range(4)) > 1 and rng.integers(2):
        later["format"] = "FRACTAL_NZ"
    save("m.safetensors", tensors)
    write_recipe(rule, then=[later])
    first, second = rng.choice([1, 2, 4], 2)
    for tp, line in ((first, "pack m.safetensors p --recipe r.json"), (second, "reshard p p")):
        run(f"{line} --tp {tp}")
        found = ranks("p")
        assert len(found) == tp
        for rank, got in enumerate(found):
            y = rearranged(held(rank, tp), later)
            assert_same(got, {"y": as_nz(y) if "format" in later else y, "z": held(rank, tp)})
        run("unpack p again.safetensors")
        assert Path("again.safetensors").read_bytes() == Path("m.safetensors").read_bytes()


def test_a_view_is_cut_between_nibbles_and_comes_back_under_any_other_plan():
    values = noise(4, 24, dtype=np.int8) % 16 - 8
    words = ((values + 8).astype(np.int64).reshape(4, 3, 8) << 4 * np.arange(8)).sum(-1)
    save("m.safetensors", {"q": words.astype(np.int32)})
    write_recipe({"from": "q", "view": "uint4b8", "cut": 1, "cast": "$type"})
    run('pack m.safetensors p --recipe r.json --tp 8 --set type="uint4b8"')
    assert_unpacks_to("p", "m.safetensors")
    run('reshard p wide --tp 2 --set type="int8"')
    for got, want in zip(ranks("wide"), np.hsplit(values, 2)):
        assert_same(got, {"q": want})
    layouts = {"q": {"dev_matrix": [2], "tensor_map": [0, -1]}}
    Path("s.json").write_text(json.dumps({"parallel_layout_item": layouts}))
    run("reshard wide wide --strategy s.json")
    assert_same(ranks("wide")[1], {"q": words[2:].astype(np.int32)})
    assert sorted(path.name for path in Path("wide").iterdir()) == [
        "rank_0",
        "rank_1",
        "strategy.json",
    ]
    run('reshard wide wide --recipe r.json --set type="int8"')
    assert_same(ranks("wide")[0], {"q": values})
    assert sorted(path.name for path in Path("wide").iterdir()) == ["packing.json", "rank_0"]


@pytest.mark.parametrize("threads", [1, 3])
def test_large_tensors_are_written_to_several_ranks_at_once(threads):
    a, b = noise(512, 1024), noise(512, 1024)
    save("m.safetensors", {"a": a, "b": b, "whole": a})
    write_recipe({"from": ["a", "b"], "cut": 1, "join": 0})
    run(f"pack m.safetensors p --recipe r.json --tp 4 --devices 8 --threads {threads}")
    for got, piece in zip(ranks("p"), 2 * np.hsplit(np.vstack([a, b]), 4)):
        assert_same(got, {"a": piece, "whole": a})


def test_each_cast_rounds_in_its_turn():
    x = np.float32([1.001, 3e-9, 70000])
    save("m.safetensors", {"x": x})
    write_recipe({"from": "x", "cast": "float16"})
    report = json.loads(run("pack m.safetensors p --recipe r.json --cast float32 --json").stdout)
    assert_same(ranks("p")[0], {"x": np.float32([np.float16(1.001), 0, np.inf])})
    assert (report["overflowed"], report["flushed"]) == (1, 1)


def test_variables_come_from_set_then_config_then_defaults_and_includes_follow():
    save("m/model.safetensors", {name: noise(1) for name in "abcd"})
    Path("m/config.json").write_text('{"one": 2, "two": {"list": [3]}, "three": null}')
    Path("mine").mkdir()
    padded = {"a": "$one", "b": "$two.list.0", "c": "$three", "d": "$four"}
    rules = [{"from": name, "cut": 0, "pad": pad} for name, pad in padded.items()]
    write_recipe(*rules, path="mine/base.json", defaults={"one": 9, "three": 9, "four": "$one"})
    unmet = {"from": "a", "when": {"unset": False}, "cut": 0, "pad": "$nothing"}
    write_recipe(unmet, path="mine/r.json", include="base.json", defaults={"three": 4})
    done = run("pack m p --recipe mine/r.json --set one=5 --set five=1")
    assert {name: len(x) for name, x in ranks("p")[0].items()} == {"a": 5, "b": 3, "c": 4, "d": 5}
    assert done.stderr.count("warning") == 1 and '"five"' in done.stderr


@pytest.mark.parametrize(
    "rules, message",
    [
        ([{"from": "a", "cutt": 0}], 'r.json: rules[0]: unknown key "cutt"; did you mean "cut"'),
        ([{"from": "{a"}], "not in pairs"),
        ([{"from": "{x}{x}"}], "one name"),
        ([{"from": "a", "to": "{x}"}], 'capture "x" is not in "from"'),
        ([{"from": ["{x}a", "{y}b"]}], "the same captures"),
        ([{"from": "a", "pad": 2}], 'pad: it needs "cut"'),
        ([{"from": "a", "cut": 0, "pad": 0}], "expected 1 to"),
        ([{"from": "a", "cut": 0, "units": "$n"}], '"a": the recipe\'s variable "n" has no value'),
        ([{"from": "a", "cut": 2}], "[4, 6], which has no axis 2"),
        ([{"from": "a", "cut": 1, "fields": 2}], "[4, 6] cannot be cut into 2 fields of 2"),
        ([{"from": "a", "cut": 1, "units": 3}], "3 units cannot be shared by 2 ranks"),
        ([{"from": "a", "cut": 1, "multiple": 2}], "3 values along axis 1, which would split"),
        ([{"from": "a", "view": "float64"}], "rows of 6 float16 are no whole number of float64"),
        ([{"from": "{x:a|b}", "to": "c"}], 'the name "c" to both "a" and "b"'),
        ([{"from": "a", "alias": "b"}], 'the name "b" to both'),
        ([{"from": ["a", "c"]}], '"c": the checkpoint lacks it'),
        ([{"from": "b"}, {"from": ["a", "b"]}], '"b": another rule takes it'),
        ([{"from": ["a", "b"]}], '"b": it differs from "a"'),
        ([{"from": ["a", "e.0"], "join": 0}], "cannot be joined to"),
        ([{"from": "e.{e}", "to": "e", "stack": "e"}], '"e.1": the checkpoint lacks it'),
        ([{"from": "e.{e:0}", "to": "e", "stack": "e", "count": 2}], '"e.1": the checkpoint lacks'),
        ([{"from": "{e:a}", "to": "e", "stack": "e"}], "not a count from 0"),
        ([{"from": "e.{e}", "to": "e", "stack": "e", "cut": 0, "deal": True}], "cannot both"),
        ([{"from": "b", "refuse": "no way"}], '"b": the recipe refuses it: no way'),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(rules, message):
    save("m.safetensors", {"a": noise(4, 6), "b": noise(4, 6), "e.0": noise(2), "e.2": noise(2)})
    write_recipe(*rules)
    assert message in refusal("pack m.safetensors out --recipe r.json --tp 2")


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--tp 2", "no config.json with a model_type"),
        ("--recipe lama", "the presets are gpt2, llama, qwen3_moe"),
        ("--recipe circle.json", "go in a circle"),
        ("--recipe r.json --tp 0", "--tp"),
        ("--recipe r.json --tp 2 --devices 3", "no multiple of --tp 2"),
        ("--recipe r.json --set ep=True", "must be JSON"),
        ("--recipe r.json --format a=NZ", "matches no tensor"),
        ("--tp 2 --strategy r.json", "--strategy cannot be given with"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, message):
    save("m.safetensors", {"a": noise(4, 6)})
    write_recipe({"from": "a", "to": "b"})
    write_recipe(path="circle.json", include="circle.json")
    assert message in refusal(f"pack m.safetensors out {flags}")


# The presets.


def write_llama(folder="m", linear=None, experts=0, **config):
    """4 heads of 32 and 2 KV heads. `linear` gives the tensors of a layer of so many outputs."""
    linear = linear or (lambda n, k: {"weight": noise(n, k)})
    sizes = {f"self_attn.{x}_proj": (n, 128) for x, n in zip("qkvo", (128, 64, 64, 128))}
    for mlp in [f"mlp.experts.{e}" for e in range(experts)] or ["mlp"]:
        sizes |= {f"{mlp}.{x}_proj": (256, 128) for x in ("gate", "up")}
        sizes[f"{mlp}.down_proj"] = (128, 256)
    tensors = {"model.embed_tokens.weight": noise(70, 128), "model.norm.weight": noise(128)}
    tensors[AT + "self_attn.rotary_emb.inv_freq"] = noise(16)
    for name, size in sizes.items():
        tensors |= {f"{AT}{name}.{key}": x for key, x in linear(*size).items()}
    save(f"{folder}/model.safetensors", tensors)
    config = {"num_attention_heads": 4, "num_key_value_heads": 2, "hidden_size": 128} | config
    config |= {"model_type": "qwen3_moe" if experts else "llama", "tie_word_embeddings": True}
    Path(folder, "config.json").write_text(json.dumps(config))
    return tensors


def gptq(n, k):
    words = {
        "qweight": noise(k // 8, n, dtype=np.int32),
        "qzeros": noise(k // 32, n // 8, dtype=np.int32),
    }
    return words | {"scales": noise(k // 32, n), "g_idx": np.arange(k, dtype=np.int32) // 32}


def test_llama_fuses_repeats_pads_and_ties():
    whole = write_llama()
    run("pack m p --tp 4")
    shutil.move("m", "source")
    q, k, v, o = (whole[f"{AT}self_attn.{x}_proj.weight"] for x in "qkvo")
    gate, up, down = (whole[f"{AT}mlp.{x}_proj.weight"] for x in ("gate", "up", "down"))
    table = np.vstack([whole["model.embed_tokens.weight"][64:], np.zeros((26, 128), np.float16)])
    want = {
        AT + "self_attn.qkv_proj.weight": np.vstack([q[64:96], k[32:], v[32:]]),
        AT + "self_attn.o_proj.weight": o[:, 64:96],
        AT + "mlp.gate_up_proj.weight": np.vstack([gate[128:192], up[128:192]]),
        AT + "mlp.down_proj.weight": down[:, 128:192],
        "model.norm.weight": whole["model.norm.weight"],
    }
    assert_same(ranks("p")[2], want | {"model.embed_tokens.weight": table, "lm_head.weight": table})
    assert_unpacks_to("p", "source/model.safetensors")


def test_gpt2_cuts_each_field_and_transposes():
    attention, bias = noise(8, 24), noise(24)
    names = {"h.0.attn.c_attn.weight": attention, "h.0.attn.c_attn.bias": bias}
    save("m/model.safetensors", names | {"h.0.attn.bias": noise(2, 2)})
    Path("m/config.json").write_text('{"model_type": "gpt2", "n_head": 2}')
    run("pack m p --tp 2")
    columns = np.r_[4:8, 12:16, 20:24]
    assert_same(
        ranks("p")[1], {"transformer." + name: x[..., columns].T for name, x in names.items()}
    )


@pytest.mark.parametrize("ep", [False, True])
def test_gptq_experts_are_cut_along_the_axes_that_they_store(ep):
    whole = write_llama(linear=gptq, experts=3, quantization_config={"group_size": 32})
    run(f"pack m p --tp 2 --set ep={json.dumps(ep)}")
    got = ranks("p")[1]
    for key in ("qweight", "qzeros", "scales", "g_idx"):
        w13, w2 = [], []
        for e in [2] if ep else range(3):
            gate, up, down = (whole[f"{EXPERTS}{e}.{x}_proj.{key}"] for x in ("gate", "up", "down"))
            halves = [x if ep else np.split(x, 2, -1)[1] for x in (gate, up)]
            w13.append(gate if key == "g_idx" else np.hstack(halves))
            w2.append(down if ep else np.split(down, 2)[1])
        assert np.array_equal(got[f"{EXPERTS}routed_experts.w13_{key}"], w13)
        assert np.array_equal(got[f"{EXPERTS}routed_experts.w2_{key}"], w2)
    assert_unpacks_to("p", "m/model.safetensors")


def w8a8(n, k):
    return {"weight": noise(n, k, dtype=np.int8), "weight_scale": noise(n, 1)}


def test_ascend_stores_int8_transposed_in_fractal_nz():
    whole = write_llama(linear=w8a8)
    run("pack m p --tp 2 --set ascend=true")
    got, name = ranks("p")[1], AT + "mlp.down_proj.weight"
    assert np.array_equal(got[name], as_nz(whole[name][:, 128:].T))
    assert np.array_equal(got[name + "_scale"], whole[name + "_scale"][:, 0])


def compressed(n, k):
    return {"weight_packed": noise(n, k // 8, dtype=np.int32), "weight_scale": noise(n, k // 128)}


def float8_blocks(n, k):
    weight = noise(n, k, dtype=ml_dtypes.float8_e4m3fn)
    return {"weight": weight, "weight_scale_inv": noise(-(-n // 128), k // 128)}


GROUPS_OF_128 = {"config_groups": {"group_0": {"weights": {"group_size": 128}}}}


@pytest.mark.parametrize(
    "model, flags, message",
    [
        ({}, "--tp 8", "4 units ($num_attention_heads) cannot be shared by 8 ranks"),
        (
            {"linear": compressed, "quantization_config": GROUPS_OF_128},
            "--tp 2",
            "o_proj.weight_packed\": a rank's piece would have 64 values along axis 1",
        ),
        (
            {"linear": float8_blocks, "quantization_config": {"weight_block_size": [128, 128]}},
            "--tp 2",
            "would split a group or block of 128",
        ),
        ({"linear": gptq}, "--tp 2 --set ascend=true", "with ascend=true"),
        (
            {"linear": lambda n, k: w8a8(n // 2, k), "experts": 2},
            "--tp 2 --set ascend=true",
            "4-bit",
        ),
        ({"linear": lambda n, k: {"smooth": noise(k)}}, "--tp 2", "does not know how"),
        ({"experts": 2, "num_experts": 3}, "--tp 2", "experts.2.gate_proj.weight"),
    ],
)
def test_what_a_server_could_not_hold_is_refused(model, flags, message):
    write_llama(**model)
    assert message in refusal(f"pack m out {flags}")


def test_each_preset_works_as_a_file():
    write_llama(experts=2)
    assert list(json.loads(run("recipes --json").stdout)["presets"]) == [
        "gpt2",
        "llama",
        "qwen3_moe",
    ]
    Path("mine.json").write_text(run("recipes qwen3_moe").stdout)
    run("pack m by_type --tp 2")
    run("pack m by_file --tp 2 --recipe mine.json")
    assert (
        Path("by_type/rank_1/model.npr").read_bytes()
        == Path("by_file/rank_1/model.npr").read_bytes()
    )


# The packed folder.


def test_reshard_keeps_the_settings_and_further_devices_repeat():
    write_llama(experts=2)
    flags = "--set ep=true --cast float32 --kind safetensors"
    run(f"pack m p --tp 4 {flags}")
    run("reshard p p --tp 2 --devices 4")
    run(f"pack m fresh --tp 2 {flags}")
    assert Path("p/rank_3/model.safetensors").exists()
    for got, want in zip(ranks("p"), 2 * ranks("fresh")):
        assert_same(got, want)


@pytest.mark.parametrize(
    "other", ["n --tp 2", "m --tp 2 --set ascend=true", "m --tp 2 --recipe r.json"]
)
@pytest.mark.parametrize("name", ["rank_1/model.npr", "dropped.npr"])
def test_files_of_different_runs_do_not_unpack(other, name):
    write_llama("m")
    write_llama("n")
    write_recipe({"from": "model.norm.weight", "cast": "bfloat16"}, include="llama")
    run("pack m p --tp 2")
    run(f"pack {other} q")
    shutil.copy(f"q/{name}", f"p/{name}")
    assert "different runs" in refusal("unpack p out.safetensors")
    assert "different runs" in refusal("verify p")


def test_ranks_that_are_written_one_by_one_make_the_same_folder():
    write_llama()
    run("pack m together --tp 2")
    run("pack m p --tp 2 --rank 1")
    assert "missing: 0" in refusal("unpack p out.safetensors")
    run("pack m p --tp 2 --rank 0")
    for name in ("rank_0/model.npr", "rank_1/model.npr", "dropped.npr", "packing.json"):
        assert Path("p", name).read_bytes() == Path("together", name).read_bytes()


@pytest.mark.parametrize("kind", ["npr", "safetensors"])
def test_a_changed_or_missing_record_is_an_error(kind):
    write_llama()
    run(f"pack m p --tp 1 --kind {kind}")
    record = Path("p/packing.json")
    record.write_text(record.read_text().replace("gate_proj", "gate"))
    assert "was changed" in refusal("unpack p out.safetensors")
    record.unlink()
    assert "packing.json beside the ranks' folders is missing" in refusal(
        "unpack p out.safetensors"
    )


def test_a_users_own_packing_json_is_kept():
    write_llama()
    run("pack m p --devices 2")
    Path("p/packing.json").write_text("{}")
    assert "npuref did not write it" in run("pack m p --tp 2", 2).stderr
    run("pack m p --devices 2")
    assert Path("p/packing.json").read_text() == "{}"


@pytest.mark.parametrize(
    "name", [AT + "self_attn.qkv_proj.weight", "lm_head.weight", "model.norm.weight"]
)
def test_copies_must_agree(name):
    write_llama()
    run("pack m p --tp 4 --kind safetensors")
    tensors = load("p/rank_1/model.safetensors")
    tensors[name][-1] += 1
    save("p/rank_1/model.safetensors", tensors)
    assert f'"{name}": rank 1 disagrees with' in refusal("unpack p out.safetensors")


# Checking a server.


def compare(saved, status):
    for rank, tensors in enumerate(saved):
        for part in range(2):
            save(
                f"s/model-rank-{rank}-part-{part}.safetensors", dict(list(tensors.items())[part::2])
            )
    report = json.loads(run("compare p s --json", status).stdout)
    assert report["passed"] == (status == 0)
    return [(d["rank"], d["tensor"], d["source"], d["holds"]) for d in report["differences"]]


def test_a_server_may_cast_and_keep_one_alias_and_tensors_of_its_own():
    write_llama()
    run("pack m p --tp 2")
    saved = [{k: x.astype(ml_dtypes.bfloat16) for k, x in rank.items()} for rank in ranks("p")]
    del saved[0]["lm_head.weight"], saved[1]["model.embed_tokens.weight"]
    saved[0]["cache"] = noise(2)
    assert compare(saved, 0) == []
    assert "only the server has cache" in run("compare p s").stdout
    del saved[1]["lm_head.weight"]
    assert compare(saved, 1) == [(1, "model.embed_tokens.weight", None, None)]


def test_each_part_that_differs_is_named_with_the_piece_that_it_holds():
    write_llama(experts=4)
    run("pack m p --tp 2 --set ep=true")
    saved = ranks("p")
    w13, qkv = EXPERTS + "routed_experts.w13_weight", AT + "self_attn.qkv_proj.weight"
    saved[1][w13][1, :256] = saved[0][w13][0, 256:]
    saved[0][qkv][-1, 3] += 1
    saved[0]["model.norm.weight"] = noise(64)
    saved[1]["lm_head.weight"][-1, 0] = 1
    holds = {"rank": 0, "source": EXPERTS + "0.up_proj.weight"}
    assert compare(saved, 1) == [
        (0, "model.norm.weight", None, None),
        (0, qkv, AT + "self_attn.v_proj.weight", None),
        (1, "lm_head.weight", "model.embed_tokens.weight", None),
        (1, w13, EXPERTS + "3.gate_proj.weight", holds),
    ]
    text = run("compare p s", 1).stdout
    assert "1 of 4096 values differ, the first at [127, 3]" in text
    assert f"it holds rank 0's piece of {holds['source']}" in text


def test_a_blocked_tensor_may_be_saved_plain_or_as_stored():
    whole = write_llama(linear=w8a8)
    run("pack m p --tp 2 --set ascend=true")
    saved, name = ranks("p"), AT + "mlp.down_proj.weight"
    saved[1][name] = whole[name][:, 128:].T
    assert compare(saved, 0) == []
    saved[0][name][0, 0, 0, 0] ^= 1
    assert compare(saved, 1) == [(0, name, name, None)]


def test_no_cast_to_an_integer_hides_an_error_and_any_nan_matches():
    save("m.safetensors", {"x": np.float32([0.25, 1]), "y": np.float32([np.nan, 1])})
    run("pack m.safetensors p")
    other_nan = np.float32([-np.nan, 1])
    assert compare([{"x": np.int8([0, 1]), "y": other_nan}], 1) == [(0, "x", "x", None)]


def test_the_server_must_have_just_the_packed_ranks():
    write_llama()
    run("pack m p --tp 2")
    run("pack m s --tp 2 --kind safetensors")
    run("compare p s")
    assert "compared exactly" in refusal("compare p s --rule ulp:1")
    shutil.copytree("s/rank_1", "s/rank_2")
    assert "it has rank 2" in refusal("compare p s")
    for rank in (1, 2):
        shutil.rmtree(f"s/rank_{rank}")
    assert "rank 1 of 2 is missing" in refusal("compare p s")
