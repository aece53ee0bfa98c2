#include "npuref/golden/golden.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/golden/case.h"
#include "npuref/serialization/checksum.h"
#include "npuref/serialization/mapped_file.h"

namespace npuref {
namespace {

struct CaseOp {
  std::string_view name;
  absl::Status (*write)(const GoldenJob& job);
};

constexpr CaseOp kOps[] = {
    {"MatMul", WriteMatMulGolden},
    {"BatchMatMul", WriteMatMulGolden},
    {"TransData", WriteTransDataGolden},
    {"Conv2D", WriteOperatorGolden},
    {"Add", WriteOperatorGolden},
    {"ReLU", WriteOperatorGolden},
    {"LeakyReLU", WriteOperatorGolden},
    {"Cast", WriteOperatorGolden},
    {"Graph", WriteGraphGolden},
    {"AllReduce", WriteCollectiveGolden},
    {"ReduceScatter", WriteCollectiveGolden},
    {"AllGather", WriteCollectiveGolden},
    {"AllToAll", WriteCollectiveGolden},
    {"Broadcast", WriteCollectiveGolden},
    {"Redistribute", WriteRedistributeGolden},
};

}  // namespace

absl::StatusOr<std::vector<std::string>> WriteGolden(
    const std::string& case_path, const std::string& folder,
    const GoldenOptions& options, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Case spec, Case::Load(case_path));
  const CaseOp* op = std::ranges::find_if(kOps, [&](const CaseOp& o) {
    return absl::EqualsIgnoreCase(o.name, spec.op);
  });
  if (op == std::end(kOps)) {
    const auto name = [](std::string* out, const CaseOp& o) {
      out->append(o.name);
    };
    return spec.root["op"].Check(Invalid(Quoted(spec.op), " is not one of ",
                                         absl::StrJoin(kOps, ", ", name)));
  }
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes text, MapFile(case_path));
  GoldenWriter writer;
  NPUREF_RETURN_IF_ERROR(writer.Open(folder));
  writer.header().update({{"op", op->name},
                          {"seed", spec.seed},
                          {"generator", kGenerator},
                          {"case_xxh3", Checksum(text.bytes)}});
  NPUREF_RETURN_IF_ERROR(op->write({spec, writer, options.rank, pool}));
  return writer.Commit(/*extend=*/options.rank.has_value());
}

}  // namespace npuref
