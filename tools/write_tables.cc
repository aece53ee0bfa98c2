// Writes the manual's reference tables again, from the catalog of operators and
// the tables of formats and of units:
//   ./bazelw run //tools:write_tables -- "$PWD/docs"
// In its page, each table stands between the two comments named below.

#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "npuref/base/status.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/reference.h"
#include "npuref/layout/format.h"
#include "npuref/ops/gemm/unit_presets.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"

namespace npuref {
namespace {

constexpr std::string_view kStart = "<!-- Written by tools/write_tables. -->\n";
constexpr std::string_view kEnd = "<!-- End of what is written. -->\n";

std::string Row(const std::vector<std::string_view>& cells) {
  return absl::StrCat("| ", absl::StrJoin(cells, " | "), " |\n");
}

std::string Heading(const std::vector<std::string_view>& cells) {
  return Row(cells) + Row(std::vector<std::string_view>(cells.size(), "---"));
}

std::string Code(std::string_view text) {
  return absl::StrCat("`", absl::StrReplaceAll(text, {{"|", "\\|"}}), "`");
}

std::string WithCommas(std::string_view words) {
  return absl::StrReplaceAll(words, {{" ", ", "}});
}

std::string Formats() {
  std::string text =
      Heading({"format", "other names", "family", "number", "storage axes"});
  for (const FormatEntry& entry : FormatTable()) {
    text += Row({entry.name, WithCommas(entry.aliases), Name(entry.family),
                 entry.number < 0 ? "" : absl::StrCat(entry.number),
                 Code(entry.formula)});
    if (entry.grouped_formula.empty()) continue;
    text += Row({absl::StrCat(entry.name, " with groups"), "", "", "",
                 Code(entry.grouped_formula)});
  }
  return text;
}

std::string Presets() {
  std::string text = Heading({"`--unit`", "inputs", "parameters",
                              "inputs that allow `sum=float16`", "evidence"});
  for (const UnitPreset& preset : UnitPresets()) {
    text += Row({absl::StrReplaceAll(Code(preset.names), {{" ", "`, `"}}),
                 WithCommas(preset.inputs), Code(preset.parameters),
                 WithCommas(preset.inputs_of_float16_sum), preset.evidence});
  }
  return text;
}

std::string Operators() {
  std::string text = Heading({"operator", "what it does"});
  for (const Operator* op : Catalog()) {
    text += Row({absl::StrCat("[", op->name, "](#",
                              absl::AsciiStrToLower(op->name), ")"),
                 op->summary});
  }
  return text + OperatorsMarkdown();
}

absl::Status PutIntoPage(const std::string& path, std::string_view table) {
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(path));
  const std::string_view page = AsText(file.bytes);
  const size_t start = page.find(kStart);
  const size_t end = page.find(kEnd, start);
  if (end == std::string_view::npos)
    return Invalid(path, ": it lacks the comments around its table");
  return WriteFile(
      path, AsBytes(absl::StrCat(page.substr(0, start), kStart, "\n", table,
                                 "\n", page.substr(end))));
}

absl::Status WriteTables(const std::string& docs) {
  NPUREF_RETURN_IF_ERROR(PutIntoPage(docs + "/formats.md", Formats()));
  NPUREF_RETURN_IF_ERROR(PutIntoPage(docs + "/matmul.md", Presets()));
  return PutIntoPage(docs + "/operators.md", Operators());
}

}  // namespace
}  // namespace npuref

int main(int argc, char** argv) {
  const absl::Status status = argc == 2
                                  ? npuref::WriteTables(argv[1])
                                  : npuref::Invalid("usage: write_tables DOCS");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 2;
}
