"""The binary with the programs around it: Open MPI, Firefox, a JSON Schema validator and cc."""

import json
import os
import re
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from selenium import webdriver

ROOT = Path(__file__).parents[2]
NPUREF = ROOT / "bazel-bin/cli/npuref"
BIN = Path(sys.prefix) / "bin"
SCHEMA = json.loads((ROOT / "docs/case.schema.json").read_text())


def run(*words, status=0, **options):
    done = subprocess.run(words, check=False, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def tensors(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.bin")}


@pytest.mark.parametrize(("case", "processes"), [("sliced_matmul", 3), ("sweep", 3), ("sweep", 6)])
def test_processes_under_mpirun_share_the_work(tmp_path, case, processes):
    path, alone, shared = ROOT / f"examples/{case}.json", tmp_path / "alone", tmp_path / "shared"
    run(NPUREF, "golden", path, alone)
    mpirun = [BIN / "mpirun", "--allow-run-as-root", "--oversubscribe", "-np", str(processes)]
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    run(*mpirun, NPUREF, "golden", path, shared, "--rank", "auto", env=environment)
    # Of one case, the processes write the ranks' folders and not the whole tensors.
    want = {n: data for n, data in tensors(alone).items() if n.parts[0] not in ("input", "output")}
    assert tensors(shared) == want
    run(NPUREF, "compare", shared, alone)


def test_the_schema_accepts_the_examples_and_no_misspelt_key():
    cases = [json.loads(path.read_text()) for path in (ROOT / "examples").glob("*.json")]
    cases = [case for case in cases if "op" in case]
    assert len(cases) >= 6
    for case in cases:
        for form in (case, [case], {"cases": [case]}):
            jsonschema.validate(form, SCHEMA)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(case | {"sead": 1}, SCHEMA)


def test_the_schema_has_just_the_keys_that_the_binary_takes(tmp_path):
    def keys(case):
        (tmp_path / "case.json").write_text(json.dumps(case))
        message = run(NPUREF, "golden", tmp_path / "case.json", tmp_path / "out", status=2).stderr
        listed = re.search(r"the (?:keys|options of \w+) are (.*)", message)
        return set(listed[1].split(", "))

    x, wrong = {"name": "x", "dtype": "int8", "shape": [1]}, {"zzzzzzzzzzzz": 1}
    sharding = {"dev_matrix": [1], "tensor_map": [-1]}
    needs = {"Redistribute": {"from": sharding, "to": sharding}}
    # These are used up before a case reaches its operator, so no message lists them.
    taken = {"dev_matrix", "sweep", "as", "attrs"}
    for op in SCHEMA["$defs"]["case"]["properties"]["op"]["examples"]:
        case = {"op": op, "inputs": [x], "outputs": [{"name": "y"}]}
        taken |= keys(wrong | case | needs.get(op, {}))
    assert taken == set(SCHEMA["$defs"]["case"]["properties"])
    of_inputs = keys({"op": "Cast", "inputs": [x | wrong]})
    of_outputs = keys({"op": "Cast", "inputs": [x], "outputs": [{"name": "y"} | wrong]})
    assert of_inputs | of_outputs == set(SCHEMA["$defs"]["tensor"]["properties"])


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_header_compiles_to_the_goldens_bytes(tmp_path, language):
    run(NPUREF, "golden", ROOT / "examples/packed_filter.json", tmp_path, "--tree", "header")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "golden.h"\n'
        "int main(void) { return !fwrite(output_packed, sizeof output_packed, 1, stdout); }\n"
    )
    run("cc", "-Wall", "-Werror", "-x", language, "main.c", cwd=tmp_path)
    assert (
        subprocess.check_output(tmp_path / "a.out") == (tmp_path / "output/packed.bin").read_bytes()
    )


def test_the_reports_show_a_fault_and_keep_a_name_as_text(tmp_path):
    name = "<img src=x onerror=\"document.title='run'\">&.npy"
    golden = np.random.default_rng(1).uniform(1, 2, (64, 96)).astype(np.float16)
    np.save(tmp_path / "golden.npy", golden)
    golden[16:32, 80:] = 0
    np.save(tmp_path / name, golden)
    reports = ["--html", "page.html", "--junit", "junit.xml"]
    run(NPUREF, "compare", "golden.npy", name, *reports, status=1, cwd=tmp_path)
    (case,) = ET.parse(tmp_path / "junit.xml").iter("testcase")
    assert (case.get("name"), case.find("failure").get("type")) == (name, "unwritten")

    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = str(BIN / "FirefoxApp/firefox")
    libraries = os.environ | {"LD_LIBRARY_PATH": str(BIN.parent / "lib")}
    service = webdriver.FirefoxService(str(BIN / "geckodriver"), env=libraries)
    with webdriver.Firefox(options, service) as browser:
        browser.get((tmp_path / "page.html").as_uri())
        assert browser.title == "npuref report"
        assert browser.find_element("tag name", "h2").text == f"FAIL {name}"
        assert not browser.find_elements("css selector", "img, script, link")
        cells = browser.find_elements("css selector", ".map rect")
        colours = [cell.value_of_css_property("fill") for cell in cells]
        assert [i for i, colour in enumerate(colours) if colour != colours[0]] == [11]
        assert len(cells) == 24
        assert cells[11].rect["x"] > cells[10].rect["x"] > 0
        assert browser.find_element("css selector", ".histogram rect").rect["width"] > 0
        assert len(browser.find_elements("css selector", ".numbers tr")) == 21
