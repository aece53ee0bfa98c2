"""The package is a good guest: Ctrl-C stops it, and no change to a file kills the interpreter."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import npuref

# Each of these calls would take many minutes.
SLOW = "block=1,align=100"
LARGE = {"dtype": "float16", "shape": [8192, 8192]}


@pytest.fixture
def ctrl_c():
    """Comes once the process has worked for a while."""
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.5)
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_a_product(threads):
    large = np.ones(LARGE["shape"], "float16")
    with pytest.raises(KeyboardInterrupt):
        npuref.matmul(large, large, unit=SLOW, threads=threads)
    assert npuref.matmul(large[:2, :2], large[:2, :2]).sum() == 8


@pytest.mark.usefixtures("ctrl_c")
def test_a_stopped_job_leaves_no_output(tmp_path):
    inputs = [LARGE | {"name": name, "shape": [4096, 4096]} for name in "ab"]
    case = {"op": "MatMul", "unit": SLOW, "inputs": inputs, "outputs": [{"name": "y"}]}
    (tmp_path / "case.json").write_text(json.dumps([case] * 20))
    with pytest.raises(KeyboardInterrupt):
        npuref.golden(tmp_path / "case.json", tmp_path / "out")
    assert os.listdir(tmp_path) == ["case.json"]


# The handler runs while the library has the file mapped.
SHRINKS = f"""
import faulthandler, os, signal
import numpy as np
import npuref

faulthandler.enable()
np.save("a.npy", np.ones((4096, 4096), "float16"))
signal.signal(signal.SIGVTALRM, lambda *_: os.truncate("a.npy", 0))
signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
try:
    npuref.run("matmul", "a.npy", "a.npy", "y.npy", unit="{SLOW}")
except ValueError as error:
    print(error, os.listdir())
"""


def test_a_file_that_shrinks_during_a_call_is_an_error(tmp_path):
    words = [sys.executable, "-c", SHRINKS]
    said = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "an input file shrank" in said and "['a.npy']" in said


def test_an_option_that_cannot_act_is_a_warning():
    with pytest.warns(UserWarning, match="reduce_dtype is ignored"):
        npuref.matmul(np.ones((2, 2), "f"), np.ones((2, 2), "f"), reduce_dtype="float16")
