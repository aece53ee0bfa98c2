"""tools/bootstrap.sh, against a loopback server. Run by .ci/run."""

import functools
import hashlib
import http.server
import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

BOOTSTRAP = Path(__file__).parents[2] / "tools/bootstrap.sh"
PROGRAMS = "bash cat chmod curl cut dirname find flock mkdir mv rm sha256sum touch uname"
# Stands in for micromamba. It downloads one package. To install it, it makes the folder after
# --prefix, and then perhaps dies.
INSTALLER = b"""#!/bin/sh
case "$*" in
*--download-only) printf package >"$CONDA_PKGS_DIRS/tool-1.0-h1_0.conda" ;;
*) mkdir -p "$5" && touch "$5/${MARK:-whole}" && [ -z "$MARK" ] ;;
esac
"""
SHA256 = hashlib.sha256(b"package").hexdigest()
LOCK = f"# A comment.\ntool=1.0=h1_0 {SHA256}\n"


@pytest.fixture
def install(tmp_path):
    """Installs the toolchain on a host with no conda of any kind."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "tools/locks").mkdir(parents=True)
    for program in PROGRAMS.split():
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    (tmp_path / "micromamba").write_bytes(INSTALLER)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def run(content=INSTALLER, file="micromamba", lock=LOCK, **variables):
        (tmp_path / "tools/locks/toolchain.txt").write_text(lock)
        script = f"""set -euo pipefail; source '{BOOTSTRAP}'
            NPUREF_ROOT='{tmp_path}'
            MICROMAMBA_URL=http://127.0.0.1:{server.server_port}/{file}
            MICROMAMBA_SHA256={hashlib.sha256(content).hexdigest()}
            folder=$(environment toolchain); echo "$folder" """
        variables |= {"PATH": str(tmp_path / "bin"), "NPUREF_CACHE": str(tmp_path / "a cache")}
        return subprocess.run(["bash", "-c", script], env=variables, capture_output=True, text=True)

    yield run
    server.shutdown()


def test_downloads_an_installer_once_and_says_so(install):
    first = install()
    assert first.returncode == 0, first.stderr
    assert "downloading micromamba" in first.stderr
    assert sorted(os.listdir(first.stdout.strip())) == [".complete", "whole"]
    again = install()
    assert (again.stdout, again.stderr) == (first.stdout, "")


def test_starts_again_after_an_interrupted_install(install):
    assert install(MARK="half").returncode == 2
    done = install()
    assert "interrupted" in done.stderr
    assert sorted(os.listdir(done.stdout.strip())) == [".complete", "whole"]


def test_says_what_an_arm_host_lacks(install, tmp_path):
    uname = tmp_path / "bin/uname"
    uname.unlink()
    uname.write_text("#!/bin/sh\necho Linux aarch64\n")
    uname.chmod(0o755)
    done = install()
    assert done.returncode == 2
    assert "this host is Linux aarch64, and tools/locks has Bazel" in done.stderr
    assert not (tmp_path / "a cache").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"content": b"other"}, "does not have the checksum"), ({"file": "gone"}, "cannot download")],
)
def test_never_runs_a_bad_download(install, tmp_path, options, message):
    done = install(**options)
    assert done.returncode == 2
    assert message in done.stderr
    assert not list((tmp_path / "a cache").rglob("micromamba"))


@pytest.mark.parametrize(
    ("lock", "message"),
    [
        (f"tool=1.0=h1_0 {'0' * 64}\n", f"{SHA256}, but tools/locks/toolchain.txt has 0000"),
        ("tool=1.0=h1_0\n", "toolchain.txt has none"),
        ("# Nothing is locked.\n", "toolchain.txt has no such package"),
        (f"{LOCK}other=2=0 {SHA256}\n", "other-2-0 of tools/locks/toolchain.txt was not"),
    ],
)
def test_installs_nothing_that_differs_from_the_lock(install, tmp_path, lock, message):
    done = install(lock=lock)
    assert done.returncode == 2
    assert message in done.stderr
    assert not list((tmp_path / "a cache").rglob("whole"))


def test_every_locked_package_has_a_checksum():
    locks = list(BOOTSTRAP.with_name("locks").iterdir())
    assert locks
    for lock in locks:
        for line in lock.read_text().splitlines():
            assert re.fullmatch(r"#.*|\S+ (--hash=sha256:)?[0-9a-f]{64}", line), lock
