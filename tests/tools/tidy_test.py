"""tools/tidy and the compile_commands target. Run by .ci/run."""

import json
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
HEADER = "struct Metres { Metres(int count); };\n"
SOURCE = """
#include <string>
#include <vector>
#include <vector>
#include "npuref/FOLDER/planted.h"
size_t Faults(std::string text, const std::vector<std::string>& all) {
  std::string taken = std::move(text);
  size_t size = text.size();
  for (std::string each : all) size += each.size();
  return size;
}
"""


def test_tidy_finds_faults_in_a_source_and_in_its_header():
    with tempfile.TemporaryDirectory(dir=ROOT / "tests") as folder:
        folder = Path(folder).relative_to(ROOT)
        (ROOT / folder / "planted.h").write_text(HEADER)
        (ROOT / folder / "planted.cc").write_text(SOURCE.replace("FOLDER", str(folder)))
        done = subprocess.run(
            [ROOT / "tools/tidy", folder / "planted.cc"], capture_output=True, text=True
        )
    assert done.returncode != 0
    for check in [
        "bugprone-use-after-move",
        "google-explicit-constructor",
        "performance-for-range-copy",
        "readability-duplicate-include",
    ]:
        assert check in done.stdout, done.stderr


def test_an_entry_of_compile_commands_compiles():
    subprocess.run([ROOT / "bazelw", "run", "//tools:compile_commands"], cwd=ROOT, check=True)
    entries = json.loads((ROOT / "compile_commands.json").read_text())
    (entry,) = (entry for entry in entries if entry["file"] == "kernels/random.cc")
    subprocess.run([*entry["arguments"], "-fsyntax-only"], cwd=entry["directory"], check=True)
