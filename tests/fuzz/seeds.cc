#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/progress.h"
#include "npuref/base/shape.h"
#include "npuref/base/text.h"
#include "npuref/model/pack_record.h"
#include "npuref/model/recipe_files.h"
#include "npuref/param/param_info.h"
#include "npuref/param/param_layout.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/strategy/strategy_proto.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/serialization/tensor_writer.h"
#include "npuref/serialization/wire_writer.h"
#include "npuref/tests/fuzz/targets.h"

namespace npuref {
namespace {

using enum DataType;

const ParamLayout kLayout = {
    {1, 1}, {{1, 0}, {-1}}, true, Shape{2, 4}, 0, 1, -1, {2}, {0}};

std::string FileOfKind(const std::string& path, bool several) {
  const std::string data(512, '\x11');
  std::vector<ArrayInfo> arrays = {{"w", kFloat16, {1, 1, 16, 16}}};
  if (several)
    arrays.insert(arrays.end(), {{"q", kInt4, {2, 2}}, {"s", kInt64, {}}});
  if (path.ends_with(".npz") && several) arrays[1].type = kBFloat16;
  ParamInfo info;
  info.param_strategy = {1, 1};
  TensorWriter writer;
  absl::Status status = writer.Open(
      path, arrays,
      {{{"k", "v"}}, RankNotes{0, 1, 0, R"({"current_stage": 1})"}});
  for (const ArrayInfo& array : arrays) {
    const TensorNotes notes = {
        {"FRACTAL_NZ"}, Shape{2, 4}, kLayout, info, kFloat32};
    status.Update(writer.Add({array.type, array.shape, AsBytes(data).data()},
                             array.name == "w" ? notes : TensorNotes()));
  }
  status.Update(writer.Commit());
  return status.ok() ? std::string(AsText(MapFile(path)->bytes)) : "";
}

struct DumpedTensor {
  int format;
  Shape stored;
  Shape logical;
};

// Of float16 tensors, the last of which is the output.
std::string DumpOf(const std::vector<DumpedTensor>& tensors) {
  WireWriter header;
  header.Text(1, "2.0").Child(7, WireWriter().Text(1, "key").Text(2, "value"));
  std::string data;
  for (const DumpedTensor& tensor : tensors) {
    const int shift = &tensor == &tensors.back() ? 1 : 0;
    const int64_t size = 2 * ElementCount(tensor.stored);
    header.Child(4 - shift,
                 WireWriter()
                     .Integer(1, 2)
                     .Integer(2, tensor.format)
                     .Child(3, WireWriter().Packed(1, tensor.stored))
                     .Integer(5 + shift, size)
                     .Child(6 + shift, WireWriter().Packed(1, tensor.logical)));
    for (int64_t i = 0; i < size; ++i) data += static_cast<char>(i * 7 % 61);
  }
  return LittleEndian(header.text().size(), 8) + header.text() + data;
}

constexpr char kGraph[] =
    R"({"op": "Graph", "inputs": [{"name": "x", "dtype": "fp16", "shape": [2, 3, 4, 4], "origin_format": "NCHW", "format": "5HD"}],
"parameters": [{"name": "w", "dtype": "fp16", "shape": [4, 3, 3, 3]}], "nodes": [
{"name": "c", "op": "Conv2D", "inputs": ["x", "w"], "attrs": {"pads": [1, 1, 0, 0], "groups": 1}}, {"name": "y", "op": "ReLU", "inputs": ["c"]}]})";

std::vector<std::string> CaseSeeds() {
  return {
      kGraph,
      R"({"op": "MatMul", "poison": true, "rule": "statistical", "sweep": {"K": [2, 4]}, "strategy": [[1, 2], [2, 1]], "inputs": [
{"name": "a", "dtype": "bf16", "shape": [3, "$K"], "format": "NZ", "distribution": "beta", "range": [1, 2]},
{"name": "b", "dtype": "bf16", "shape": ["$K", 2], "distribution": "special"}, {"name": "c", "dtype": "fp32", "shape": [2], "values": [1, "inf"]}], "outputs": [{"name": "y"}]})",
      R"json({"cases": [{"op": "Mine", "as": "Add+LeakyReLU(alpha=2)", "attrs": {"round": "odd"}}], "defaults": {"inputs": [{"name": "a", "dtype": "half", "shape": [2]},
{"name": "b", "dtype": "half", "shape": [1]}], "outputs": [{"name": "y"}]}})json",
      R"({"op": "ReduceScatter", "devices": 2, "reduce_order": "ring", "inputs": [{"name": "x", "dtype": "int8", "shape": [4], "range": [-9, 9]}], "outputs": [{"name": "y"}]})",
      R"([{"case_name": "T", "op": "Cast", "error_threshold": [0.1, 0.1], "attr": [{"name": "dst_type", "value": 1}], "input_desc": [{"format": ["FRACTAL_NZ"], "type": ["float"],
