"""Runs the manual's python blocks and the scripts that it shows, and follows its links."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = r"^```{}\n(.*?)^```\n"


def blocks(page, language):
    return re.findall(BLOCK.format(language), page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=str)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    """A page's code may end in an assertion that fails, if an `output` block shows it."""
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    code = "".join(blocks(page, "python"))
    if not (shown := blocks(page, "output")):
        exec(code, {})
        return
    with pytest.raises(AssertionError) as failure:
        exec(code, {})
    assert [f"{failure.typename}: {failure.value}"] == shown


def prose(page):
    return re.sub(BLOCK.format(r"\w*"), "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_each_link_leads_to_a_file_and_its_heading(page):
    for link in re.findall(r"\]\((?!https:)([^)]*)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("language", ["c", "cmake", "cpp"])
def test_other_blocks_are_lines_of_the_tested_examples(language):
    examples = [
        *ROOT.glob("examples/c/*.c"),
        *ROOT.glob("examples/cmake/*"),
        *ROOT.glob("examples/*.cc"),
    ]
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
