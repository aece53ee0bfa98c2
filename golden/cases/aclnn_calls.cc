#include "npuref/golden/cases/aclnn_calls.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

// The attribute, or null.
Json AttributeOf(const VendorRow& row, const std::string& key) {
  const auto found = row.attributes.find(key);
  return found == row.attributes.end() ? Json() : found->second;
}

void Rename(VendorRow& row, const std::string& from, const std::string& to) {
  if (auto attribute = row.attributes.extract(from))
    row.attributes[to] = std::move(attribute.mapped());
}

absl::Status SumOverBatch(VendorRow& row) {
  row.attributes["sumbatches"] = true;
  return absl::OkStatus();
}

absl::Status StoreWeightAsNz(VendorRow& row) {
  if (row.inputs[1]) row.inputs[1]->format = "FRACTAL_NZ";
  return absl::OkStatus();
}

absl::Status StoreAsNzIfAsked(VendorRow& row) {
  return IsTrue(AttributeOf(row, "isnz")) ? StoreWeightAsNz(row)
                                          : absl::OkStatus();
}

// ATK's script for this call packs int32 operands itself, so its files give one
// int4 for each int32. Their K then agrees, as that of packed words cannot.
absl::Status ReadUnpackedInt4(VendorRow& row) {
  std::optional<RowTensor>& x1 = row.inputs[0];
  std::optional<RowTensor>& x2 = row.inputs[1];
  const auto is_int32_matrix = [](const std::optional<RowTensor>& input) {
    return input && input->type == DataType::kInt32 && input->shape.size() == 2;
  };
  if (is_int32_matrix(x1) && is_int32_matrix(x2) && !x2->is_transposed &&
      !IsTrue(AttributeOf(row, "transposex1")) &&
      !IsTrue(AttributeOf(row, "transposex2")) && x1->shape[1] == x2->shape[0])
    x1->type = x2->type = DataType::kInt4;
  return StoreAsNzIfAsked(row);
}

// The call has no such arguments: its tensors' strides say it. A single row of
// scales lies alike either way.
absl::Status TransposeWeightByItsView(VendorRow& row) {
  row.attributes.erase("transposex");
  row.attributes.erase("transposeweight");
  for (const size_t port : {2, 3}) {
    std::optional<RowTensor>& scale = row.inputs[port];
    if (!scale || scale->shape.size() != 2 || !row.inputs[1]) continue;
    const bool is_vector = std::ranges::count(scale->shape, 1) > 0;
    if (!is_vector && scale->is_transposed != row.inputs[1]->is_transposed)
      return Invalid("the weight and its scales must be transposed alike");
    if (row.inputs[1]->is_transposed)
      std::swap(scale->shape[0], scale->shape[1]);
    scale->is_transposed = false;
  }
  return absl::OkStatus();
}

absl::Status ReadInt4AsWords(VendorRow& row) {
  constexpr int kInt32Number = 3;
  Rename(row, "dstdtype", "dsttype");
  if (AttributeOf(row, "dsttype") == kInt32Number)
    row.attributes["dsttype"] = "int4";
  return absl::OkStatus();
}

// The call has a number for each spatial axis, or one for all. The operator has
// one for each axis of x.
absl::StatusOr<Json> StepsOfAllAxes(const Json& given, std::string_view order) {
  const size_t spatial = order.size() - 2;
  Json steps = Json::array();
  size_t next = 0;
  if (!given.is_null() &&
      (!given.is_array() || (given.size() != 1 && given.size() != spatial)))
    return Invalid("stride and dilation need 1 or ", spatial, " numbers");
  for (const char axis : order)
    steps.push_back(axis == 'N' || axis == 'C' || given.is_null()
                        ? Json(1)
                        : given[next++ % given.size()]);
  return steps;
}

absl::Status ReadWindow(VendorRow& row, std::string_view order) {
  if (IsTrue(AttributeOf(row, "transposed")))
    return Invalid("a transposed convolution is not computed");
  NPUREF_ASSIGN_OR_RETURN(row.attributes["strides"],
                          StepsOfAllAxes(AttributeOf(row, "stride"), order));
  NPUREF_ASSIGN_OR_RETURN(row.attributes["dilations"],
                          StepsOfAllAxes(AttributeOf(row, "dilation"), order));
  const Json padding = AttributeOf(row, "padding");
  const size_t spatial = order.size() - 2;
  if (!padding.is_array() || padding.size() == 2 * spatial) {
    row.attributes["pads"] = padding;
    return absl::OkStatus();
  }
  if (padding.size() != 1 && padding.size() != spatial)
    return Invalid("padding needs 1, ", spatial, " or ", 2 * spatial,
                   " numbers");
  for (size_t end = 0; end < 2 * spatial; ++end)
    row.attributes["pads"].push_back(padding[end / 2 % padding.size()]);
  return absl::OkStatus();
}