"shape": [-1], "typical_shape": [1, 1, 16, 16], "ori_format": "ND", "ori_shape": [2, 3], "data_distribute": ["normal", "tanh"], "value_range": [0, 1]}],
"output_desc": [{"format": "ND", "type": "float16", "shape": [2, 3]}]}])"};
}

std::vector<std::string> TtkSeeds() {
  return {
      R"csv(testcase_name,op_name,input_shapes,input_dtypes,output_shapes,output_dtypes,attributes,input_data_ranges,precision_tolerances
a,mat_mul_v3,"((2,3),(4,3),None)","('float16',)","((2,4),)",'float16',"{'transpose_x2': True}","((-1,1,0),(None,2))","((0.1,0.1),)"
b,dynamic_mx_quant,"((2,4),)",'bfloat16',"((2,4),(2,1,2))","('float8_e5m2','float8_e8m0')",{'axis': -1},"((-inf,inf),)",
)csv",
      R"csv(testcase_name,op_name,input_shapes,input_dtypes,input_formats,output_shapes,output_dtypes,attributes
c,conv2dv2,"((1,2,3,3),(2,2,2,2))",'float32','NCHW',"((1,2,2,2),)",'float32',"{'strides': [1,1,1,1], 'pad_mode': 'VALID'}"
g,grouped_matmul,"((4,3),(2,3,2),None,None,None,None,None,(2,))","('float16','float16',None,None,None,None,None,'int64')",,"((4,2),)",'float16',"{'group_type': 0, 'group_list': [1,3]}"
)csv",
      R"csv(testcase_name,api_name,tensor_view_shapes,tensor_dtypes,tensor_view_strides,attributes
d,aclnnMm,"((2,3),(3,4),(2,4))",'float32',"((3,1),(1,3),(4,1))",{'cubeMathType': 1}
)csv"};
}

std::vector<std::string> AtkSeeds() {
  return {
      R"([{"id": 1, "aclnn_name": "Addmm", "inputs": [
{"name": "self", "type": "tensor", "dtype": "fp16", "shape": [2], "range_values": ["inf"]},
{"name": "mat1", "type": "tensor", "dtype": "fp16", "shape": [3, 4], "range_values": [-1, 1]},
{"name": "mat2", "type": "tensor", "dtype": "fp16", "shape": [4, 2], "range_values": {"name": "nd", "mean": [0, 1], "std": [1, 2]}},
{"name": "beta", "type": "scalar", "dtype": "fp32", "range_values": [2]}]}])",
      R"([{"id": 2, "aclnn_name": "aclnnConvolution", "inputs": [
{"name": "input", "type": "tensor", "dtype": "bf16", "shape": [1, 2, 5], "range_values": [-1, 1]},
{"name": "weight", "type": "tensor", "dtype": "bf16", "shape": [2, 1, 2], "range_values": 1},
{"name": "bias", "type": "tensor", "dtype": "bf16", "shape": [], "range_values": ["null"]},
[{"name": "stride", "type": "attrs", "dtype": "int64", "range_values": 2}],
{"name": "groups", "type": "attr", "dtype": "int64", "range_values": 2}]}])"};
}

constexpr char kRecipe[] =
    R"({"defaults": {"n": "$a.b.0"}, "rules": [{"from": "step", "when": {"x": null}, "drop": true},
{"from": ["{p}.q_{s}", {"name": "{p}.k_{s}", "units": 1, "repeat": true}], "to": "{p}.qk", "cut": 1, "fields": "$n", "join": -1, "view": "uint4", "multiple": 2, "packs": 2},
{"from": "{p}.{e}.down_{t:proj.weight|}", "to": "{p}", "stack": "e", "deal": true, "transpose": true, "squeeze": true},
{"from": "model.{x}", "dtype": ["fp16"], "unless_shape": [null, 3], "pad": 8, "cut": 0, "alias": "head"}],
"then": [{"from": "l.qk", "transpose": true, "format": "NZ"}]})";

}  // namespace

