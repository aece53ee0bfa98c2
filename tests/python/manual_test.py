"""Runs the manual's python blocks, a page at a time, and the scripts that it shows."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=str)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    exec("".join(blocks(page, "python")), {})


@pytest.mark.parametrize("language", ["c", "cmake"])
def test_other_blocks_are_lines_of_the_tested_examples(language):
    examples = [*ROOT.glob("examples/c/*.c"), *ROOT.glob("examples/cmake/*")]
    text = " ".join(" ".join(path.read_text().split()) for path in examples)
    shown = [block for page in PAGES for block in blocks(page, language)]
    assert shown
    for block in shown:
        assert " ".join(block.split()) in text


def test_gen_data_writes_a_product_in_fractal_nz(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = runpy.run_path(str(ROOT / "examples/gen_data.py"))
    y = np.fromfile("output/y.bin", np.float16).reshape(4, 112, 16).transpose(1, 0, 2)
    want = made["a"].astype(float) @ made["b"].astype(float)
    np.testing.assert_allclose(y.reshape(112, 64)[:100, :50], want, atol=0.01)
