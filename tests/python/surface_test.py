"""Pins what users depend on: the C ABI, the Python names, and the commands with their flags.

A line of surface.txt may go or change only in a release that says it breaks its users. After
adding to the surface, append the new lines with: python tests/python/surface_test.py
"""

import inspect
import re
import subprocess
from pathlib import Path

import npuref
import npuref.testing

PINNED = Path(__file__).with_name("surface.txt")
HEADER = Path(__file__).parents[2] / "capi/c_api.h"
LIBRARY = Path(npuref.__file__).parent / "lib/libnpuref.so.1"


def c_surface():
    text = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)
    text = " ".join(text.split()).replace("( ", "(")
    yield from re.findall(r"NPUREF_ABI_VERSION \d+|NPUREF_\w+ = \d+|struct \w+ \{.*?\}", text)
    yield from re.findall(r"(?:const )?\w+\*? npuref_\w+\(.*?\)", text)


def parameters(name, function):
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "" if parameter.kind >= parameter.KEYWORD_ONLY else f" at {index}"
        yield f"{name}({parameter.replace(annotation=parameter.empty)}){place}"


def python_surface():
    for module in (npuref, npuref.testing):
        for name in module.__all__:
            thing = getattr(module, name)
            yield from parameters(f"{module.__name__}.{name}", thing)
            for key, member in vars(thing).items():
                if not key.startswith("_"):
                    full = f"{module.__name__}.{name}.{key}"
                    yield from parameters(full, member) if callable(member) else [full]


def cli_surface():
    for command, flags in npuref.run("completion").json["commands"].items():
        yield " ".join([command, *(flag for flag in flags if not flag.startswith("--"))])
        yield from (f"{command} {flag}" for flag in flags if flag.startswith("--"))


def surface():
    kinds = {"c": c_surface, "python": python_surface, "cli": cli_surface}
    return {f"{kind}: {line}" for kind, lines in kinds.items() for line in lines()}


def pinned():
    return set(PINNED.read_text().splitlines())


def test_nothing_that_was_promised_has_gone_or_changed():
    assert sorted(pinned() - surface()) == []


def test_all_that_is_public_is_pinned():
    assert sorted(surface() - pinned()) == [], f"to pin these, run: python {__file__}"


def test_the_library_exports_its_own_functions_alone():
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
    exported = {line.split()[-1].split("@")[0] for line in listing.splitlines()} - {"NPUREF_1"}
    assert exported == set(re.findall(r"(npuref_\w+)\(", " ".join(c_surface())))


def test_the_bundled_libraries_share_no_symbol_with_the_process():
    bundled = list(LIBRARY.parent.glob("npuref/*"))
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", *bundled], text=True)
    names = re.findall(r"^\w+ [^A] ([^@\s]+)", listing, re.MULTILINE)
    assert len(names) > 1000
    assert [name for name in names if not name.endswith(".npuref")] == []


def test_each_command_has_an_example_and_is_completed(tmp_path):
    script = tmp_path / "completion"
    script.write_text(npuref.run("completion").text)

    def complete(*words):
        call = (
            'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _npuref; echo ${COMPREPLY[*]}'
        )
        return (
            subprocess.check_output(["bash", "-c", call, script, "npuref", *words]).decode().split()
        )

    for command in npuref.run("completion").json["commands"]:
        *group, name = command.split()
        assert f"Example: npuref {command}" in npuref.run(*group, name, "--help").text
        assert name in complete(*group, name[:-1])
        assert complete(*group, name, "x", "--thre") == ["--threads"]
        assert complete(*group, name, "") == []


if __name__ == "__main__":
    PINNED.write_text("".join(line + "\n" for line in sorted(pinned() | surface())))