std::vector<std::string> FuzzSeeds(std::string_view target,
                                   const std::string& scratch) {
  const std::string path = absl::StrCat(scratch, "/seed.", target);
  if (target == "npy")
    return {FileOfKind(path, false),
            absl::StrReplaceAll(FileOfKind(path, false),
                                {{"False", "True "}, {"<f2", ">f2"}})};
  if (IsOneOf(target, "npz safetensors ckpt npr"))
    return {FileOfKind(path, false), FileOfKind(path, true)};
  if (target == "dump") {
    return {DumpOf({{29, {1, 1, 16, 16}, {2, 3}},
                    {2, {3, 4}, {3, 4}},
                    {2, {4}, {4}},
                    {2, {2, 4}, {2, 4}}}),
            DumpOf({{3, {1, 1, 3, 3, 16}, {1, 2, 3, 3}},
                    {0, {2, 2, 3, 3}, {2, 2, 3, 3}},
                    {0, {1, 2, 3, 3}, {1, 2, 3, 3}}}),
            DumpOf({{1, {1, 2, 2, 3}, {1, 2, 2, 3}},
                    {3, {1, 1, 2, 2, 8}, {1, 2, 2, 3}}})};
  }
  if (target == "dump_slices") {
    return {
        R"({"threadMode": true, "output_tensor_slice": [[], [[{"lower": 3, "higher": 8}, {"lower": 0, "higher": 4}]]]})"};
  }
  if (target == "strategy_proto") {
    Warnings warnings;
    return {StrategyProto({1,
                           {{"op", 0, {{2, 1}, {1}}}},
                           {{"0-w", {{2, 2}, {{1, 0}, {-1}}, true}},
                            {"1-v", {{4}, {{0}}, false, {}, 3, 1, -1}},
                            {"1-u", kLayout}}},
                          warnings)
                .value()};
  }
  if (target == "case") return CaseSeeds();
  if (target == "ttk") return TtkSeeds();
  if (target == "atk") return AtkSeeds();
  if (target == "graph") {
    return {
        kGraph,
        R"({"parameters": [{"name": "w", "shape": [1, 1, 1, 1], "key": 2}, {"name": "m", "current_format": "NZ", "quant_shape": [2]}], "nodes": [
{"name": "l", "op": "Load", "inputs": ["w"]}, {"name": "c", "op": "Conv2D", "inputs": ["l", "l"]}, {"name": "s", "op": "ApplyMomentum", "inputs": ["w", "m"]}]})"};
  }
  if (target == "recipe") {
    return {R"({"include": "qwen3_moe", "defaults": {"ep": true}})",
            std::string(FindRecipePreset("gpt2")->text), kRecipe};
  }
  if (target == "packing") {
    return {
        PackRecord{.tp = 2,
                   .ranks = 4,
                   .recipe = JsonField::Parse(kRecipe)->value(),
                   .set = {{"a.b.0", 2}},
                   .formats = {"head=NZ"},
                   .casts = {"bf16"},
                   .tensors = {{"l.q_proj.weight", kInt8, {4, 4}},
                               {"l.k_proj.weight", kInt8, {4, 4}},
                               {"l.experts.0.down_proj.weight", kInt32, {2, 1}},
                               {"model.embed_tokens.weight", kFloat16, {5, 4}}}}
            .Text()};
  }
  if (target == "format")
    return {
        "FRACTAL_Z",           "nChw16c",
        "ABcd4b16a4b",         "67108868",
        "N, C/16, H, W, C%16", "(H W C%4)/C0, N/16, N%16, (H W C%4)%C0, C/4"};
  if (target == "journal") {
    std::string text =
        "npuref journal 1|write|a|.npuref-partial/0|delete|b/beside|"
        ".npuref-partial/1";
    std::ranges::replace(text, '|', '\0');
    return {text};
  }
  if (target == "unit")
    return {"h100",
            "block=16,align=25,result=23,round=trunc",
            "close:rtol=1e-3,0.5",
            "a100,sum=float16",
            "fp32,order=swapped,span=4,flush=yes",
            "block=2,align=9,order=interleaved,span=4,sum=float16",
            "cann-ratio:L1,mare=3,reference=a100"};
  return {"((2,2,2),(2,2,1))", "[[1, 1, 4], [1, 4, 2]]"};
}

}  // namespace npuref
