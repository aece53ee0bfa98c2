"""The package keeps the calls that it has checked. No call may be affected by an earlier one."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import npuref


def whole(seed, *shape, dtype="float16"):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def product(a, b):
    return a.astype("float64") @ b.astype("float64")


def test_each_call_has_its_own_data_and_result():
    pairs = [(whole(i, 5, 7), whole(i + 10, 7, 3)) for i in range(4)]
    results = [npuref.matmul(a, b) for a, b in pairs]
    gc.collect()
    for (a, b), y in zip(pairs, results):
        np.testing.assert_array_equal(y, product(a, b))
        assert y.flags.writeable


def test_a_change_of_type_storage_or_option_is_another_call():
    a, b = whole(1, 16, 16), whole(2, 16, 16)
    stored = npuref.Stored(npuref.convert(b, "ND", "FRACTAL_ZN"), "FRACTAL_ZN", b.shape)
    for _ in range(2):
        np.testing.assert_array_equal(npuref.matmul(a, b), product(a, b))
        np.testing.assert_array_equal(npuref.matmul(a, b.T), product(a, b.T))
        np.testing.assert_array_equal(npuref.matmul(a, b[::-1]), product(a, b[::-1]))
        np.testing.assert_array_equal(npuref.matmul(a, stored), product(a, b))
        np.testing.assert_array_equal(npuref.matmul(a, b, transpose_a=True), product(a.T, b))
        np.testing.assert_array_equal(npuref.matmul(a, b, relu=True), product(a, b).clip(0))
        assert npuref.matmul(a.astype("int8"), b.astype("int8")).dtype == np.int32


def test_the_default_rounding_is_not_taken_for_rint():
    a, b = np.array([[18]], "float16"), np.ones((1, 1), "float16")
    for _ in range(2):
        for keywords, value in [({}, 20), ({"round": "rint"}, 16)]:
            y = npuref.matmul(a, b, out_dtype="hifloat8", **keywords)
            assert npuref.cast(y, "float32", dtype="hifloat8").item() == value


def test_values_are_checked_at_every_call():
    x, weight = whole(1, 6, 8), whole(2, 2, 8, 4)

    def run(*ends):
        return npuref.call("GroupedMatmul", x, weight, group_list=np.array(ends), group_type=0)

    run(2, 6)
    with pytest.raises(ValueError, match="group_list"):
        run(2, 7)
    np.testing.assert_array_equal(run(5, 6)[:5], product(x[:5], weight[0]))


def test_threads_share_the_calls_while_old_ones_are_dropped():
    def run(seed):
        a, b = whole(seed, 1 + seed % 300, 3), whole(seed, 3, 2)
        return np.array_equal(npuref.matmul(a, b, threads=1), product(a, b))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, range(1200)))
