"""The default verdict on every linear layer of a real GPT-2, with PyTorch as the device.

Correct results must pass, and results with one k left out must fail. It is run by hand, with the
package installed, since PyTorch is large:

    pip install . torch transformers
    python tests/peers/torch_verdicts.py
"""

import collections
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer
from transformers.pytorch_utils import Conv1D

import npuref
from npuref.testing import assert_matmul

MODEL = "openai-community/gpt2"
TEXT = (Path(__file__).parents[2] / "LICENSE").read_text()
RANKS = 8


def layers():
    """Each layer's name, its input on 128 tokens, and its weights."""
    model, seen = AutoModel.from_pretrained(MODEL), []
    for name, module in model.named_modules():
        if isinstance(module, Conv1D):
            module.register_forward_hook(
                lambda module, inputs, _, name=name: seen.append(
                    (name, inputs[0][0], module.weight.detach())
                )
            )
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    with torch.no_grad():
        model(torch.tensor([tokenizer.encode(" ".join(TEXT.split()[:200]))[:128]]))
    return seen


def over_ranks(a, b):
    """Each rank's bfloat16 product, added up in bfloat16."""
    return sum(x @ y for x, y in zip(a.chunk(RANKS, 1), b.chunk(RANKS, 0)))


def without(a, k):
    lacking = a.clone()
    lacking[:, k] = 0
    return lacking


def folder_trials(a, b, k, folder):
    """As `npuref golden` and then `npuref compare`, in bfloat16."""
    np.save(folder / "a.npy", a.numpy())
    np.save(folder / "b.npy", b.numpy())
    inputs = [{"name": name, "dtype": "bfloat16", "file": f"{name}.npy"} for name in "ab"]
    case = {"op": "MatMul", "inputs": inputs, "outputs": [{"name": "y", "dtype": "bfloat16"}]}
    cut = {"strategy": [[1, RANKS], [RANKS, 1]], "reduce_dtype": "bfloat16"}
    a, b = a.bfloat16(), b.bfloat16()
    for form, keys, device in [("bfloat16", {}, torch.matmul), ("8 ranks", cut, over_ranks)]:
        (folder / "case.json").write_text(json.dumps(case | keys))
        npuref.golden(folder / "case.json", folder / "golden")
        good = npuref.compare(folder / "golden", device(a, b))
        bad = npuref.compare(folder / "golden", device(without(a, k), b))
        yield form, good.passed, not bad.passed, good.json["tensors"][0].get("sensitivity")


def w8a8(a, b):
    token, scale = a.abs().amax(1) / 127, b.abs().amax(0) / 127
    a, b = (a / token[:, None]).round().to(torch.int8), (b / scale).round().to(torch.int8)

    def device(a, b):
        return (torch._int_mm(a, b) * (token[:, None] * scale)).bfloat16()

    return a, b, device, {"scale": scale, "token_scale": token}


def array_trials(a, b, k):
    """As `assert_matmul`."""
    forms = {
        "float16": (a.half(), b.half(), torch.matmul, {}),
        "float32": (a, b, torch.matmul, {}),
        "float32 in numpy": (a, b, lambda a, b: a.numpy() @ b.numpy(), {}),
        "W8A8": w8a8(a, b),
    }
    for form, (x, y, device, options) in forms.items():
        reports = []
        for actual in device(x, y), device(without(x, k), y):
            try:
                reports.append(assert_matmul(x, y, actual, **options))
            except AssertionError:
                reports.append(None)
        good, bad = reports
        sight = good.json["tensors"][0].get("sensitivity") if good else None
        yield form, bool(good), not bad, sight


def main():
    warnings.simplefilter("always")
    rng, counts, wrong = np.random.default_rng(1), collections.Counter(), 0
    for name, a, b in layers():
        k = int(rng.integers(len(b)))
        with tempfile.TemporaryDirectory() as folder:
            trials = [*folder_trials(a, b, k, Path(folder)), *array_trials(a, b, k)]
        for form, passes, fails, sight in trials:
            counts[form, (sight or "").split(", or")[0]] += 1
            wrong += (not passes) + (not fails)
            if not (passes and fails):
                print(f"WRONG {name}, {form}: correct passes {passes}, lost k = {k} fails {fails}")
    for (form, sight), count in sorted(counts.items(), key=str):
        print(f"{form}: {count} layers, {sight}")
    print(f"{2 * counts.total() - wrong} passed, {wrong} failed")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
