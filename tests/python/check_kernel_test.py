"""check_kernel passes sound kernels, and finds and names faults that show only at some shapes."""

import json
import os
import time

import ml_dtypes
import numpy as np
import pytest

import npuref
from npuref.testing import KernelFailure, check_kernel


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def conv(x, w, pads=(1, 1), stride=1):
    x = np.pad(x.astype(np.float32), [(0, 0), (0, 0), pads, pads])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    return np.einsum(
        "nchwij,ocij->nohw", windows[:, :, ::stride, ::stride], w.astype(np.float32), optimize=True
    )


def failure(kernel, *op, **keywords):
    with pytest.raises(AssertionError) as caught:
        check_kernel(kernel, *op, **keywords)
    return caught.value


def test_numpys_product_passes_and_the_report_says_what_was_covered():
    report = check_kernel(np.matmul, dtype="float32")
    assert report.passed and 150 < report.json["runs"] <= 200 and report.json["deterministic"]
    assert {1, 15, 16, 17, 255, 256, 257, 4096} <= set(report.json["covered"]["k"])
    assert "covered: M 1 to" in report.text


def test_a_pass_names_the_kernels_unit():
    sizes = {"m": range(1, 33), "k": range(1, 577), "n": range(1, 33)}
    report = check_kernel(
        lambda a, b: npuref.matmul(a, b, unit="block=8,align=24"),
        dtype="float16",
        sizes=sizes,
        runs=100,
    )
    assert any(unit.startswith("block=8,align=24") for unit in report.json["units"])


