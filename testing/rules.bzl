"""Goldens as cached build outputs, and tests that read them. See docs/testing.md."""

load("@rules_cc//cc:defs.bzl", "cc_test")

def _npu_golden_impl(ctx):
    npuref = ctx.attr._chosen_npuref[DefaultInfo].files_to_run
    if not npuref.executable:
        npuref = ctx.attr._npuref[DefaultInfo].files_to_run
    folder = ctx.actions.declare_directory(ctx.label.name)
    arguments = ctx.actions.args()
    arguments.add_all(["golden", ctx.file.case.path, folder.path, "--threads=1"])
    arguments.add_all([ctx.expand_location(flag, ctx.attr.data) for flag in ctx.attr.flags])
    ctx.actions.run(
        executable = npuref,
        arguments = [arguments],
        inputs = [ctx.file.case] + ctx.files.data,
        outputs = [folder],
        mnemonic = "NpuGolden",
        progress_message = "Writing golden %{label}",
    )
    return [DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))]

npu_golden = rule(
    _npu_golden_impl,
    doc = "Runs `npuref golden`. Its output is the golden folder.",
    attrs = {
        "case": attr.label(doc = "The case file.", allow_single_file = [".json"], mandatory = True),
        "data": attr.label_list(doc = "The files that it names.", allow_files = True),
        "flags": attr.string_list(doc = "More flags, such as --poison=nan."),
        "_chosen_npuref": attr.label(default = Label("//tools:golden_tool")),
        # For the machine that runs the build, which in a cross-build is not the target.
        "_npuref": attr.label(default = Label("//cli:npuref"), executable = True, cfg = "exec"),
    },
)

def npu_golden_test(name, golden, data = [], deps = [], env = {}, **kwargs):
    """A GoogleTest program with the matchers, for which GoldenFolder() is `golden`.

    Args:
      name: The test's name.
      golden: An npu_golden.
      data: As for cc_test.
      deps: As for cc_test.
      env: As for cc_test.
      **kwargs: For cc_test.
    """
    cc_test(
        name = name,
        data = data + [golden],
        deps = deps + [Label("//testing:matchers"), Label("@googletest//:gtest_main")],
        env = env | {"NPUREF_GOLDEN": "$(rootpath %s)" % golden},
        **kwargs
    )
