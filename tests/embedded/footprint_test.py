"""The embedded library and its example, for x86-64 and, under emulation, for aarch64."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
ALLOWED = {"memcpy", "memmove", "memset", "memcmp", "bcmp", "fmaf", "fegetenv", "fesetenv"}
ALLOWED |= {"__stack_chk_fail", "__stack_chk_guard"}
CPUS = {
    "x86_64": ([], "bazel-bin", []),
    "aarch64": (["--config=aarch64"], "bazel-aarch64-bin", ["tools/emulate", "cortex-a72"]),
}


def run(*command, **options):
    return subprocess.run(command, cwd=ROOT, capture_output=True, **options)


@pytest.fixture(scope="module", params=CPUS)
def cpu(request):
    run("./bazelw", "build", "//cli:npuref", check=True)
    config = CPUS[request.param][0]
    run(
        "./bazelw", "build", *config, "//embedded:archive", "//examples/embedded:repack", check=True
    )
    return request.param


def test_needs_no_heap_and_fits_its_budget(cpu):
    archive = f"{CPUS[cpu][1]}/embedded/libnpuref_embedded.a"
    done = run(sys.executable, "tools/footprint.py", archive, cpu, text=True)
    assert done.returncode == 0, done.stderr
    footprint = json.loads(done.stdout)
    assert "memcpy" in footprint["needs"]
    assert set(footprint["needs"]) <= ALLOWED
    assert 50 << 10 < footprint["bytes"] < 200 << 10
    assert 2 << 10 < footprint["stack_bytes"] < 16 << 10


def test_the_example_repacks_an_image_and_refuses_a_damaged_one(cpu, tmp_path):
    image = np.random.default_rng(1).normal(size=(1, 3, 32, 32)).astype(np.float32)
    np.save(tmp_path / "x.npy", image)
    run(
        "bazel-bin/cli/npuref", "convert", tmp_path / "x.npy", f"{tmp_path}/x.npr:image", check=True
    )
    file = bytearray((tmp_path / "x.npr").read_bytes())
    repack = [*CPUS[cpu][2], f"{CPUS[cpu][1]}/examples/embedded/repack"]

    want = np.zeros((32, 32, 16), np.float16)
    want[..., :3] = image[0].transpose(1, 2, 0)
    assert run(*repack, input=file, check=True).stdout == want.tobytes()
    file[len(file) // 2] ^= 1
    done = run(*repack, input=file)
    assert (done.returncode, done.stdout, done.stderr) == (2, b"", b"the image is damaged\n")