// Gives x, the filter and the output their formats, and chooses the operator by
// their rank.
absl::Status ReadConvolution(VendorRow& row) {
  const int axes = row.inputs[0] ? row.inputs[0]->shape.size() : 0;
  if (axes < 3 || axes > 5 || !row.inputs[1])
    return Invalid("a convolution needs an input of 3 to 5 axes, and a weight");
  constexpr std::string_view kChannelsFirst[] = {"NCL", "NCHW", "NCDHW"};
  const Json stated = AttributeOf(row, "format");
  const std::string usual = stated.is_string()
                                ? stated.get<std::string>()
                                : std::string(kChannelsFirst[axes - 3]);
  for (const size_t port : {0, 1}) {
    std::string& format = row.inputs[port]->format;
    if (format.empty() || format == "ND") format = usual;
  }
  const std::string order = row.inputs[0]->format;
  if (!std::ranges::is_permutation(order, kChannelsFirst[axes - 3]))
    return Invalid("the input's format is ", Quoted(order),
                   ", which lacks its ", axes, " axes");
  if (axes == 3)
    row.attributes.insert(
        {{"dataformat", order}, {"filterformat", row.inputs[1]->format}});
  if (axes == 5) {
    NPUREF_ASSIGN_OR_RETURN(row.op, VendorOperator("Conv3DV2"));
  }
  return ReadWindow(row, order);
}

absl::Status ReadDepthwise(VendorRow& row) {
  NPUREF_RETURN_IF_ERROR(ReadConvolution(row));
  row.attributes["groups"] =
      row.inputs[0]->shape[static_cast<int>(row.inputs[0]->format.find('C'))];
  return absl::OkStatus();
}

absl::Status ReadTimeFirstConvolution(VendorRow& row) {
  const Json pad = AttributeOf(row, "pad");
  row.attributes = {{"dataformat", "LNC"},
                    {"filterformat", "LCN"},
                    {"strides", {1, 1, 1}},
                    {"cubemathtype", AttributeOf(row, "cubemathtype")}};
  if (!pad.is_null()) row.attributes["pads"] = {pad, pad};
  return absl::OkStatus();
}

// Its tensors are in the order of Conv3DV2's ports, which is the operator for a
// float32 scale.
absl::Status ReadQuantConvolution(VendorRow& row) {
  NPUREF_RETURN_IF_ERROR(ReadConvolution(row));
  const bool is_3d = row.inputs[0]->shape.size() == 5;
  if (is_3d && row.inputs[3] && row.inputs[3]->type == DataType::kFloat32)
    return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(
      row.op, VendorOperator(is_3d ? "QuantConv3D" : "QuantConv2D"));
  std::swap(row.inputs[2], row.inputs[3]);
  if (row.port_of_input.size() > 3)
    std::swap(row.port_of_input[2], row.port_of_input[3]);
  return absl::OkStatus();
}

struct CallEntry {
  // Separated by spaces, and without "aclnn" and "Inplace".
  std::string_view names;
  std::string_view op;
  // The port of each tensor, where "-" must be absent. Empty if they are in the
  // operator's order.
  std::string_view ports;
  absl::Status (*adapt)(VendorRow& row) = nullptr;
  // The tensors and attributes that ATK's scripts drop.
  std::string_view dropped_by_atk;
};

constexpr CallEntry kCalls[] = {
    {.names = "Matmul Mm BatchMatMul Mv",
     .op = "BatchMatMulV3",
     .ports = "x1 x2"},
    {.names = "Addmm Baddbmm Addmv", .op = "GemmV3", .ports = "c a b"},
    {.names = "Addbmm",
     .op = "GemmV3",
     .ports = "c a b",
     .adapt = SumOverBatch},
    {.names = "Gemm", .op = "GemmV3"},
    {.names = "FusedMatmul", .op = "FusedMatMul"},
    {.names = "QuantMatmulV3",
     .op = "QuantBatchMatmulV3",
     .ports = "x1 x2 scale offset bias",
     .adapt = StoreAsNzIfAsked,
     .dropped_by_atk = "offset bias"},
    {.names = "QuantMatmulV4",
     .op = "QuantBatchMatmulV3",
     .ports = "x1 x2 scale offset pertoken_scale bias",
     .adapt = ReadUnpackedInt4},
    {.names = "QuantMatmulWeightNz",
     .op = "QuantBatchMatmulV3",
     .ports = "x1 x2 pertoken_scale scale - - offset - bias",
     .adapt = StoreWeightAsNz,
     .dropped_by_atk = "pertoken_scale offset -"},
    {.names = "WeightQuantBatchMatmulV2 WeightQuantBatchMatmulV3",
     .op = "WeightQuantBatchMatmulV2",
     .adapt = TransposeWeightByItsView},
    {.names = "Convolution", .op = "Conv2DV2", .adapt = ReadConvolution},
    {.names = "ConvDepthwise2d", .op = "Conv2DV2", .adapt = ReadDepthwise},
    {.names = "ConvTbc", .op = "Conv2DV2", .adapt = ReadTimeFirstConvolution},
    {.names = "QuantConvolution",
     .op = "Conv3DV2",
     .ports = "x filter bias scale offset",
     .adapt = ReadQuantConvolution,
     .dropped_by_atk = "offset offsetx roundmode"},
    {.names = "AscendQuant AscendQuantV3",
     .op = "AscendQuantV2",
     .adapt = ReadInt4AsWords},
    {.names = "AscendAntiQuant", .op = "AscendAntiQuantV2"},
    {.names = "Quantize", .op = "Quantize"},
    {.names = "GroupQuant", .op = "GroupQuant", .adapt = ReadInt4AsWords},
    {.names = "DequantBias", .op = "DequantBias"},
    {.names = "DynamicQuant", .op = "DynamicQuant"},
    {.names = "TransQuantParamV2", .op = "TransQuantParamV2"},
};

