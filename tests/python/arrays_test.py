"""convert, cast and Plan of the installed package, against numpy and ml_dtypes."""

import copy
import gc
import itertools
import threading
import time
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import pytest

import npuref

RNG = np.random.default_rng(1)


def to_5hd(x, c0):
    n, c, h, w = x.shape
    padded = np.zeros((n, -(-c // c0) * c0, h, w), x.dtype)
    padded[:, :c] = x
    return padded.reshape(n, -1, c0, h, w).transpose(0, 1, 3, 4, 2)


def assert_same(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


class Foreign:
    """A tensor that speaks DLPack alone."""

    def __init__(self, array, device=1):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = lambda: (device, 0)


@pytest.mark.parametrize(
    ("dtype", "c0"),
    [
        (np.float16, 16),
        (np.int8, 32),
        (np.complex64, 16),
        (ml_dtypes.bfloat16, 16),
        (ml_dtypes.float8_e4m3fn, 32),
        (ml_dtypes.int4, 64),
        (ml_dtypes.float4_e2m1fn, 64),
    ],
)
def test_converts_both_ways(dtype, c0):
    x = RNG.integers(0, 7, (1, 67, 3, 5)).astype(np.float32).astype(dtype)
    stored = npuref.convert(x, "NCHW", "NC1HWC0")
    assert_same(stored, to_5hd(x, c0))
    assert_same(npuref.convert(stored, "5HD", "NCHW", shape=list(x.shape)), x)


def test_options_reach_the_format():
    x = RNG.random((8, 1, 3, 3), np.float32)
    assert npuref.convert(x, "NCHW", "NC1HWC0", c0=4).shape == (8, 1, 3, 3, 4)
    grouped = npuref.convert(x, "NCHW", "FRACTAL_Z", groups=np.int64(8))
    assert_same(grouped[:, 0, range(8), range(8)], x.reshape(8, 9).T)


def test_reads_any_strides():
    base = RNG.integers(0, 2**16, (4, 21, 6, 10), np.uint16)
    cuts = [slice(None), slice(1, 3), slice(None, None, 2), slice(None, None, -1), slice(2, 3)]
    for order in itertools.permutations(range(4)):
        for _ in range(8):
            x = base[tuple(cuts[i] for i in RNG.integers(0, 5, 4))].transpose(order)
            assert_same(npuref.convert(x, "NCHW", "NC1HWC0"), to_5hd(x, 16))
    for x in [np.broadcast_to(base[:1], base.shape), base.astype(">u2")]:
        assert_same(npuref.convert(x, "NCHW", "NC1HWC0"), to_5hd(x.astype(np.uint16), 16))


@pytest.mark.parametrize("look", [np.asarray, np.transpose, lambda x: x[1:, ::2].T, Foreign])
def test_copies_neither_the_input_nor_the_output(look):
    x = look(np.ones((1024, 1024), np.float32))
    out = npuref.convert(x, "ND", "NZ")
    want = out.copy()
    out[...] = -1
    assert peak_bytes(lambda: npuref.convert(x, "ND", "NZ", out=out)) < 50_000
    assert_same(out, want)


def test_dlpack_tensors_are_read_written_and_let_go():
    x = RNG.random((5, 40), np.float32)
    out = np.zeros((19, 5), np.float16)
    npuref.cast(Foreign(x[:, 2::2].T), "fp16", out=Foreign(out))
    assert_same(out, x[:, 2::2].T.astype(np.float16))
    with pytest.raises(ValueError, match="on a device"):
        npuref.cast(Foreign(x, device=2), "fp16")
    watch = weakref.ref(x)
    del x
    gc.collect()
    assert watch() is None


def test_a_read_only_dlpack_tensor_is_read_and_never_written():
    x = RNG.random(7, np.float32)
    x.flags.writeable = False
    assert_same(npuref.cast(Foreign(x), "fp16"), x.astype(np.float16))
    with pytest.raises(ValueError, match="writ"):
        npuref.cast(np.zeros(7), "fp32", out=Foreign(x))


@pytest.mark.parametrize("to", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_casts_as_numpy_does(to):
    x = RNG.normal(size=1001).astype(np.float32)
    assert_same(npuref.cast(x, to), x.astype(to))


def test_casts_in_other_modes_and_to_types_that_numpy_lacks():
    x = np.array([-9.5, 0.25, 300], np.float32)
    assert npuref.cast(x, "int4", round="ceil", saturate=True).tolist() == [-8, 1, 7]
    bits = npuref.cast(x[1:2], "hifloat8")
    assert bits.dtype == np.uint8
    assert npuref.cast(bits, np.float32, dtype="hifloat8").tolist() == [0.25]
    assert npuref.cast(np.float32(2.5), "int8").tolist() == 2
    assert npuref.cast(np.zeros((0, 3)), "int8").shape == (0, 3)


def test_a_plan_is_shared_by_threads():
    plan = npuref.Plan("fp32", (2, 40, 128, 128), "NCHW", "NC1HWC0", cast="fp16")
    assert (plan.storage_shape, plan.nbytes) == ((2, 3, 128, 128, 16), 3 << 20)
    assert "cast float32 to float16" in str(plan)
    inputs = [RNG.random((2, 40, 128, 128), np.float32) for _ in range(3)]
    results = {}

    def work(i):
        results[i] = plan.run(inputs[i], threads=i + 1)

    workers = [threading.Thread(target=work, args=[i]) for i in range(3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    for i, x in enumerate(inputs):
        assert_same(results[i], to_5hd(x.astype(np.float16), 16))
    with pytest.raises(TypeError):
        copy.deepcopy(plan)


def test_the_gil_is_released():
    """With the GIL held, this thread could never see the output half written."""
    x = np.ones(1 << 24, np.float64)
    out = np.zeros(x.shape, np.float16)
    seen = threading.Event()

    def work():
        while not seen.is_set():
            out[-1] = out[0] = 0
            npuref.cast(x, np.float16, out=out, threads=1)

    worker = threading.Thread(target=work)
    worker.start()
    deadline = time.monotonic() + 60
    ends = out[:: out.size - 1]
    while not (half := ends.tolist() == [1, 0]) and time.monotonic() < deadline:
        time.sleep(0.001)
    seen.set()
    worker.join()
    assert half


X = np.ones((16, 16), np.float16)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, "ND", "FRACTAL_Q"), {}, 'unknown format "FRACTAL_Q"'),
        ((X, "ND", "NZ\0"), {}, "null character"),
        ((X.reshape(1, 1, 16, 16), "NZ", "ND"), {}, "needs its logical shape"),
        ((X, "NZ", "ND"), {"shape": (17, 16)}, r"is stored as \(1, 2, 16, 16\)"),
        ((X, "ND", "NZ"), {"shape": (8, 32)}, "the array's shape"),
        ((X, "ND", "NZ"), {"shape": (2**64 + 16, 16)}, "too large"),
        ((X, "ND", "NZ"), {"dtype": "bfloat16"}, "neither bfloat16 nor its bits"),
        ((X, "ND", "NZ"), {"groups": 2}, "groups"),
        ((X, "ND", "NZ"), {"threads": 0}, "threads is 0"),
        ((X, "ND", "ND"), {"out": X}, "overlap"),
        ((X, "ND", "ND"), {"out": X.copy().T}, "contiguous"),
        ((X, "ND", "ND"), {"out": np.ones((16, 16))}, "the array is float64"),
        ((X, "ND", "ND"), {"out": X[1:].copy()}, "the array's shape"),
        ((np.array([None]), "ND", "ND"), {}, "object"),
    ],
)
def test_bad_input_is_a_value_error(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        npuref.convert(*arguments, **options)
    assert (X == 1).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int4"])
def test_a_large_result_starts_on_a_cache_line(dtype):
    for rows in range(300, 308):
        x = np.arange(rows * 256, dtype="float32").reshape(rows, 256) % 7
        y = npuref.cast(x, dtype)
        assert y.ctypes.data % 64 == 0
        assert y.flags.c_contiguous
        assert y.flags.writeable
        np.testing.assert_array_equal(y.astype("float32"), x)
