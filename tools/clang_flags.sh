# shellcheck shell=bash
# Sets CLANG_FLAGS, with which a tool outside Bazel parses any C++ file of the project
# from its root. Source this file.

# shellcheck source=tools/bootstrap.sh
source "$(dirname "${BASH_SOURCE[0]}")/bootstrap.sh"
toolchain=$(environment toolchain)

# Headers are included as npuref/FOLDER/FILE.
include=$NPUREF_CACHE/include-$(sha256sum <<<"$NPUREF_ROOT" | cut -c1-12)
mkdir -p "$include"
[[ -L $include/npuref ]] || ln -s "$NPUREF_ROOT" "$include/npuref"

# Every SIMD target compiles the same source, so one of them is enough here.
# shellcheck disable=SC2034
CLANG_FLAGS=(--no-default-config --target=x86_64-conda-linux-gnu
  "--sysroot=$toolchain/x86_64-conda-linux-gnu/sysroot" "--gcc-toolchain=$toolchain"
  -std=c++20 -march=skylake -maes -DHWY_COMPILE_ONLY_STATIC
  -I "$include" -iquote . -isystem "$toolchain/include")
