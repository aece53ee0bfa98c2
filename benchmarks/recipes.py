"""Packing by recipe, beside packing by strategy and a PyTorch script. Run by benchmarks/run.

The checkpoint is made up, with the layers of an 8B Llama in bfloat16. Speeds are taken with one
thread, and with one for each core.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from jobs import NPUREF, TARGET_FLAGS, best, peak_anonymous_mib, save_json
from safetensors.torch import load_file, save_file

RANKS = 8
WIDTH, INNER, KV_WIDTH, VOCABULARY = 4096, 14336, 1024, 32000
CONFIG = {"model_type": "llama", "num_attention_heads": 32, "num_key_value_heads": 8}
LAYER = {
    "self_attn.q_proj": [WIDTH, WIDTH],
    "self_attn.k_proj": [KV_WIDTH, WIDTH],
    "self_attn.v_proj": [KV_WIDTH, WIDTH],
    "self_attn.o_proj": [WIDTH, WIDTH],
    "mlp.gate_proj": [INNER, WIDTH],
    "mlp.up_proj": [INNER, WIDTH],
    "mlp.down_proj": [WIDTH, INNER],
}
FUSED = {"q_proj": ("qkv_proj", ["q", "k", "v"]), "gate_proj": ("gate_up_proj", ["gate", "up"])}


def shapes_of(layers: int) -> dict[str, list[int]]:
    shapes = {f"{name}.weight": [VOCABULARY, WIDTH] for name in ("model.embed_tokens", "lm_head")}
    for layer in range(layers):
        shapes |= {f"model.layers.{layer}.{name}.weight": shape for name, shape in LAYER.items()}
    return shapes


def cut_axis(name: str) -> int:
    return int("o_proj" in name or "down_proj" in name)


def write_checkpoint(folder: Path, layers: int) -> float:
    """Returns its size in GB."""
    header, end = {}, 0
    for name, shape in shapes_of(layers).items():
        offsets = [end, end := end + 2 * math.prod(shape)]
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 64)
    block = np.random.default_rng(1).bytes(1 << 26)
    folder.mkdir(exist_ok=True)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(block[: end - done] for done in range(0, end, len(block)))
    save_json(folder / "config.json", CONFIG)
    return end / 1e9


def torch_script(model: Path, out: Path, as_nz: bool) -> None:
    """What a user would write. The vocabulary needs no padding, and no KV head is repeated."""
    weights = load_file(model / "model.safetensors")
    for rank in range(RANKS):
        held = {name: w.chunk(RANKS, cut_axis(name))[rank] for name, w in weights.items()}
        for name in list(held):
            layer = name.split(".")[-2]
            if layer in FUSED:
                fused, parts = FUSED[layer]
                pieces = [held.pop(name.replace(layer, f"{part}_proj")) for part in parts]
                held[name.replace(layer, fused)] = torch.cat(pieces)
        for name, w in held.items():
            if as_nz and "_proj" in name:
                w = w.reshape(len(w) // 16, 16, -1, 16).permute(2, 0, 1, 3)
            held[name] = w.contiguous()
        save_file(held, out / f"rank_{rank}.safetensors")


def speed(work: Path) -> None:
    model, out, layers = work / "model", work / "out", 2
    size = write_checkpoint(model, layers)
    layouts = {
        name: {"dev_matrix": [RANKS], "tensor_map": [-1, 0] if cut_axis(name) else [0, -1]}
        for name in shapes_of(layers)
    }
    strategy = save_json(work / "strategy.json", {"parallel_layout_item": layouts})

    def measure(format: str, threads: int) -> None:
        torch.set_num_threads(threads)
        words = [NPUREF, "pack", model, out / "packed", f"--format=*_proj.weight={format}"]
        command = [*map(str, words), f"--threads={threads}", *TARGET_FLAGS]
        recipe, by_strategy, script, copy = best(
            lambda: subprocess.check_output([*command, f"--tp={RANKS}"]),
            lambda: subprocess.check_output([*command, f"--strategy={strategy}"]),
            lambda: torch_script(model, out, format != "ND"),
            lambda: shutil.copyfile(model / "model.safetensors", out / "copy"),
            out=out,
        )
        print(
            f"{size:.1f} GB on {RANKS} ranks as {format}, {threads} threads: {recipe:.2f} s, "
            f"{by_strategy / recipe:.2f} times as fast as by strategy, {script / recipe:.2f} times "
            f"PyTorch, and {copy / recipe:.2f} times a copy of the file"
        )

    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        measure("ND", threads)
        measure("FRACTAL_NZ", threads)


def memory(work: Path) -> None:
    model, packed, again = work / "model", work / "packed", work / "again.safetensors"
    for layers in (1, 22):
        size = write_checkpoint(model, layers)
        peaks = {"pack": peak_anonymous_mib("pack", model, packed, f"--tp={RANKS}")}
        shutil.rmtree(model)
        peaks["compare"] = peak_anonymous_mib("compare", packed, packed)
        peaks["unpack"] = peak_anonymous_mib("unpack", packed, again)
        again.unlink()
        shutil.rmtree(packed)
        print(f"{size:.1f} GB: " + ", ".join(f"{job} {mib:.0f} MiB" for job, mib in peaks.items()))


def main() -> None:
    jobs = {"speed": speed, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=[*jobs], help="by default speed")
    for name in parser.parse_args().jobs or ["speed"]:
        with tempfile.TemporaryDirectory() as work:
            jobs[name](Path(work))


if __name__ == "__main__":
    main()
