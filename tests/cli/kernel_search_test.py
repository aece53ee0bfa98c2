"""`npuref test` on the example's bugs, and on programs that misbehave. Run after the build."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NPUREF = ROOT / "bazel-bin/cli/npuref"
KERNEL = ROOT / "bazel-bin/examples/buggy_kernel"
CASE = ROOT / "examples/buggy_kernel.json"
ONE_SIZE = ["--sizes", "m=1", "--sizes", "k=1", "--sizes", "n=1"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))


def run(*words, status=1):
    done = subprocess.run(
        [NPUREF, "test", CASE, "--json", *words], check=False, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert not list(Path("scratch").iterdir())
    return json.loads(done.stdout) if status < 2 else done.stderr


def script(text):
    Path("run.sh").write_text(f"#!/bin/sh\n{text}\n")
    Path("run.sh").chmod(0o755)
    return "./run.sh"


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


def test_the_example_without_a_bug_passes():
    assert run("--runs", "30", "--", KERNEL, "none", status=0)["runs"] == 30
    assert not Path("failing").exists()


@pytest.mark.parametrize(
    ("bug", "smallest", "cause"),
    [
        ("k-tail", (1, 129, 1), "k-tail"),
        ("stale-tile", None, "accumulator"),
        ("b-stride", (1, 2, 33), "operand-misread"),
        ("bias-per-slab", (1, 129, 1), "bias-doubled"),
        ("double-buffer", (1, 257, 1), "operand-misread"),
        ("last-row", (33, 1, 1), "unwritten"),
        ("bias-offset", (1, 1, 65), "operand-misread"),
    ],
)
def test_each_bug_of_the_example_is_named(bug, smallest, cause):
    found = run("--html", "page.html", "--", KERNEL, bug)
    assert found["cause"] == cause
    assert smallest is None or found["shape"] == dict(zip("mkn", smallest))
    assert json.loads(Path("failing/case.json").read_text())["inputs"] == found["case"]["inputs"]
    page = Path("page.html").read_text()
    assert ('class="weights"' in page) == ("weights" in found.get("detail", {}))
    assert ('class="places"' in page) == ("map" in found.get("detail", {}))


@pytest.mark.parametrize(
    ("misdeed", "words"),
    [
        (
            "echo out of shared memory >&2; exit 3",
            "exited with status 3, and printed:\nout of shared memory",
        ),
        ("kill -SEGV $$", "killed by signal 11"),
        ("exit 0", "did not write output/y.bin"),
        ("echo 1 > output/y.bin; exit 0", "output/y.bin has 2 bytes, but float32 [1, 21] takes 84"),
    ],
)
def test_a_program_that_fails_is_shrunk(misdeed, words):
    found = run("--", script(f'if [ "$NPUREF_N" -gt 20 ]; then {misdeed}; fi; exec {KERNEL}'))
    assert found["shape"] == {"m": 1, "k": 1, "n": 21} and words in found["error"]


def test_a_hang_leaves_no_process(tmp_path):
    pids = tmp_path / "pids"
    program = script(
        f"sleep 100 & echo $! >> {pids}; setsid sleep 100 & echo $! $$ >> {pids}; wait"
    )
    found = run("--timeout", "0.5", *ONE_SIZE, "--", program)
    assert found["failure"] == "timeout" and "did not end within 0.5 s" in found["error"]
    assert len(pids.read_text().split()) >= 3
    assert not any(map(is_running, pids.read_text().split()))


def test_a_killed_search_leaves_no_process(tmp_path):
    pids = tmp_path / "pids"
    program = script(f"sleep 100 & echo $! $$ > {pids}.new; mv {pids}.new {pids}; wait")

    def wait_until(is_done):
        for _ in range(1000):
            if is_done():
                return
            time.sleep(0.02)
        raise AssertionError("it did not happen")

    with subprocess.Popen([NPUREF, "test", CASE, "--", program]) as search:
        wait_until(pids.exists)
        search.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, pids.read_text().split())))


def test_the_program_gets_its_words_as_they_are_and_no_golden(tmp_path):
    words = ["$HOME; *", "", "[a,b]", "--json", "--runs=", "--", "test"]
    text = f'printf "%s\\n" "$@" > {tmp_path}/words; find . -type f | sort > {tmp_path}/files'
    Path("kernel.sh").write_text(f"{text}; exec {KERNEL}")
    run(*ONE_SIZE, "--", "sh", "kernel.sh", *words, status=0)
    assert Path("words").read_text().splitlines() == words
    inputs = [f"./input/{name}.bin" for name in ("a", "b", "bias", "y.prefill")]
    assert Path("files").read_text().split() == ["./case.json", *inputs, "./manifest.json"]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ([], "PROGRAM is required"),
        (["--", "./absent"], "is not there"),
        (["--", "no-such-program"], "is on the PATH"),
        (["stray", "--", "true"], "only the case and flags"),
        (["--timeout", "0", "--", "true"], "above 0"),
        (["--sizes", "k", "--", "true"], "is not as k=16,32"),
        (["--sizes", "k=9:1", "--", "true"], "is not FIRST:LAST:STEP"),
        (["--sizes", "k=1:9223372036854775807", "--", "true"], "is not FIRST:LAST:STEP"),
        (["--sizes", "k=16,", "--", "true"], "--sizes"),
    ],
)
def test_a_wrong_command_is_an_error(words, error):
    assert error in run(*words, status=2)
