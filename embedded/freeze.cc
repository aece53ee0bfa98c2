#include "npuref/embedded/freeze.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "npuref/base/status.h"
#include "npuref/embedded/plan_words.h"
#include "npuref/layout/program.h"

namespace npuref {
namespace {

bool IsIdentifier(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char letter) {
           return absl::ascii_isalnum(letter) || letter == '_';
         });
}

// Indented lines of at most 80 columns.
std::string Lines(const std::vector<int64_t>& words) {
  std::string text;
  std::string line = "   ";
  for (const int64_t word : words) {
    const std::string item = absl::StrCat(" ", word, ",");
    if (line.size() + item.size() > 80)
      absl::StrAppend(&text, std::exchange(line, "   "), "\n");
    line += item;
  }
  return absl::StrCat(text, line, "\n");
}

}  // namespace

std::vector<int64_t> Freeze(const Plan& plan) {
  const Program& program = plan.program();
  std::vector<int64_t> words = {0};
  const auto write = [&](auto field) {
    words.push_back(static_cast<int64_t>(field));
  };
  PlanHead head = {plan.src_bytes(), plan.dst_bytes(), program.cast,
                   std::ssize(program.steps)};
  ForEachField(head, write);
  for (Step step : program.steps) ForEachField(step, write);
  words[0] = SealOf(std::span(words).subspan(1));
  return words;
}

absl::StatusOr<std::string> FrozenPlanHeader(std::string_view name,
                                             const Layout& src,
                                             const Layout& dst,
                                             CastOptions options) {
  if (!IsIdentifier(name))
    return Invalid("the name ", Quoted(name), " is not a C++ identifier");
  NPUREF_ASSIGN_OR_RETURN(const Plan plan, Plan::Make(src, dst, options));
  return absl::StrCat(
      "// Written by `npuref freeze` of release ", kVersion,
      ", for RunFrozenPlan.\n", "// From ", src.ToString(), "\n// to ",
      dst.ToString(), ".\n",
      "// clang-format off\n#pragma once\n\n#include <cstdint>\n\n",
      "inline constexpr int64_t ", name, "SrcBytes = ", plan.src_bytes(), ";\n",
      "inline constexpr int64_t ", name, "DstBytes = ", plan.dst_bytes(), ";\n",
      "inline constexpr int64_t ", name, "[] = {\n", Lines(Freeze(plan)),
      "};\n");
}

}  // namespace npuref
