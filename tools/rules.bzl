"""C++ rules with the project's flags."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

_COPTS = [
    # A fused multiply-add changes bits, so it happens only where the code asks.
    "-ffp-contract=off",
    "-Wall",
    "-Wextra",
    "-Wshadow",
    "-Wno-missing-field-initializers",
]

def npuref_library(name, copts = [], **kwargs):
    """A library whose headers are included as npuref/FOLDER/FILE."""
    cc_library(
        name = name,
        copts = _COPTS + copts,
        include_prefix = ("npuref/" + native.package_name()).rstrip("/"),
        **kwargs
    )

def _joined_source_impl(ctx):
    # From this repository's root, which is not the build's when it is a dependency.
    lines = ['#include "%s/%s"\n' % (ctx.label.package, source.basename) for source in ctx.files.srcs]
    ctx.actions.write(ctx.outputs.out, "".join(lines))

_joined_source = rule(
    _joined_source_impl,
    attrs = {"out": attr.output(), "srcs": attr.label_list(allow_files = True)},
)

def npuref_layer(name, srcs, **kwargs):
    """A library that is compiled as one translation unit.

    Parsing library headers is most of a file's compile time, and this does it once.
    Private names must therefore differ across the files. tools/tidy parses each alone.

    Args:
      name: The library's name.
      srcs: Its .cc files.
      **kwargs: For npuref_library.
    """
    _joined_source(name = name + "_source", srcs = srcs, out = name + "_joined.cc")
    npuref_library(name = name, srcs = [name + "_joined.cc"], textual_hdrs = srcs, **kwargs)

def npuref_core_library(name, **kwargs):
    """A part of the embedded core: no heap, exceptions, threads or Abseil."""

    # tools/footprint.py reads the sizes of the stack frames.
    copts = ["-fno-exceptions", "-fno-rtti", "-fstack-size-section"]
    npuref_library(name = name, copts = copts, **kwargs)

def npuref_binary(name, **kwargs):
    cc_binary(name = name, copts = _COPTS, **kwargs)

def npuref_test(name, deps = [], size = "medium", **kwargs):
    """A GoogleTest program. Tests build at -O1, which halves their compile time."""
    cc_test(
        name = name,
        size = size,
        copts = _COPTS + ["-O1"],
        deps = deps + ["@googletest//:gtest_main"],
        **kwargs
    )
