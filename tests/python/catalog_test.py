"""Every entry of the catalog gives the same bytes through every front."""

import ctypes
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import npuref

ENTRIES = {entry["name"]: entry for entry in npuref.operators()}
LIBRARY = ctypes.CDLL(str(Path(npuref.__file__).parent / "lib/libnpuref.so.1"))
LIBRARY.npuref_last_error.restype = ctypes.c_char_p
LIBRARY.npuref_tensor_data.restype = ctypes.c_void_p
LIBRARY.npuref_tensor_bytes.restype = ctypes.c_size_t


class NamedTensor(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("tensor", ctypes.c_void_p))


def written(folder, case):
    """Writes a case's golden, and gives its folder."""
    folder.mkdir()
    (folder / "case.json").write_text(json.dumps(case))
    npuref.golden(folder / "case.json", folder / "golden")
    return folder / "golden"


def stored_bytes(golden, name):
    """A whole tensor's, or else those of all ranks in a row."""
    if (golden / name).exists():
        return (golden / name).read_bytes()
    ranks = sorted(golden.glob(f"rank_*/{name}"))
    assert ranks
    return b"".join(path.read_bytes() for path in ranks)


def array_and_format(golden, tensor):
    name = tensor["dtype"].replace("e8m0", "e8m0fnu")
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    values = np.frombuffer(stored_bytes(golden, f"input/{tensor['name']}.bin"), dtype)
    ranks = [] if values.size == np.prod(tensor["shape"]) else [-1]
    return values.reshape(ranks + tensor["shape"]), tensor.get("format", "ND")


def as_graph(op, inputs, outputs, options):
    node = {"op": op, "inputs": [tensor and tensor["name"] for tensor in inputs], "attrs": options}
    inputs = [tensor for tensor in inputs if tensor]
    node |= outputs[0] | {"more_outputs": outputs[1:]}
    names = [tensor["name"] for tensor in outputs]
    return {"op": "Graph", "dies": 1, "inputs": inputs, "nodes": [node], "outputs": names}


def from_c(op, operands, options, room):
    def check(status):
        assert status == 0, LIBRARY.npuref_last_error()

    size = ctypes.c_size_t
    inputs = (NamedTensor * len(operands))()
    for named, (name, (array, storage)) in zip(inputs, operands.items()):
        handle = ctypes.c_void_p()
        shape = (ctypes.c_int64 * array.ndim)(*array.shape)
        layout = (array.dtype.name.encode(), shape, size(array.ndim), storage.encode(), None)
        data = (ctypes.c_void_p(array.ctypes.data), size(array.nbytes))
        check(LIBRARY.npuref_tensor_wrap(*layout, *data, ctypes.byref(handle)))
        named.name, named.tensor = name.encode(), handle
    results = (ctypes.c_void_p * room)()
    text = json.dumps(options).encode()
    check(LIBRARY.npuref_run(op.encode(), inputs, size(len(inputs)), text, 1, results, size(room)))
    handles = [ctypes.c_void_p(address) for address in results if address]
    outputs = [
        ctypes.string_at(LIBRARY.npuref_tensor_data(handle), LIBRARY.npuref_tensor_bytes(handle))
        for handle in handles
    ]
    for handle in handles + [ctypes.c_void_p(named.tensor) for named in inputs]:
        LIBRARY.npuref_tensor_destroy(handle)
    return outputs


@pytest.mark.parametrize("op", ENTRIES)
def test_an_entrys_example_gives_equal_bytes_through_every_front(tmp_path, op):
    entry = ENTRIES[op]
    example = json.loads(entry["example"])
    options = {key: value for key, value in example.items() if key not in ("inputs", "outputs")}
    inputs, outputs = example["inputs"], example["outputs"]

    goldens = {}
    if entry["can_be_case"]:
        goldens["case"] = written(tmp_path / "case", {"op": op} | example)
        suite = written(tmp_path / "suite", [{"op": op, "name": "one"} | example])
        goldens["suite"] = suite / "one"
    if entry["can_be_node"]:
        goldens["graph"] = written(tmp_path / "graph", as_graph(op, inputs, outputs, options))
    results = {
        front: [stored_bytes(golden, f"output/{tensor['name']}.bin") for tensor in outputs]
        for front, golden in goldens.items()
    }

    first = next(iter(goldens.values()))
    operands = {tensor["name"]: array_and_format(first, tensor) for tensor in inputs if tensor}
    for key in ("dtype", "format"):
        if key in outputs[0]:
            options[f"out_{key}"] = outputs[0][key]
    results["C"] = from_c(op, operands, options, len(entry["outputs"]))
    stored = {name: npuref.Stored(*operand) for name, operand in operands.items()}
    arrays = npuref.call(op, **stored, **options)
    arrays = arrays if isinstance(arrays, tuple) else (arrays,)
    results["Python"] = [array.tobytes() for array in arrays]

    assert all(any(data) for data in results["C"])
    assert results == dict.fromkeys(results, results["C"])
    for golden in goldens.values():
        assert npuref.compare(golden, golden).passed


@pytest.mark.parametrize("op", ENTRIES)
def test_an_option_that_an_operator_lacks_is_an_error_that_lists_its_own(tmp_path, op):
    entry = ENTRIES[op]
    example = json.loads(entry["example"])
    inputs, outputs = example["inputs"], example["outputs"]
    calls = [lambda: npuref.call(op, np.ones(1), zzzz=1)]
    if entry["can_be_case"]:
        calls.append(lambda: written(tmp_path / "case", {"op": op, "zzzz": 1} | example))
    if entry["can_be_node"]:
        graph = as_graph(op, inputs, outputs, {"zzzz": 1})
        calls.append(lambda: written(tmp_path / "graph", graph))
    for call in calls:
        with pytest.raises(ValueError, match="zzzz") as error:
            call()
        for option in entry["options"]:
            assert option["name"] in str(error.value)


def test_a_missing_input_file_keeps_its_kind_of_error(tmp_path):
    case = {
        "op": "Cast",
        "inputs": [{"name": "x", "file": "absent.npy"}],
        "outputs": [{"name": "y", "dtype": "float16"}],
    }
    with pytest.raises(FileNotFoundError, match=r"inputs\[0\].*absent.npy") as error:
        written(tmp_path / "case", case)
    assert isinstance(error.value, ValueError)
