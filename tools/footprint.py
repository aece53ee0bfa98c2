"""Usage: python tools/footprint.py ARCHIVE [x86_64|aarch64]

Prints, as JSON, the embedded library's size, what it needs from outside, and its deepest stack:
the longest path through its call graph, with the frame sizes that the compiler recorded.
"""

import functools
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# What a call pushes, and what a leaf may use below the stack pointer.
OVERHEAD = {"x86_64": (8, 128), "aarch64": (0, 0)}


def output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def tools_of(lock: str) -> Path:
    script = Path(__file__).with_name("bootstrap.sh")
    return Path(
        output("bash", "-c", 'source "$0" && environment "$1"', script, lock).strip(), "bin"
    )


def frame_sizes(section: bytes) -> Iterator[tuple[int, int]]:
    """Each entry is a function's address, and its frame's size in LEB128."""
    for entry in re.finditer(rb"(.{8})([\x80-\xff]*.)", section, re.DOTALL):
        size = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(entry[2]))
        yield int.from_bytes(entry[1], "little"), size


def call_graph(listing: str) -> dict[int, tuple[str, set[int]]]:
    """For the address of each function, its name and those that it calls or jumps to."""
    graph: dict[int, tuple[str, set[int]]] = {}
    for line in listing.splitlines():
        if head := re.fullmatch(r"([0-9a-f]+) <(.*)>:", line):
            address = int(head[1], 16)
            graph[address] = (head[2], set())
        elif re.search(r"\t(call +\*|blr\t)", line):
            raise ValueError(f"{graph[address][0]} makes an indirect call, which has no bound")
        elif call := re.search(r"\t(call|j\w+|bl?|b\.\w+)\s+([0-9a-f]+) <", line):
            target = int(call[2], 16)
            if target != address or call[1] in ("call", "bl"):
                graph[address][1].add(target)
    return graph


def measure(archive: Path, cpu: str) -> dict[str, object]:
    toolchain = tools_of("toolchain")
    binutils = (toolchain if cpu == "x86_64" else tools_of("emulator")) / f"{cpu}-conda-linux-gnu"
    with tempfile.TemporaryDirectory() as folder:
        linked, section = Path(folder, "all.so"), Path(folder, "sizes")
        output(
            toolchain / "ld.lld", "-shared", "-Bsymbolic", "--whole-archive", archive, "-o", linked
        )
        output(f"{binutils}-objcopy", "--dump-section", f".stack_sizes={section}", linked)
        frames = dict(frame_sizes(section.read_bytes()))
        graph = call_graph(
            output(f"{binutils}-objdump", "-dC", "-j.text", "--no-show-raw-insn", linked)
        )
        needs = output(f"{binutils}-nm", "--undefined-only", "--just-symbols", linked).split()
        text, data, bss = map(int, output(f"{binutils}-size", linked).splitlines()[1].split()[:3])
    call, red_zone = OVERHEAD[cpu]

    @functools.cache
    def depth(address: int) -> int:
        """Recursion, or a frame of no fixed size, raises an error."""
        callees = [depth(callee) for callee in graph[address][1] if callee in graph]
        return call + frames[address] + max(callees, default=red_zone)

    deepest = max(graph, key=depth)
    return {
        "bytes": text + data + bss,
        "stack_bytes": depth(deepest),
        "deepest": graph[deepest][0],
        "needs": sorted(needs),
    }


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    print(json.dumps(measure(Path(sys.argv[1]), [*sys.argv, "x86_64"][2]), indent=2))
