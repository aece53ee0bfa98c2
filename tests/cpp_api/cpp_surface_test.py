"""Pins the C++ API: the headers behind npuref.h, the matchers and the embedded headers.

Clang lists what they declare. Fields and enumerators are pinned with their places, since callers
may fill a struct by position. A line of surface.txt may go or change only in a release that says
it breaks its users. After adding to the API, append the new lines with:

    python tests/cpp_api/cpp_surface_test.py
"""

import functools
import json
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("surface.txt")
ENTRY_HEADERS = [
    "npuref.h",
    "testing/matchers.h",
    "base/float_mode.h",
    "embedded/frozen_plan.h",
    "kernels/gemm.h",
    "serialization/npr_reader.h",
]
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl"}


def public_headers():
    headers = list(ENTRY_HEADERS)
    for header in headers:
        included = re.findall(r'#include "npuref/(.*)"', (ROOT / header).read_text())
        headers += [name for name in included if name not in headers]
    return headers


def syntax_trees(source):
    """One tree for each block of `namespace npuref` that the source sees."""
    script = (
        'source tools/clang_flags.sh && "$toolchain/bin/clang++" "${CLANG_FLAGS[@]}" -x c++ - '
        "-fsyntax-only -Xclang -ast-dump=json -Xclang -ast-dump-filter=npuref"
    )
    text = subprocess.check_output(["bash", "-c", script], input=source, cwd=ROOT, text=True)
    return json.loads("[" + text.replace("\n}\n{", "\n},\n{") + "]")


def children(node, kind):
    return [child for child in node.get("inner", []) if child.get("kind") == kind]


def public_members(scope):
    is_public = scope.get("tagUsed") != "class"
    for member in scope.get("inner", []):
        if member["kind"] == "AccessSpecDecl":
            is_public = member["access"] == "public"
        elif is_public and not member.get("isImplicit"):
            yield member


def function_lines(node, name):
    signature = f"{name}: {node['type']['qualType']}"
    if node.get("storageClass") == "static":
        signature += ", static"
    yield signature
    for index, parameter in enumerate(children(node, "ParmVarDecl")):
        if "init" in parameter:
            yield f"{signature}, argument {index} is optional"


def record_lines(node, name):
    yield f"{name}: {node['tagUsed']}"
    if node["definitionData"].get("isAggregate"):
        yield f"{name}: can be filled by position"
    for base in node.get("bases", []):
        yield f"{name}: derives from {base['type']['qualType']}"
    fields = [member for member in public_members(node) if member["kind"] == "FieldDecl"]
    for index, field in enumerate(fields):
        yield f"{name}::{field['name']}: {field['type']['qualType']}, field {index}"
    yield from scope_lines(node, name)


def scope_lines(scope, scope_name):
    for node in public_members(scope):
        kind, name = node["kind"], f"{scope_name}::{node.get('name')}"
        if kind in FUNCTIONS:
            yield from function_lines(node, name)
        elif kind == "CXXRecordDecl" and node.get("completeDefinition"):
            yield from record_lines(node, name)
        elif kind in ("ClassTemplateDecl", "FunctionTemplateDecl"):
            # The template itself comes before its instances.
            declarations = [child for child in node["inner"] if child.get("name") == node["name"]]
            yield from scope_lines({"inner": declarations[:1]}, scope_name)
        elif kind == "FriendDecl":
            yield from scope_lines(node, scope_name)
        elif kind == "EnumDecl":
            for index, enumerator in enumerate(children(node, "EnumConstantDecl")):
                yield f"{name}::{enumerator['name']}: enumerator {index}"
        elif kind in ("VarDecl", "TypeAliasDecl"):
            # A table may grow.
            yield f"{name}: " + re.sub(r"\[\d+\]", "[]", node["type"]["qualType"])


def declarations_in(source):
    trees = [tree for tree in syntax_trees(source) if tree["kind"] == "NamespaceDecl"]
    return {line for tree in trees for line in scope_lines(tree, "npuref")}


@functools.cache
def surface():
    lines = declarations_in("".join(f'#include "npuref/{name}"\n' for name in ENTRY_HEADERS))
    for header in public_headers():
        lines.add(f"header {header}")
        macros = re.findall(r"#define (NPUREF_\w+\(.*?\))", (ROOT / header).read_text())
        lines.update(f"macro {macro}" for macro in macros)
    return lines


def pinned():
    return set(PINNED.read_text().splitlines())


def test_nothing_that_was_promised_has_gone_or_changed():
    assert sorted(pinned() - surface()) == []


def test_all_that_is_public_is_pinned():
    assert sorted(surface() - pinned()) == [], f"to pin these, run: python {__file__}"


def test_a_change_that_would_break_a_caller_loses_a_line():
    def api(fields="int a; int b;", kinds="kX, kY", parameter="int n = 1", access="public"):
        return declarations_in(f"""namespace npuref {{
            struct Options {{ {fields} }};
            enum class Kind {{ {kinds} }};
            class Job {{ {access}: void Run({parameter}); }};
        }}""")

    released = api()
    assert released <= api(fields="int a; int b; int c;", kinds="kX, kY, kZ")
    for change in [
        {"fields": "int a; int c; int b;"},
        {"fields": "int a; long b;"},
        {"kinds": "kZ, kX, kY"},
        {"parameter": "int n"},
        {"access": "private"},
    ]:
        assert released - api(**change), change


if __name__ == "__main__":
    PINNED.write_text("".join(line + "\n" for line in sorted(pinned() | surface())))