SOUND = {
    "float16": (np.matmul, {"dtype": np.float16, "sizes": {"n": range(1, 70)}}),
    "bfloat16": (lambda a, b: product(a, b).astype(ml_dtypes.bfloat16), {"dtype": "bfloat16"}),
    "int8": (lambda a, b: (a.astype(float) @ b).astype(np.int32), {"dtype": "int8"}),
    "linear": (
        lambda a, b, c: a @ b.T + c,
        {"dtype": "float32", "transpose_b": True, "bias": True},
    ),
    "batches": (product, {"op": "BatchMatMul"}),
    "ranks": (product, {"strategy": [[1, 4], [4, 1]]}),
    "scales": (
        lambda a, b, s, t: product(a, b) * s * t[:, None],
        {"dtype": "int8", "scale": True, "token_scale": True},
    ),
    "convolution": (conv, {"op": "Conv2D", "pads": [1, 1, 1, 1]}),
    "strided": (
        lambda x, w: conv(x, w, (0, 0), 2),
        {"op": "Conv2D", "strides": [2, 2], "sizes": {"kh": [1, 3, 5]}},
    ),
    "add": (np.add, {"op": "Add", "dtype": "float32"}),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_kernels_pass(name):
    kernel, keywords = SOUND[name]
    assert check_kernel(kernel, runs=24, **keywords).json["runs"] >= 20


@pytest.mark.parametrize("entry", npuref.operators(), ids=lambda entry: entry["name"])
def test_each_operators_example_is_searched_and_shrunk(entry, tmp_path):
    case = {"op": entry["name"], **json.loads(entry["example"])}
    if not entry["can_be_case"] or "devices" in case or "from" in case:
        with pytest.raises(ValueError):
            check_kernel(print, case=case, runs=4)
        return
    wrong = failure(lambda *inputs: 1 / 0, case=case, runs=4)
    assert wrong.json["failure"] == "error"
    (tmp_path / "case.json").write_text(json.dumps(wrong.json["case"]))
    assert npuref.golden(tmp_path / "case.json", tmp_path / "golden")


def test_a_grouped_product_is_searched_with_random_groups():
    def kernel(x, weight, counts, first_only=False):
        experts = np.repeat(np.arange(len(counts)), counts) * (not first_only)
        y = np.zeros((len(x), weight.shape[2]), np.float32)
        for expert, matrix in enumerate(weight):
            y[experts == expert] = product(x[experts == expert], matrix)
        return y

    keywords = {"op": "GroupedMatmul", "dtype": "float16", "runs": 30}
    assert len(check_kernel(kernel, **keywords).json["covered"]["groups"]) > 2
    found = failure(lambda *inputs: kernel(*inputs, first_only=True), **keywords).json
    assert (found["shape"]["groups"], found["cause"]) == (2, "operand-misread")


def test_formats_give_stored_arrays_with_poisoned_padding():
    def kernel(a, b):
        # Right, but for the padding of K.
        a, b = (x.transpose(1, 2, 0, 3).reshape(x.shape[1] * 16, -1) for x in (a, b))
        return product(a, b).reshape(-1, 16, b.shape[1] // 16, 16).transpose(2, 0, 1, 3)

    keywords = {"dtype": "float16", "formats": "FRACTAL_NZ", "runs": 24}
    assert check_kernel(kernel, sizes={"k": range(16, 4097, 16)}, **keywords)
    assert failure(kernel, **keywords).json["cause"] == "padding-read"


def counted(counts):
    """A kernel that has product k in its sums counts(k, K) times."""
    return lambda a, b: product(a * counts(np.arange(len(b)), len(b)), b)


def read(a, at):
    return np.where(at < a.size, a.ravel()[at % a.size], 0)


def pitched(a, pitch):
    return read(a, np.arange(len(a))[:, None] * pitch + np.arange(a.shape[1]))


def unwritten(lost):
    def kernel(a, b):
        y = product(a, b)
        return np.where(lost(*np.indices(y.shape), *y.shape), 0, y)

    return kernel


def stale(a, b):
    y = product(a, b)
    for column in range(128, y.shape[1], 32):
        y[:, column : column + 32] += y[:, column - 128 : column - 96][:, : y.shape[1] - column]
    return y


def private_tiles(a, b):
    if len(b) >= 512 and len(b) % 4 == 0 and b.shape[1] % 8 == 0 and b.shape[1] > 8:
        b = b.reshape(len(b) // 4, -1, 4, 8).swapaxes(1, 2).reshape(b.shape)
    return product(a, b)


def narrow(a, b):
    y = product(a[:, :512], b[:512])
    for k in range(512, len(b), 512):
        y = (y.astype(np.float16) + product(a[:, k : k + 512], b[k : k + 512])).astype(np.float16)
    return y.astype(np.float32)


# Each has the kernel, its smallest failing M, K and N, its cause, and further keywords.
FAULTS = {
    "ragged end of a long K": (
        counted(lambda k, n: (k < n // 16 * 16) | (n <= 256)),
        (1, 257, 1),
        "k-tail",
    ),
    "K beyond a buffer": (counted(lambda k, n: k < 2048), (1, 2049, 1), "k-tail"),
    "odd part of a split K": (
        counted(lambda k, n: (k < n // 2 * 2) | (n < 100)),
        (1, 101, 1),
        "k-tail",
    ),
    "second slab overwrites": (
        counted(lambda k, n: k >= (n - 1) // 128 * 128),
        (1, 129, 1),
        "k-blocks",
    ),
    "last tile overlaps": (
        counted(lambda k, n: 1 + ((n > 64) & (k >= n - 64) & (k < n // 64 * 64))),
        (1, 65, 1),
        "k-blocks",
    ),
    "one row takes another path": (
        lambda a, b: product(a, b if len(a) > 1 else b.reshape(b.shape[::-1]).T),
        (1, 2, 2),
        "operand-misread",
    ),
    "B's pitch rounded up": (
        lambda a, b: product(a, pitched(b, b.shape[1] + (-b.shape[1] % 16) * (b.shape[1] > 16))),
        (1, 2, 17),
        "operand-misread",
    ),
    "A's pitch in 8 bits": (
        lambda a, b: product(pitched(a, min(a.shape[1], 255)), b),
        (2, 256, 1),
        "operand-misread",
    ),
    "B's buffer not reloaded": (
        lambda a, b: product(a, b[np.arange(len(b)) % 192]),
        (1, 193, 1),
        "operand-misread",
    ),
    "B packed for a long K": (
        private_tiles,
        (1, 512, 16),
        "operand-misread",
        {"sizes": {"k": range(16, 4097, 16), "n": range(16, 513, 16)}},
    ),
    "ragged last column tile": (
        unwritten(lambda i, j, m, n: (n > 32) & (j >= n // 32 * 32)),
        (1, 1, 33),
        "unwritten",
    ),
    "more tiles than cores": (
        unwritten(lambda i, j, m, n: i // 128 * -(-n // 128) + j // 128 >= 24),
        (1, 1, 3073),
        "unwritten",
        {"sizes": {"m": range(1, 129)}},
    ),
    "rows wrap at 256": (
        lambda a, b: product(a, b)[np.arange(len(a)) % 256],
        (257, 1, 1),
        "misplaced",
    ),
    "accumulator of a core's second tile": (stale, (1, 1, 129), "accumulator"),
    "bias on each part of K": (
        lambda a, b, c: product(a, b) + c * -(-len(b) // 512),
        (1, 513, 1),
        "bias-doubled",
        {"bias": True},
    ),
    "bias of the first tile": (
        lambda a, b, c: product(a, b) + c[np.arange(len(c)) % 64],
        (1, 1, 65),
        "operand-misread",
        {"bias": True},
    ),
    "bias lost for one row": (
        lambda a, b, c: product(a, b) + c * (len(a) > 1),
        (1, 1, 1),
        "bias-missing",
        {"bias": True},
    ),
    "scale lost in later tiles": (
        lambda a, b, s: product(a, b) * np.where(np.arange(len(s)) < 128, s, 1),
        (1, 1, 129),
        "scale",
        {"dtype": "int8", "scale": True},
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_shrunk_and_named(name):
    kernel, smallest, cause, *keywords = FAULTS[name]
    found = failure(lambda *inputs: kernel(*inputs).astype(np.float32), **dict(*keywords)).json
    assert (found["shape"], found["cause"]) == (dict(zip("mkn", smallest)), cause)


def test_partial_sums_in_float16():
    found = failure(narrow, sizes={"m": [64], "n": [64]}, runs=80).json
    assert (found["shape"]["k"], found["cause"], found["detail"]["how"]) == (
        513,
        "accumulator",
        "narrow",
    )


def test_a_convolutions_fault():
    def kernel(x, w):
        return conv(x, w, (1, 1) if x.shape[3] <= 32 else (0, 2))

    found = failure(kernel, "Conv2D", pads=[1, 1, 1, 1]).json
    assert found["shape"] == {"n": 1, "c": 1, "h": 1, "w": 33, "o": 1, "kh": 3, "kw": 3}
    assert (found["cause"], found["detail"]["pads"]) == ("conv-window", [0, 0])


def test_the_saved_case_reproduces_the_failure(tmp_path):
    kernel = FAULTS["ragged end of a long K"][0]
    for _ in range(2):
        error = failure(kernel, out_dtype="float32", save=tmp_path / "failing")
    assert isinstance(error, KernelFailure) and "passes when K is 256 or less" in str(error)
    npuref.golden(tmp_path / "failing/case.json", tmp_path / "golden")
    a, b = (np.fromfile(tmp_path / f"golden/input/{name}.bin", np.float16) for name in "ab")
    assert npuref.compare(tmp_path / "golden", product(a[None], b[:, None]))
    assert not npuref.compare(tmp_path / "golden", kernel(a[None], b[:, None]))


def test_a_users_own_file_is_not_replaced(tmp_path):
    (tmp_path / "case.json").write_text("{}")
    with pytest.warns(UserWarning, match="not saved"):
        assert "case: {" in str(failure(lambda a, b: -product(a, b), save=tmp_path))
    assert (tmp_path / "case.json").read_text() == "{}"


def test_only_the_listed_sizes_are_run():
    seen = set()

    def kernel(a, b):
        seen.add((*a.shape, b.shape[1]))
        return product(a[:, :96], b[:96])

    found = failure(kernel, sizes={"m": 8, "k": range(32, 1000, 32), "N": [5, 50]}).json
    assert found["shape"] == {"m": 8, "k": 128, "n": 5}
    assert all(m == 8 and k % 32 == 0 and n in (5, 50) for m, k, n in seen)


def test_the_search_is_seeded():
    covered = [check_kernel(product, runs=12, seed=seed).json["covered"] for seed in (1, 1, 2)]
    assert covered[0] == covered[1] != covered[2]


def test_a_kernel_that_is_not_deterministic_gets_a_warning():
    rng = np.random.default_rng(1)

    def kernel(a, b):
        order = rng.permutation(len(b))
        return product(a[:, order], b[order])

    with pytest.warns(UserWarning, match="not deterministic"):
        assert check_kernel(kernel, runs=40).json["deterministic"] is False


@pytest.mark.parametrize(
    ("misdeed", "words", "timeout"),
    [
        (lambda y: {}["tile"], "it raised KeyError", None),
        (lambda y: y.T, "its shape is (1, 41), not (41, 1)", None),
        (lambda y: y.astype(float), "the array is float64", None),
        (lambda y: None, "it returned 0 outputs, not 1", None),
        (lambda y: {}["tile"], "it raised KeyError", 60),
        (lambda y: os.kill(os.getpid(), 11), "it was killed by signal 11", 60),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kernel_that_misbehaves_is_shrunk_too(misdeed, words, timeout):
    def kernel(a, b):
        y = np.einsum("mk,kn->mn", a, b, dtype=np.float32)
        return misdeed(y) if len(a) > 40 else y

    error = failure(kernel, out_dtype="float32", timeout=timeout)
    assert words in str(error)
    assert (error.json["shape"], error.json["cause"]) == ({"m": 41, "k": 1, "n": 1}, None)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_hang_leaves_no_process():
    error = failure(lambda a, b: time.sleep(100), timeout=0.05, sizes={"m": 1, "k": 1, "n": 1})
    assert error.json["failure"] == "timeout" and "did not end within 0.05 s" in str(error)
    with pytest.raises(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)


def test_an_interrupt_ends_the_search():
    calls = []

    def kernel(a, b):
        calls.append(a)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check_kernel(kernel)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"op": "Gemv"}, "is not one of"),
        ({"sizes": {"q": [1]}}, "is not one of the axes m, k, n"),
        ({"sizes": {"k": []}}, "needs some sizes"),
        ({"runs": 0}, "runs is 0"),
        ({"transpose": True}, "transpose"),
        ({"dtype": "int32"}, "no MatMul takes"),
        ({"formats": {"c": "NZ"}}, "is not one of a, b, y"),
        ({"tensors": "jax"}, "numpy"),
    ],
)
def test_a_wrong_call_is_an_error_and_no_failure(keywords, words):
    with pytest.raises(ValueError, match=words):
        check_kernel(product, **keywords)
