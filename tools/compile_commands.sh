#!/usr/bin/env bash
# Writes compile_commands.json at the project's root, for clangd and other editors' tools.
set -euo pipefail
# shellcheck source=tools/clang_flags.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/clang_flags.sh"
cd "$NPUREF_ROOT"

json() {
  local text=${1//\\/\\\\}
  printf '"%s"' "${text//\"/\\\"}"
}

arguments=$(for word in "$toolchain/bin/clang++" "${CLANG_FLAGS[@]}"; do json "$word" && printf ', '; done)
separator='['
git ls-files --cached --others --exclude-standard '*.cc' | while read -r file; do
  printf '%s\n  {"directory": %s, "file": %s, "arguments": [%s"-c", %s]}' \
    "$separator" "$(json "$PWD")" "$(json "$file")" "$arguments" "$(json "$file")"
  separator=,
done >compile_commands.json
printf '\n]\n' >>compile_commands.json
echo "Wrote $PWD/compile_commands.json"
