"""A compare in which many ranks fail does the costly search only so often. Run after the build."""

import json
import subprocess
from pathlib import Path

import numpy as np

NPUREF = Path(__file__).parents[2] / "bazel-bin/cli/npuref"
RANKS = 70
SOLVED_FOR = 64


def golden(m, k, strategy):
    """Writes the golden to g/, and returns its A and B."""
    shapes = {"a": [m, k], "b": [k, 16]}
    inputs = [{"name": name, "dtype": "float16", "shape": shapes[name]} for name in shapes]
    case = {"op": "MatMul", "inputs": inputs, "outputs": [{"name": "y"}], "strategy": strategy}
    Path("case.json").write_text(json.dumps(case))
    subprocess.run([NPUREF, "golden", "case.json", "g"], check=True, capture_output=True)
    return [
        np.fromfile(f"g/input/{name}.bin", np.float16).reshape(shape).astype(np.float32)
        for name, shape in shapes.items()
    ]


def compare(outputs):
    """The results of a device whose ranks hold these outputs."""
    for rank, y in enumerate(outputs):
        Path(f"device/rank_{rank}/output").mkdir(parents=True)
        y.tofile(f"device/rank_{rank}/output/y.bin")
    done = subprocess.run(
        [NPUREF, "compare", "g", "device", "--json"], check=False, capture_output=True
    )
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)["tensors"]


def causes(results):
    return [result["cause"] for result in results]


def test_later_ranks_fail_and_say_that_their_search_was_short():
    a, b = golden(4 * RANKS, 32, [[RANKS, 1], [1, 1]])
    results = compare(np.split(a @ b.reshape(16, 32).T, RANKS))
    assert not any(result["passed"] for result in results)
    assert causes(results) == ["operand-misread"] * SOLVED_FOR + [None] * (RANKS - SOLVED_FOR)
    cut_short = ["only on the first 64 ranks" in result["pattern"] for result in results]
    assert cut_short == [rank >= SOLVED_FOR for rank in range(RANKS)]


def test_ranks_that_pass_do_not_count():
    a, b = golden(4 * RANKS, 32, [[RANKS, 1], [1, 1]])
    results = compare([*np.split(a @ b, RANKS)[:-1], a[-4:] @ b.reshape(16, 32).T])
    assert causes(results) == [None] * (RANKS - 1) + ["operand-misread"]


def test_a_swap_is_named_on_every_rank():
    a, b = golden(4 * RANKS, 32, [[RANKS, 1], [1, 1]])
    results = compare(np.split(np.roll(a @ b, 4, axis=0), RANKS))
    assert causes(results) == ["ranks-swapped"] * RANKS
    assert "rank 69 has the result of rank 68" in results[-1]["explanation"]


def test_a_missing_reduce_is_named_on_every_rank():
    a, b = golden(16, 16 * RANKS, [[1, RANKS], [RANKS, 1]])
    results = compare(np.stack(np.split(a, RANKS, axis=1)) @ np.stack(np.split(b, RANKS)))
    assert causes(results) == ["reduce-missing"] * RANKS


def test_ranks_with_the_same_wrong_bytes_share_one_diagnosis():
    a, b = golden(16, 16 * RANKS, [[1, RANKS], [RANKS, 1]])
    results = compare([a @ b.reshape(16, -1).T] * RANKS)
    assert causes(results) == ["operand-misread"] * RANKS
    assert [result["pattern"] for result in results] == [
        f"all of the tensor of rank {rank}" for rank in range(RANKS)
    ]
