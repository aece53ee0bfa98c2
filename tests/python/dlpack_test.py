"""Exporters of each age of DLPack, and those that copy."""

import ctypes

import ml_dtypes
import numpy as np
import pytest

import npuref
from npuref import _dlpack


class Exporter:
    """Exports a numpy array. `change` may alter the description in the capsule."""

    def __init__(self, array, change=lambda _: None):
        self.array, self.change = array, change

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, *, max_version, copy=None):
        assert copy is False
        capsule = self.array.__dlpack__(max_version=max_version)
        address = _dlpack._pointer_of(capsule, b"dltensor_versioned")
        self.change(ctypes.cast(address, ctypes.POINTER(_dlpack._Versioned)).contents)
        return capsule


class OldExporter(Exporter):
    def __dlpack__(self):
        return self.array.__dlpack__()


class CopyingExporter(Exporter):
    def __dlpack__(self, *, max_version, copy=None):
        if copy is False:
            raise BufferError
        return self.array.__dlpack__(max_version=max_version, copy=True)


@pytest.mark.parametrize("exporter", [Exporter, OldExporter])
def test_out_is_written_in_place(exporter):
    out = np.zeros(2, np.int8)
    npuref.cast(exporter(np.array([1.5, 2.5])), "int8", out=exporter(out))
    assert out.tolist() == [2, 2]


def test_a_copy_is_read_but_is_no_place_for_a_result():
    assert npuref.cast(CopyingExporter(np.ones(2)), "int8").tolist() == [1, 1]
    with pytest.raises(ValueError, match="writable"):
        npuref.cast(np.ones(2), "int8", out=CopyingExporter(np.zeros(2, np.int8)))


def test_another_major_version_is_refused():
    with pytest.raises(BufferError, match="DLPack 2"):
        npuref.cast(Exporter(np.ones(2), lambda managed: setattr(managed, "major", 2)), "int8")


def test_pairs_of_float4_are_read_low_one_first():
    def as_pairs(managed):
        managed.tensor.code, managed.tensor.bits, managed.tensor.lanes = 17, 4, 2

    pairs = Exporter(np.array([[0x21, 0xF3]], np.uint8), as_pairs)
    assert _dlpack.from_dlpack(pairs).dtype == ml_dtypes.float4_e2m1fn
    assert npuref.cast(pairs, "float32").tolist() == [[0.5, 1, 1.5, -6]]
