"""The build declares its tools, and its binaries do not need the cache. Run by .ci/run."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GLIBC = re.compile(r"lib(c|dl|m|pthread|rt)\.so\.\d")


def output(*command, **options):
    return subprocess.check_output(command, cwd=ROOT, text=True, **options)


@pytest.fixture(scope="module")
def cache():
    return output("bash", "-c", 'source tools/bootstrap.sh && echo "$NPUREF_CACHE"').strip()


@pytest.mark.parametrize(
    ("mnemonic", "inputs"),
    [
        ("CppCompile", ["/bin/clang", "/lib/libLLVM", "/usr/include/stdio.h", "/c++/vector"]),
        ("CppLink", ["/bin/ld.lld", "/lib64/libc.so.6", "/libabsl_status.so", "/libstdc++.so.6"]),
    ],
)
def test_an_action_declares_its_tools_and_names_no_cache(cache, mnemonic, inputs):
    query = f'mnemonic("{mnemonic}", //cli:npuref)'
    # A server that has built the tests knows the target in two configurations.
    actions = json.loads(output("./bazelw", "aquery", "--output=jsonproto", query))["actions"]
    declared = re.findall(r"Inputs: .*", output("./bazelw", "aquery", query))
    assert len(actions) == len(declared) > 0
    for action, files in zip(actions, declared):
        assert cache not in " ".join(action["arguments"])
        assert [name for name in inputs if name not in files] == []


def test_a_copy_of_the_command_loads_only_its_own_libraries_and_glibc(cache, tmp_path):
    output("./bazelw", "build", "//cli:npuref")
    npuref = Path(shutil.copy(ROOT / "bazel-bin/cli/npuref", tmp_path))
    shutil.copytree(ROOT / "bazel-bin/cli/npuref.runfiles", tmp_path / "npuref.runfiles")
    assert cache.encode() not in npuref.read_bytes()

    loaded = dict(re.findall(r"(\S+) => (.*)", output("ldd", npuref)))
    assert "libhwy.so.1" in loaded
    for name, path in loaded.items():
        assert GLIBC.fullmatch(name) or path.startswith(str(tmp_path)), name
    output(npuref, "golden", "examples/sliced_matmul.json", tmp_path / "out", env={})
    assert (tmp_path / "out/manifest.json").exists()
