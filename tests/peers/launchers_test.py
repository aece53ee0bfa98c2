"""`--rank auto` under real launchers. Each runs in the environment that has it:

peers has mpirun, and rivals has torchrun. NPUREF_LAUNCHERS lists their bin folders.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
NPUREF = ROOT / "bazel-bin/cli/npuref"
PATH = os.environ.get("NPUREF_LAUNCHERS", "") + os.pathsep + os.environ["PATH"]
LAUNCHERS = {
    "mpirun": ["--allow-run-as-root", "--oversubscribe", "-np", "3"],
    "torchrun": [
        "--nnodes=1",
        "--nproc-per-node=3",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        "--no-python",
    ],
}


def run(*words, **variables):
    environment = os.environ | {"PATH": PATH} | variables
    done = subprocess.run(words, check=False, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr


def rank_files(folder):
    files = [path for path in folder.glob("rank_*/**/*") if path.suffix in (".bin", ".npr")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("command", ["golden", "pack"])
def test_three_processes_write_the_bytes_of_one(tmp_path, launcher, command):
    program = shutil.which(launcher, path=PATH)
    assert program, f"no {launcher} in NPUREF_LAUNCHERS or PATH"
    source, flags = ROOT / "examples/sliced_matmul.json", []
    if command == "pack":
        source, strategy = tmp_path / "model.npz", tmp_path / "strategy.json"
        np.savez(source, w=np.random.default_rng(1).normal(size=(64, 32)).astype(np.float16))
        layout = {"dev_matrix": [8], "tensor_map": [0, -1]}
        strategy.write_text(json.dumps({"parallel_layout_item": {"w": layout}}))
        flags = ["--strategy", strategy]
    run(NPUREF, command, source, tmp_path / "alone", *flags)
    words = [NPUREF, command, source, tmp_path / "shared", *flags, "--rank", "auto"]
    # As inside a Slurm job, whose last task would have only the last ranks.
    run(program, *LAUNCHERS[launcher], *words, SLURM_PROCID="1", SLURM_NTASKS="2")
    want = rank_files(tmp_path / "alone")
    assert len({path.parts[0] for path in want}) == 8
    assert rank_files(tmp_path / "shared") == want
