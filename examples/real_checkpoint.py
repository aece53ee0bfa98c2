#!/usr/bin/env python3
"""Packs a Hugging Face model as a server holds it, and runs one layer from the ranks' files.

    pip install . huggingface_hub safetensors torch
    examples/real_checkpoint.py [REPOSITORY]

It downloads about 270 MB from huggingface.co on first use.
"""

from __future__ import annotations

import filecmp
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from torch.nn import functional

import npuref
import npuref.torch

REPOSITORIES = sys.argv[1:] or ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"]
RANKS = 3
Weights = dict[str, torch.Tensor]


def require(holds: object, what: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {what}")


def download() -> Path:
    """The first of the repositories that can be had."""
    for repository in REPOSITORIES:
        try:
            files = ["config.json", "model.safetensors"]
            return Path(snapshot_download(repository, allow_patterns=files))
        except OSError as error:
            print(f"{repository}: {error}", file=sys.stderr)
    sys.exit("FAILED: no model could be downloaded")


def within(weights: Weights, prefix: str) -> Weights:
    """In float64, so that a wrong cut cannot hide in the rounding."""
    return {k.removeprefix(prefix): w.double() for k, w in weights.items() if k.startswith(prefix)}


def rotate(x: torch.Tensor, theta: float) -> torch.Tensor:
    """The rotary embedding of [heads, tokens, head]."""
    _, tokens, head = x.shape
    angles = torch.outer(torch.arange(tokens), theta ** (-torch.arange(0, head, 2).double() / head))
    first, second = x.chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def attend(qkv: list[torch.Tensor], head: int, theta: float | None = None) -> torch.Tensor:
    q, k, v = (x.unflatten(1, (-1, head)).transpose(0, 1) for x in qkv)
    if theta is not None:
        q, k = rotate(q, theta), rotate(k, theta)
    heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return heads.transpose(0, 1).flatten(1)


class Llama:
    """A layer, on the whole weights and as the ranks compute it. Each `sum` is an AllReduce."""

    prefix = "model.layers.0."
    fused = prefix + "self_attn.qkv_proj.weight"

    def __init__(self, config: dict[str, Any]) -> None:
        self.width = config["hidden_size"]
        self.head = self.width // config["num_attention_heads"]
        self.kv_width = self.head * max(config["num_key_value_heads"] // RANKS, 1)
        self.theta, self.epsilon = config["rope_theta"], config["rms_norm_eps"]

    def norm(self, x: torch.Tensor, w: Weights, name: str) -> torch.Tensor:
        return functional.rms_norm(x, [self.width], w[f"{name}_layernorm.weight"], self.epsilon)

    def whole(self, x: torch.Tensor, w: Weights) -> torch.Tensor:
        h = self.norm(x, w, "input")
        qkv = [h @ w[f"self_attn.{part}_proj.weight"].T for part in "qkv"]
        x = x + attend(qkv, self.head, self.theta) @ w["self_attn.o_proj.weight"].T
        h = self.norm(x, w, "post_attention")
        gate, up = (h @ w[f"mlp.{part}_proj.weight"].T for part in ("gate", "up"))
        return x + (functional.silu(gate) * up) @ w["mlp.down_proj.weight"].T

    def on_ranks(self, x: torch.Tensor, ranks: list[Weights]) -> torch.Tensor:
        def attention(w: Weights) -> torch.Tensor:
            fused = self.norm(x, w, "input") @ w["self_attn.qkv_proj.weight"].T
            qkv = fused.split([self.width // RANKS, self.kv_width, self.kv_width], 1)
            return attend(list(qkv), self.head, self.theta) @ w["self_attn.o_proj.weight"].T

        def mlp(w: Weights) -> torch.Tensor:
            fused = self.norm(x, w, "post_attention") @ w["mlp.gate_up_proj.weight"].T
            gate, up = fused.chunk(2, 1)
            return (functional.silu(gate) * up) @ w["mlp.down_proj.weight"].T

        x = x + sum(map(attention, ranks))
        return x + sum(map(mlp, ranks))


class Gpt2:
    """The same for GPT-2, whose checkpoint has [in, out] where a rank has [out, in]."""

    prefix = "transformer.h.0."
    fused = prefix + "attn.c_attn.weight"

    def __init__(self, config: dict[str, Any]) -> None:
        self.width = config["n_embd"]
        self.head = self.width // config["n_head"]

    def attention(self, x: torch.Tensor, w: Weights) -> torch.Tensor:
        h = functional.layer_norm(x, [self.width], w["ln_1.weight"], w["ln_1.bias"])
        fused = functional.linear(h, w["attn.c_attn.weight"], w["attn.c_attn.bias"])
        return attend(list(fused.chunk(3, 1)), self.head) @ w["attn.c_proj.weight"].T

    def mlp(self, x: torch.Tensor, w: Weights) -> torch.Tensor:
        h = functional.layer_norm(x, [self.width], w["ln_2.weight"], w["ln_2.bias"])
        h = functional.linear(h, w["mlp.c_fc.weight"], w["mlp.c_fc.bias"])
        return functional.gelu(h, approximate="tanh") @ w["mlp.c_proj.weight"].T

    def whole(self, x: torch.Tensor, w: Weights) -> torch.Tensor:
        return self.on_ranks(x, [{k: m.T if m.ndim == 2 else m for k, m in w.items()}])

    def on_ranks(self, x: torch.Tensor, ranks: list[Weights]) -> torch.Tensor:
        x = x + sum(self.attention(x, w) for w in ranks) + ranks[0]["attn.c_proj.bias"]
        return x + sum(self.mlp(x, w) for w in ranks) + ranks[0]["mlp.c_proj.bias"]


def read_rank(path: Path) -> Weights:
    return {name: npuref.torch.load(f"{path}:{name}") for name in npuref.inspect(path)["tensors"]}


def check_layer(layer: Llama | Gpt2, model: Path, ranks: list[Weights]) -> None:
    x = torch.randn(16, layer.width, generator=torch.Generator().manual_seed(1)).double()
    want = layer.whole(x, within(load_file(model / "model.safetensors"), layer.prefix))
    got = layer.on_ranks(x, [within(rank, layer.prefix) for rank in ranks])
    error = float((got - want).abs().max() / want.abs().max())
    require(error < 1e-12, f"the ranks' layer is off by {error:.1e}")
    print(f"Layer 0 on {RANKS} ranks is PyTorch's, to {error:.1e} of its largest value")


def check_server(name: str, packed: Path, ranks: list[Weights], saved: Path) -> None:
    """Plays a server whose rank 1 has loaded rank 2's piece of one tensor."""
    saved.mkdir()
    for rank, weights in enumerate(ranks):
        wrong = {name: ranks[2][name]} if rank == 1 else {}
        save_file(weights | wrong, saved / f"model-rank-{rank}-part-0.safetensors")
    report = npuref.compare(packed, saved)
    print(report.text, end="")
    found = {(d["rank"], d["tensor"], d["holds"]["rank"]) for d in report.json["differences"]}
    require(found == {(1, name, 2)}, "compare did not find just that piece")


def main(scratch: Path) -> None:
    model, packed = download(), scratch / "packed"
    config = json.loads((model / "config.json").read_text())
    layer = Gpt2(config) if config["model_type"] == "gpt2" else Llama(config)

    print(npuref.run("pack", model, packed, tp=RANKS).text, end="")
    ranks = [read_rank(packed / f"rank_{rank}/model.npr") for rank in range(RANKS)]
    check_layer(layer, model, ranks)
    check_server(layer.fused, packed, ranks, scratch / "saved")

    print(npuref.run("unpack", packed, scratch / "again.safetensors").text, end="")
    is_same = filecmp.cmp(model / "model.safetensors", scratch / "again.safetensors", shallow=False)
    require(is_same, "unpack gave another file")
    print("The unpacked file is the checkpoint, byte for byte")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
