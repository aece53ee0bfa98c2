"""What goes wrong around the binary, and input past its limits. Run by .ci/run, after the build."""

import contextlib
import fcntl
import json
import math
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

NPUREF = Path(__file__).parents[2] / "bazel-bin/cli/npuref"
X = {"name": "x", "dtype": "int8", "shape": [4]}
CAST = {"op": "Cast", "inputs": [X], "outputs": [{"name": "y"}]}


def start(folder, line, limits=(), **options):
    def limit():
        for kind, size in limits:
            resource.setrlimit(kind, (size, size))

    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen(
        [NPUREF, *line.split()], cwd=folder, preexec_fn=limit, text=True, **options
    )


def finish(process, status=0):
    error = process.communicate()[1]
    assert process.returncode == status, error
    assert status != 2 or error.count("\n") == 1
    return error


def files(folder):
    paths = [path for path in folder.rglob("*") if ".npuref-partial" not in path.parts]
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture
def packed(tmp_path):
    """A small pack in out/, and a model of 1 GiB, all holes, that takes a while."""
    for name, count in (("small", 1), ("large", 256)):
        size = 1 << 22
        entry = {"dtype": "I8", "shape": [2048, 2048]}
        entries = {
            f"w{i}": entry | {"data_offsets": [i * size, (i + 1) * size]} for i in range(count)
        }
        header = json.dumps(entries).encode()
        with (tmp_path / f"{name}.safetensors").open("wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            file.truncate(file.tell() + count * size)
    finish(start(tmp_path, "pack small.safetensors out --devices 2"))
    return tmp_path


def stopped_in_mid_write(folder, **options):
    process = start(folder, "pack large.safetensors out --format *=NZ", **options)
    staged = folder / "out/.npuref-partial/0"
    while not (staged.exists() and staged.stat().st_size > 1000):
        assert process.poll() is None
        time.sleep(0.001)
    process.send_signal(signal.SIGSTOP)
    return process


def test_a_kill_in_mid_write_leaves_the_old_pack_and_the_next_run_cleans_up(packed):
    before = files(packed / "out")
    process = stopped_in_mid_write(packed)
    assert "another run is writing" in finish(start(packed, "pack small.safetensors out"), 2)
    process.kill()
    finish(process, -signal.SIGKILL)
    assert files(packed / "out") == before
    finish(start(packed, "pack small.safetensors out"))
    assert sorted(os.listdir(packed / "out")) == ["rank_0", "strategy.json"]


def test_an_input_that_shrinks_while_mapped_is_an_error(packed):
    before = files(packed / "out")
    process = stopped_in_mid_write(packed)
    os.truncate(packed / "large.safetensors", 100)
    process.send_signal(signal.SIGCONT)
    assert "an input file shrank" in finish(process, 2)
    assert files(packed / "out") == before


@pytest.mark.parametrize(
    "line", ["pack small.safetensors out", "unpack out small.safetensors", "golden case.json new"]
)
def test_a_full_disk_changes_nothing(packed, line):
    (packed / "large.safetensors").unlink()
    case = CAST | {"sweep": {"N": [1, 2, 1 << 21]}, "inputs": [X | {"shape": ["$N"]}]}
    (packed / "case.json").write_text(json.dumps(case))
    before = files(packed)
    error = finish(start(packed, line, [(resource.RLIMIT_FSIZE, 1 << 20)]), 2)
    assert "cannot write: File too large" in error
    assert files(packed) == before


@pytest.mark.parametrize("line", ["pack small.safetensors {}/new", "unpack out {}/new.npr"])
def test_a_read_only_folder_is_an_error(packed, line):
    (packed / "closed").mkdir(0o555)
    # No mode stops root, but nobody may add a file to /proc.
    folder = "/proc" if os.geteuid() == 0 else "closed"
    assert "cannot write" in finish(start(packed, line.format(folder)), 2)


def test_an_output_may_be_its_own_input(packed):
    original = (packed / "small.safetensors").read_bytes()[-100:]
    (packed / "two.json").write_text(
        '{"parallel_layout_item": {"w0": {"dev_matrix": [4], "tensor_map": [-1, 0]}}}'
    )
    finish(start(packed, "reshard out out --strategy two.json"))
    finish(start(packed, "unpack out small.safetensors"))
    finish(start(packed, "convert small.safetensors small.safetensors"))
    assert (packed / "small.safetensors").read_bytes()[-100:] == original
    assert len(list(packed.glob("out/rank_*/model.npr"))) == 4


def test_a_closed_pipe_is_an_error_after_whole_files(tmp_path):
    (tmp_path / "case.json").write_text(json.dumps(CAST))
    reader, writer = os.pipe()
    os.close(reader)
    assert "Broken pipe" in finish(start(tmp_path, "golden case.json out", stdout=writer), 2)
    os.close(writer)
    finish(start(tmp_path, "verify out"))


def test_a_second_run_into_a_folder_is_refused(tmp_path):
    (tmp_path / "case.json").write_text(json.dumps(CAST))
    lock = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    assert "another run" in finish(start(tmp_path, "golden case.json ."), 2)
    os.close(lock)


def read_to_end(screen):
    """A terminal hands its bytes over late and in pieces. EIO follows the last of them."""
    shown = b""
    with contextlib.suppress(OSError):
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    return shown


def test_a_long_job_shows_progress_on_a_terminal(packed):
    screen, terminal = os.openpty()
    process = stopped_in_mid_write(packed, stderr=terminal)
    os.close(terminal)
    time.sleep(0.3)  # Longer than the pause before the first line.
    process.send_signal(signal.SIGCONT)
    shown = read_to_end(screen)
    finish(process)
    assert shown.startswith(b"\rpacking [")
    assert shown.endswith(b"\r\x1b[K")


def node(i):
    return {"name": f"n{i}", "op": "ReLU", "inputs": ["x"]}


def layout(devices):
    return {"parallel_layout_item": {"w": {"dev_matrix": [devices], "tensor_map": []}}}


SHAPE = "shape --dtype int8 --to NZ --shape "
LIMITS = {
    "axes": (SHAPE + ",".join("1" * 17), None, "16"),
    "elements": (SHAPE + "16777216,16777217", None, "2^48"),
    "c0": (SHAPE + "1,1 --c0 32768", None, "16384"),
    "groups": (
        "shape --dtype int8 --from NCHW --to FZ --shape 1,1,1,1 --groups 65536",
        None,
        "65535",
    ),
    "formula": (
        "shape --dtype int8 --shape 4 --to " + "(" * 17 + "C" + ")" * 17 + ",C",
        None,
        "nested",
    ),
    "devices": ("plan matmul --a-shape 4,4 --b-shape 4,4 --devices 1048577", None, "1048576"),
    "a strategy's devices": ("inspect in", lambda: layout(1 << 21), "1048576"),
    "nesting": ("golden in out", lambda: "[" * 1_000_000, "64 deep"),
    "JSON": ("golden in out", lambda: " " * 100_000_001, "100000000"),
    "name": ("golden in out", lambda: CAST | {"inputs": [X | {"name": "x" * 201}]}, "200 bytes"),
    "sweep": (
        "golden in out",
        lambda: CAST | {"sweep": dict.fromkeys("abcdef", [1] * 99)},
        "100000",
    ),
    "nodes": (
        "plan formats in",
        lambda: {"inputs": [X], "nodes": [node(i) for i in range(100_000)]},
        "100000",
    ),
    "dies": ("golden in out", lambda: CAST | {"dies": 65}, "64"),
    "memory": ("golden in out", lambda: CAST | {"inputs": [X | {"shape": [1 << 40]}]}, "allocate"),
}


def write(path, content):
    """Writes a text, bytes or JSON. A pair is the file's start and its size, the rest a hole."""
    content, size = content if isinstance(content, tuple) else (content, None)
    if not isinstance(content, (str, bytes)):
        content = json.dumps(content)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    if size:
        os.truncate(path, size)


def in_little_memory(folder, line):
    return finish(start(folder, line, [(resource.RLIMIT_AS, 256 << 20)]), 2)


@pytest.mark.parametrize("limit", LIMITS)
def test_past_a_limit_comes_a_refusal_in_little_memory(tmp_path, limit):
    line, make, message = LIMITS[limit]
    if make:
        write(tmp_path / "in", make())
    assert message in in_little_memory(tmp_path, line)
    assert not (tmp_path / "out").exists()


def zeros(**shapes):
    """A .safetensors file of float16 tensors."""
    entries, end = {}, 0
    for name, shape in shapes.items():
        offsets = [end, end := end + 2 * math.prod(shape)]
        entries[name] = {"dtype": "F16", "shape": shape, "data_offsets": offsets}
    header = json.dumps(entries).encode()
    return len(header).to_bytes(8, "little") + header, 8 + len(header) + end


def table(shapes="((4,4),(4,4))", attributes="", rows=1, more_columns=0):
    heading = "testcase_name,op_name,input_shapes,input_dtypes,output_dtypes,attributes"
    row = f'''mat_mul_v3,"{shapes}",'float16','float16',"{attributes}"'''
    lines = [heading, *(f"case_{i},{row}" for i in range(rows))]
    return {"in.csv": "".join(line + ",x" * more_columns + "\n" for line in lines)}


def atk_file(side=4, cases=1):
    tensor = {"type": "tensor", "dtype": "fp16", "shape": [side, side], "range_values": [-1, 1]}
    inputs = [tensor | {"name": name, "required": True} for name in ("self", "mat2", "out")]
    return {"in": [{"id": i, "aclnn_name": "Mm", "inputs": inputs} for i in range(cases)]}


def recipe(**keys):
    return {"in": keys}


def rule(**keys):
    return recipe(rules=[{"from": "w"} | keys])


TABLE = "golden in.csv out"
PACK = "pack model.safetensors out --tp 2 --recipe in"
SEARCH = "test case.json --save out "
LONG_JSON = ('{"weight_map": ', 100_000_001)
# Each has a command, the files that it is to read, and a part of its error.
READERS = {
    "a table's bytes": (TABLE, lambda: {"in.csv": ("a,b", 200_000_001)}, "200000000"),
    "a table's rows": (TABLE, lambda: table(rows=100_001, more_columns=80), "100001 rows"),
    "a table's columns": (TABLE, lambda: table(more_columns=10_000), "10000 cells"),
    "a cell's bytes": (TABLE, lambda: table(shapes="(1,)," * 10_000_000), "131072"),
    "a cell's nesting": (TABLE, lambda: table(shapes="(" * 17 + "1" + ")" * 17), "16 deep"),
    "a cell's keys": (
        TABLE,
        lambda: table(attributes={f"key{i}": 0 for i in range(1001)}),
        "1000 keys",
    ),
    "a row's tensors": (TABLE, lambda: table(shapes="((65536,65536),(65536,4))"), "4294967296"),
    "an ATK file's bytes": ("golden in out", lambda: {"in": ("[", 100_000_001)}, "100000000"),
    "an ATK file's cases": ("golden in out", lambda: atk_file(cases=100_001), "100000 cases"),
    "an ATK case's tensors": ("golden in out", lambda: atk_file(side=65536), "4294967296"),
    "a recipe's bytes": (PACK, lambda: {"in": LONG_JSON}, "100000000"),
    "a recipe's includes": (PACK, lambda: recipe(include="in"), "16 deep"),
    "a recipe's rules": (PACK, lambda: recipe(rules=[{"from": "x"}] * 200_000), "4096"),
    "a recipe's later rules": (PACK, lambda: recipe(then=[{"from": "x"}] * 4097), "4096"),
    "a recipe's defaults": (
        PACK,
        lambda: recipe(defaults={f"key{i}": 0 for i in range(100_000)}),
        "4096",
    ),
    "a rule's parts": (PACK, lambda: recipe(rules=[{"from": ["w"] * 1025}]), "1024"),
    "a rule's fields": (PACK, lambda: rule(cut=0, fields=1025), "1024"),
    "a pattern's captures": (PACK, lambda: rule(to="{x}" * 33), "32 captures"),
    "a recipe's ranks": (PACK.replace("2", "1048577"), rule, "1048576"),
    "config.json": (PACK, lambda: rule() | {"config.json": LONG_JSON}, "100000000"),
    # Its checksum is looked at first.
    "packing.json": (
        "unpack packed out.npr",
        lambda: {"packed/packing.json": LONG_JSON},
        "was changed",
    ),
    "an index's bytes": ("inspect in", lambda: {"in": LONG_JSON}, "100000000"),
    "an index's nesting": ("inspect in", lambda: {"in": '{"weight_map":' + "[" * 64}, "64 deep"),
    "a journal's bytes": (
        "verify packed",
        lambda: {"packed/.npuref-journal": ("npuref journal 1", (1 << 30) + 1)},
        "1073741824",
    ),
    "a journal of empty words": (
        "verify packed",
        lambda: {"packed/.npuref-journal": ("npuref journal 1", 100_000_000)},
        "not a journal",
    ),
    "a capture": (
        "calibrate in",
        lambda: {"in": zeros(a=[8193, 8192], b=[8192, 1], d=[8193, 1])},
        "67108864",
    ),
    "mapping.csv": (
        "compare run run",
        lambda: {"run/123": "", "run/mapping.csv": ("123,Cast.x.1.1\n", 100_000_001)},
        "100000000",
    ),
    "a search's runs": (SEARCH + "--runs 10001 -- true", dict, "10000"),
    "a search's sizes": (SEARCH + "--sizes d0=1:1048577 -- true", dict, "1048576"),
}


def test_commas_in_texts_and_comments_are_not_counted_as_cases(tmp_path):
    commas = "," * 100_000
    case = json.dumps(CAST | {"comment": '"]}' + commas})
    write(tmp_path / "in", f"[/* {commas} */ {case} // {commas}\n]")
    finish(start(tmp_path, "golden in out"))


def prepare(folder, files):
    write(folder / "case.json", CAST)
    write(folder / "model.safetensors", zeros(w=[4, 4]))
    finish(start(folder, "pack model.safetensors packed --tp 2 --recipe llama"))
    for name, content in files.items():
        write(folder / name, content)


@pytest.mark.parametrize("limit", READERS)
def test_each_reader_refuses_a_file_past_its_limit_in_little_memory(tmp_path, limit):
    line, make, message = READERS[limit]
    prepare(tmp_path, make())
    assert message in in_little_memory(tmp_path, line)
    assert not list(tmp_path.glob("out*"))