absl::StatusOr<const CallEntry*> FindCall(std::string_view name) {
  const std::string_view bare =
      absl::StripPrefix(absl::StripPrefix(name, "aclnn"), "Inplace");
  for (const CallEntry& entry : kCalls) {
    if (IsOneOf(bare, entry.names)) return &entry;
  }
  return Invalid("call ", Quoted(name), " is not one that npuref computes");
}

absl::Status PlaceInputs(const CallEntry& entry, AclnnCall& call,
                         VendorRow& row) {
  std::vector<std::string_view> ports =
      absl::StrSplit(entry.ports, ' ', absl::SkipEmpty());
  for (size_t port = 0; entry.ports.empty() && port < row.op->inputs.size();
       ++port)
    ports.push_back(row.op->inputs[port].name);
  row.inputs.resize(row.op->inputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const std::string_view name = i < ports.size() ? ports[i] : "-";
    const bool is_dropped =
        call.is_from_atk && IsOneOf(name, entry.dropped_by_atk);
    std::optional<size_t>& port = row.port_of_input.emplace_back();
    if (name == "-" && call.inputs[i] && !is_dropped)
      return Invalid("this call is not computed with its tensor ", i);
    if (name == "-" || is_dropped) continue;
    NPUREF_ASSIGN_OR_RETURN(port, row.op->FindInput(name));
    row.inputs[*port] = std::move(call.inputs[i]);
  }
  return absl::OkStatus();
}

// A transposed view becomes the stored matrix, and turns its operand's switch
// over.
absl::Status ResolveTransposedViews(VendorRow& row) {
  constexpr std::string_view kSwitches[] = {
      "transpose_x1 adj_x1 transpose_a transpose_x",
      "transpose_x2 adj_x2 transpose_b transpose_weight"};
  for (size_t port = 0; port < row.inputs.size(); ++port) {
    if (!row.inputs[port] || !row.inputs[port]->is_transposed) continue;
    const auto is_its_switch = [&](const Option& option) {
      return port < 2 && IsOneOf(option.name, kSwitches[port]);
    };
    const auto option = std::ranges::find_if(row.op->options, is_its_switch);
    if (option == row.op->options.end())
      return Invalid("the view of ", row.op->inputs[port].name,
                     " is not contiguous");
    Shape& shape = row.inputs[port]->shape;
    std::swap(shape[shape.size() - 2], shape.back());
    const std::string key = PlainName(option->name);
    row.attributes[key] = !IsTrue(AttributeOf(row, key));
  }
  return absl::OkStatus();
}

}  // namespace

bool IsInPlace(std::string_view name) {
  return absl::StripPrefix(name, "aclnn").starts_with("Inplace");
}

absl::Status CheckKnownCall(std::string_view name) {
  return FindCall(name).status();
}

absl::StatusOr<VendorRow> RowOfCall(AclnnCall call) {
  NPUREF_ASSIGN_OR_RETURN(const CallEntry* entry, FindCall(call.name));
  VendorRow row = {.outputs = std::move(call.outputs),
                   .attributes = std::move(call.attributes)};
  NPUREF_ASSIGN_OR_RETURN(row.op, VendorOperator(entry->op));
  if (IsInPlace(call.name) && row.outputs.empty() && !call.inputs.empty())
    row.outputs = {call.inputs[0]};
  NPUREF_RETURN_IF_ERROR(PlaceInputs(*entry, call, row));
  std::erase_if(row.attributes, [&](const auto& attribute) {
    return call.is_from_atk && IsOneOf(attribute.first, entry->dropped_by_atk);
  });
  Rename(row, "transa", "transposea");
  Rename(row, "transb", "transposeb");
  if (entry->adapt != nullptr) NPUREF_RETURN_IF_ERROR(entry->adapt(row));
  NPUREF_RETURN_IF_ERROR(ResolveTransposedViews(row));
  const auto is_float32 = [](const std::optional<RowTensor>& input) {
    return input && input->type == DataType::kFloat32;
  };
  const Json math = AttributeOf(row, "cubemathtype");
  if (row.inputs.size() >= 2 &&
      (is_float32(row.inputs[0]) || is_float32(row.inputs[1]))) {
    if (math == 1 || math == 3) row.attributes["enablehf32"] = true;
    if (math == 2) row.attributes["usefp16"] = true;
  }
  return row;
}

}  // namespace npuref
