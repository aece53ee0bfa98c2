"""MODULE.bazel, and a project that depends on it. Run by .ci/run.

These only analyse the project. `tools/try_consumers DIR bzlmod` compiles and runs it.
"""

import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULE = (ROOT / "MODULE.bazel").read_text()
DEPENDENCIES = dict(re.findall(r'bazel_dep\(name = "(.*?)", version = "(.*?)"', MODULE))
# The modules whose conda-forge packages have other names.
PACKAGES = {
    "abseil-cpp": "libabseil",
    "google_benchmark": "benchmark",
    "googletest": "gtest",
    "highway": "libhwy",
}


def output(*command, cwd=ROOT):
    return subprocess.check_output(command, cwd=cwd, text=True)


def test_the_versions_are_the_locked_ones():
    lock = (ROOT / "tools/locks/toolchain.txt").read_text()
    locked = dict(re.findall(r"(?m)^([\w.-]+)=(.*?)=", lock))
    locked["rules_cc"] = re.search(
        r"rules_cc-([\d.]+)\n", (ROOT / "tools/bootstrap.sh").read_text()
    )[1]
    # `platforms` comes with Bazel.
    ours = {name: version for name, version in DEPENDENCIES.items() if name != "platforms"}
    assert ours == {name: locked[PACKAGES.get(name, name)] for name in ours}


def test_the_module_has_the_version_of_the_library():
    version = re.search(r'kVersion = "(.*)"', (ROOT / "base/version.h").read_text())[1]
    assert f'name = "npuref",\n    version = "{version}",' in MODULE


def test_it_names_each_repository_that_a_build_file_uses():
    labels = output("git", "grep", "-ohE", '"@[a-z0-9_-]+', "--", "*/BUILD", "BUILD", "*rules.bzl")
    assert {label[2:] for label in labels.split()} - {"bazel_tools"} == set(DEPENDENCIES)


def test_a_cross_build_writes_its_golden_with_a_tool_for_the_host(tmp_path):
    output(ROOT / "tools/registry", tmp_path / "registry")
    project = tmp_path / "project"
    project.mkdir()
    shutil.copy(ROOT / "examples/bazel/BUILD.example", project / "BUILD")
    module = (ROOT / "examples/bazel/MODULE.bazel.example").read_text()
    override = f'local_path_override(module_name = "npuref", path = "{ROOT}")'
    (project / "MODULE.bazel").write_text(
        re.sub(r"(?s)git_override\(.*?\)", override, module) + 'use_repo(locked, "npuref_aarch64")'
    )
    actions = output(
        ROOT / "bazelw",
        "--batch",
        f"--output_base={tmp_path}/output",
        "aquery",
        "--noenable_workspace",
        f"--registry=file://{tmp_path}/registry",
        "--repo_env=BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN=1",
        "--platforms=@npuref//tools:aarch64",
        "--cpu=aarch64",
        "--extra_toolchains=@npuref_aarch64//:toolchain",
        'mnemonic("NpuGolden", //...)',
        cwd=project,
    )
    assert re.search(r"Outputs: \[bazel-out/aarch64-", actions)
    assert re.search(
        r"\(exec bazel-out/k8-opt-exec[^/]*/bin/external/npuref.?/cli/npuref ", actions
    )
