"""Each command that writes is stopped at every change that it makes to the file system, in turn.

The old content or the new must then be whole, and the next run must work. Run after the build;
with -s it prints the number of points.
"""

import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

BIN = Path(__file__).parents[2] / "bazel-bin"
NPUREF, INJECTOR = BIN / "cli/npuref", BIN / "tests/cli/fault_injector.so"
RESHARD = "reshard out out --strategy two.json"

# The line that makes the old content, and the line that is interrupted.
JOBS = {
    "a first golden": (None, "golden new.json out"),
    "golden": ("golden old.json out --tree header", "golden new.json out"),
    "golden of a rank": ("golden new.json out --rank 0", "golden new.json out --rank 1"),
    "suite": ("golden old_suite.json out", "golden new_suite.json out"),
    "probe": ("golden old.json out", "probe out"),
    "pack": ("pack a.npz out --strategy two.json", "pack b.npz out --strategy four.json"),
    "pack of another kind": ("pack a.npz out", "pack b.npz out --kind safetensors"),
    "reshard in place": ("pack a.npz out --strategy four.json", RESHARD),
    "recipe over a strategy": ("pack a.npz out", "pack b.npz out --tp 2 --recipe drop.json"),
    "strategy over a recipe": ("pack a.npz out --tp 4 --recipe drop.json", RESHARD),
    "unpack": ("convert b.npz out.npr", "unpack a.npz out.npr"),
    "convert in place": ("convert a.npz out.npr", "convert out.npr out.npr --cast float32"),
    "matmul": ("convert a.npz:w out.npy", "matmul a.npz:w b.npz:w out.npy"),
    "merge": ("merge four.json out.json", "merge two.json out.json"),
    "report": ("compare a.npz a.npz --junit out.xml", "compare b.npz b.npz --junit out.xml"),
}
# With it, a strategy file can be merged.
STAGE = {"parallel_strategy_item": {"op": {"stage": 0, "parallel_strategy": [[1]]}}}


def run(line, fault=None):
    environment = None
    if fault:
        kind, point = fault
        environment = {"LD_PRELOAD": str(INJECTOR), "FAULT_KIND": kind, "FAULT_AT": str(point)}
    words = [NPUREF, *line.split(), "--threads=1"]
    return subprocess.run(words, env=environment, capture_output=True, text=True, check=False)


def content():
    """What a reader sees of the output, after `verify` has looked at it."""
    if Path("out").is_dir():
        run("verify out")
    paths = [*Path().glob("out.*"), *Path("out").glob("**/*")]
    visible = [path for path in paths if not any(part[0] == "." for part in path.parts)]
    return {path: path.read_bytes() for path in visible if path.is_file()}


def restore(saved):
    for path in Path().glob("out*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for path, data in saved.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        np.savez(f"{name}.npz", w=np.full((4, 4), seed + 1, "float16"))
    inputs = [{"name": name, "dtype": "float16", "shape": [4, 4]} for name in "ab"]
    case = {"op": "MatMul", "inputs": inputs, "outputs": [{"name": "y"}]}
    files = {
        "drop": {"rules": [{"from": "w", "drop": True}]},
        "old": case | {"outputs": [{"name": "z"}]},
        "new": case | {"seed": 1, "strategy": [[2, 1], [1, 1]]},
        "old_suite": [case, case | {"seed": 1}],
        "new_suite": [case, case | {"seed": 2}, case | {"seed": 3}],
    }
    for name, ranks in (("two", 2), ("four", 4)):
        layout = {"dev_matrix": [ranks], "tensor_map": [0, -1]}
        files[name] = {"parallel_layout_item": {"w": layout}} | STAGE
    for name, value in files.items():
        Path(f"{name}.json").write_text(json.dumps(value))


@pytest.mark.parametrize("kind", ["kill", "error", "errors"])
@pytest.mark.parametrize("job", JOBS)
def test_the_old_content_or_the_new_is_whole(job, kind):
    first, line = JOBS[job]
    assert first is None or run(first).returncode == 0
    old = content()
    assert run(line).returncode == 0
    new = content()
    assert new != old
    for point in itertools.count(1):
        restore(old)
        done = run(line, (kind, point))
        if "[fault]" not in done.stderr:
            break
        found = content()
        if kind == "kill":
            assert found in (old, new), point
        elif done.returncode == 0:
            assert found == new, point
        else:
            # A report of an earlier pass must not outlive an error.
            assert done.returncode == 2 and (found == old or (job == "report" and not found)), point
        assert run(line).returncode == 0, point
        assert found == new or content() == new, point
    assert point > 3
    print(f" {point - 1} points")


def test_undoing_may_itself_be_killed_anywhere():
    run("pack a.npz out --strategy four.json")
    old = content()

    def leaves_a_journal(point):
        restore(old)
        run(RESHARD, ("kill", point))
        return Path("out/.npuref-journal").exists()

    last = max(filter(leaves_a_journal, range(1, 60)))
    for point in itertools.count(1):
        assert leaves_a_journal(last)
        done = run("verify out", ("kill", point))
        assert content() == old
        if done.returncode == 0:
            break
    assert point > 8
    print(f" {point - 1} points")


def test_a_journal_of_version_1_is_followed():
    run("pack a.npz out")
    old = content()
    os.mkdir("out/.npuref-partial")
    os.rename("out/rank_0/model.npr", "out/.npuref-partial/0.old")
    Path("out/rank_0/model.npr").write_text("new")
    journal = b"npuref journal 1\0write\0rank_0/model.npr\0.npuref-partial/0"
    Path("out/.npuref-journal").write_bytes(journal.replace(b"rank_0", b".."))
    assert "not a journal" in run("verify out").stderr
    Path("out/.npuref-journal").write_bytes(journal)
    assert content() == old
