#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/share.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/model/pack.h"
#include "npuref/model/rank_files.h"
#include "npuref/param/param_layout.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/npr_reader.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/strategy/strategy_file.h"
#include "npuref/serialization/strategy/strategy_json.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class PackTest : public ::testing::Test {
 protected:
  // Of random bytes.
  std::string Save(const std::string& name,
                   const std::vector<ArrayInfo>& arrays) {
    ByteVector data;
    const auto make = [&](size_t i) {
      data =
          random_.Fill(ByteSize(arrays[i].type, ElementCount(arrays[i].shape)));
      return Array{{arrays[i].type, arrays[i].shape, data.data()}};
    };
    EXPECT_EQ(
        Message(WriteArrays(folder_ / name, arrays, make, {{"format", "pt"}})),
        "OK");
    return folder_ / name;
  }

  PackOptions By(const std::string& layouts) {
    PackOptions options;
    options.strategy = {
        folder_.Write(absl::StrCat("s", files_++, ".json"),
                      "{\"parallel_layout_item\": {" + layouts + "}}")};
    return options;
  }

  void ExpectUnpacksTo(const std::vector<std::string>& inputs,
                       const std::string& original) {
    ASSERT_OK(UnpackModel(inputs, folder_ / "back.safetensors"));
    EXPECT_TRUE(SameBytes(AsBytes(folder_.Read("back.safetensors")),
                          AsBytes(folder_.Read(original))));
  }

  // Any layout of a [48, 8, 2, 2] tensor on `devices`, a power of two.
  std::string AnyLayout(int64_t devices) {
    while (true) {
      ParamLayout layout = {.tensor_map = std::vector<Shape>(4),
                            .nested = true};
      for (int64_t axis = 0; int64_t{1} << axis < devices; ++axis) {
        layout.dev_matrix.push_back(2);
        if (random_.OneIn(3)) continue;
        Shape& axes = layout.tensor_map[random_.Pick({0, 0, 1, 3})];
        axes.push_back(axis);
        if (random_.OneIn(2)) std::swap(axes[0], axes.back());
      }
      layout.field = random_.Pick({0, 0, 2, 3});
      layout.opt_weight_shard_step = 1;
      layout.opt_weight_shard_size = random_.Pick({0, -1, 2});
      if (random_.OneIn(4))
        layout.param_split_shape = layout.indices_offset = {8, 40};
      if (layout.Check({48, 8, 2, 2}).ok())
        return CompactJsonText(ToJson(layout));
    }
  }

  Folder folder_;
  Random random_{1};
  int files_ = 0;
};

TEST_F(PackTest, ReshardingEqualsPackingAfreshAndUnpackingRestoresTheFile) {
  const Shape shape = {48, 8, 2, 2};
  const std::string model = Save("m.safetensors", {{"../a", kFloat16, shape},
                                                   {"step", kInt64, {}},
                                                   {"b", kInt4, shape},
                                                   {"none", kFloat32, {0, 3}},
                                                   {"c", kFloat32, shape}});
  for (int round = 0; round < 60; ++round) {
    PackOptions options[2];
    const std::vector<std::string> formats = {
        absl::StrCat("*a=", random_.Pick({"ND", "FRACTAL_Z", "NHWC"})),
        absl::StrCat("[bc]=", random_.Pick({"ND", "NZ", "5HD"}))};
    for (PackOptions& option : options) {
      const int64_t devices = random_.Pick({1, 2, 4, 8});
      option = By(absl::StrCat("\"../a\": ", AnyLayout(devices),
                               ", \"b\": ", AnyLayout(devices),
                               ", \"c\": ", AnyLayout(devices)));
    }
    options[0].formats = formats;
    ASSERT_OK(PackModel({model}, folder_ / "first", options[0]));
    const ModelReport report =
        PackModel({folder_ / "first"}, folder_ / "second", options[1]).value();
    options[1].formats = formats;
    ASSERT_OK(PackModel({model}, folder_ / "fresh", options[1]));
    for (int64_t rank = 0; rank < report.ranks; ++rank) {
      const std::string file = RankFileName(rank, "npr");
      // The two differ in the run's identity, which ends the index, and so in
      // the trailer.
      const auto without_run = [&](const std::string& pack) {
        const std::string bytes = folder_.Read(pack + file);
        return bytes.substr(0, bytes.size() - 8 - npr::kTrailerBytes);
      };
      ASSERT_TRUE(SameBytes(AsBytes(without_run("second/")),
                            AsBytes(without_run("fresh/"))))
          << round;
    }
    ExpectUnpacksTo({folder_ / "second"}, "m.safetensors");
  }
}

TEST_F(PackTest, AHeaderInAnotherStyleComesBackAsItWas) {
  const std::string header =
      R"({"b": {"shape": [2], "dtype": "I8", "data_offsets": [1, 3]}, "a": {"dtype": "I8", "shape": [], "data_offsets": [0, 1]}})";
  const std::string model = folder_.Write(
      "m.safetensors", LittleEndian(header.size(), 8) + header + "abc");
  ASSERT_OK(PackModel({model}, folder_ / "two",
                      By(R"("b": {"dev_matrix": [2], "tensor_map": [0]})")));
  ASSERT_OK(PackModel({folder_ / "two"}, folder_ / "one"));
  ExpectUnpacksTo({folder_ / "one"}, "m.safetensors");
}

TEST_F(PackTest, WarnsOfAMisspeltKeyOfALayout) {
  const ModelReport report =
      PackModel(
          {Save("m.safetensors", {{"w", kInt8, {4}}})}, folder_ / "out",
          By(R"("w": {"dev_matrix": [2], "tensor_map": [0], "feild": 2})"))
          .value();
  EXPECT_THAT(report.warnings, ElementsAre(HasSubstr("ignored: {\"feild\"")));
}

TEST_F(PackTest, JoinedRanksAreNoLongerMarkedAsDeduplicated) {
  const ArrayInfo info = {"w", kInt8, {1}};
  const auto make = [](size_t) {
    return Array{{kInt8, {1}, AsBytes("x").data()}};
  };
  std::vector<std::string> ranks;
  for (const char* name : {"rank_0.safetensors", "rank_1.safetensors"}) {
    ASSERT_OK(WriteArrays(ranks.emplace_back(folder_ / name), {&info, 1}, make,
                          {{"remove_redundancy", "True"}}));
  }
  ModelOptions options;
  options.source_strategy =
      By(R"("w": {"dev_matrix": [2], "tensor_map": [0]})").strategy;
  ASSERT_OK(UnpackModel(ranks, folder_ / "whole.safetensors", options));
  EXPECT_EQ(TensorFile::Open(folder_ / "whole.safetensors")->metadata(),
            (Metadata{{"remove_redundancy", "False"}}));
}

TEST_F(PackTest, ARankHoldsItsOwnElementsCastAndLaidOut) {
  float next = 0;
  const Tensor w = TensorOf(kFloat32, {4, 4}, [&] { return next++; });
  ASSERT_OK(WriteArray(folder_ / "w.npy", w.ref().stored()));
  PackOptions options =
      By(R"("w": {"dev_matrix": [2, 2], "tensor_map": [1, 0], "field": 2})");
  options.formats = {"w=FRACTAL_NZ"};
  options.casts = {"float16"};
  ASSERT_OK(PackModel({folder_ / "w.npy"}, folder_ / "out", options));
  const SharedTensor held =
      ReadTensor(folder_ / "out/rank_2/model.npr").value();
  EXPECT_TRUE(
      SameBytes(held.ref.bytes,
                Stored(TensorOf(kFloat16, {2, 2}, {4, 5, 12, 13}).ref(), {"NZ"})
                    .bytes()));
  ASSERT_OK(UnpackModel({folder_ / "out"}, folder_ / "back.npy"));
  EXPECT_EQ(folder_.Read("back.npy"), folder_.Read("w.npy"));
}

TEST_F(PackTest, AGraphsMetadataTakesEffect) {
  const std::string model =
      Save("m.safetensors", {{"filter", kFloat16, {64, 2, 3, 3}},
                             {"q", kInt8, {8, 16}},
                             {"own", kFloat32, {8}}});
  PackOptions options;
  options.graph = folder_.Write(
      "g.json", std::string(R"({"inputs": [{"name": "x"}], "parameters": [
      {"name": "filter", "shape": [64, 2, 3, 3], "param_strategy": [2, 1, 1, 1], "comm_fusion": 5},
      {"name": "q", "is_quant_int4": true, "quant_shape": [8, 32], "param_strategy": [1, 4], "storage_format": "NZ"},
      {"name": "own", "layerwise_parallel": true}, {"name": "absent"}],
      "nodes": [{"name": "c", "op": "Conv2D", "inputs": ["x", "filter"], "attrs": {"groups": 4}}]})"));
  EXPECT_THAT(PackModel({model}, folder_ / "out", options)->warnings,
              ElementsAre(HasSubstr("\"absent\"")));
  const TensorFile file =
      TensorFile::Open(folder_ / "out/rank_3/model.npr").value();
  EXPECT_EQ(LayoutOf(file, "filter")->storage(),
            (Storage{"FRACTAL_Z", "NCHW", {.groups = 2}}));
  EXPECT_EQ(file.NotesOf("filter")->info->comm_fusion, 5);
  EXPECT_EQ(LayoutOf(file, "q")->ToString(),
            "int4 [8, 8] as FRACTAL_NZ [1, 1, 16, 64]");
  EXPECT_TRUE(SameBytes(file.Read("own")->view.bytes(),
                        ReadArray(model + ":own")->view.bytes().last(8)));
  ExpectUnpacksTo({folder_ / "out"}, "m.safetensors");
  options.formats = {"filter=FRACTAL_Z:3"};
  EXPECT_ERROR(PackModel({model}, folder_ / "out", options),
               "tensor \"filter\": a shard of 32 rows would cut through");
}

constexpr char kPipeline[] =
    R"("0-tied": {"dev_matrix": [2], "tensor_map": [0, -1]}, "1-tied": {"dev_matrix": [2], "tensor_map": [-1, 0]},
    "1-head": {"dev_matrix": [2], "tensor_map": [-1]})";

TEST_F(PackTest, PipelineStagesHoldTheirOwnParametersInAnyKindOfFile) {
  const std::string model = Save(
      "m.safetensors",
      {{"tied", kFloat16, {4, 6}}, {"step", kInt32, {}}, {"head", kInt8, {5}}});
  for (const std::string kind : {"ckpt", "safetensors", "npr"}) {
    PackOptions options = By(kPipeline);
    options.kind = kind;
    ASSERT_OK(PackModel({model}, folder_ / "out", options));
    EXPECT_EQ(TensorFile::Open(folder_ / ("out/rank_1/model." + kind))
                  ->arrays()
                  .size(),
              2);
    EXPECT_EQ(
        ReadArray(folder_ / ("out/rank_2/model." + kind + ":tied"))->view.shape,
        (Shape{4, 3}));
    ExpectUnpacksTo({folder_ / "out"}, "m.safetensors");
  }
  EXPECT_EQ(ReadStrategy(folder_ / "out/rank_0/model.npr")->parameters.size(),
            3);
}

TEST_F(PackTest, ReplicasMustAgree) {
  PackOptions options = By(kPipeline);
  options.kind = "ckpt";
  ASSERT_OK(PackModel({Save("m.safetensors", {{"head", kInt8, {5}},
                                              {"tied", kFloat16, {4, 6}}})},
                      folder_ / "out", options));
  const auto head = ReadArray(folder_ / "out/rank_3/model.ckpt:head");
  std::string file = folder_.Read("out/rank_3/model.ckpt");
  file[file.find(AsText(head->view.bytes()))] ^= 1;
  folder_.Write("out/rank_3/model.ckpt", file);
  EXPECT_ERROR(VerifyModel({folder_ / "out"}),
               "tensor \"head\": rank 3 disagrees with its replica, rank 2");
}

TEST_F(PackTest, RanksFromSeveralRunsMustBeCompleteAndAgree) {
  const std::vector<ArrayInfo> arrays = {{"head", kInt8, {5}},
                                         {"tied", kFloat16, {4, 6}}};
  const std::string model = Save("m.safetensors", arrays);
  PackOptions options = By(kPipeline);
  const auto pack = [&](const std::string& from, const std::string& to,
                        Share share) {
    options.share = share;
    ASSERT_OK(PackModel({from}, folder_ / to, options));
  };
  pack(model, "a", Share::OfRank(1));
  EXPECT_ERROR(VerifyModel({folder_ / "a"}),
               "of 4 ranks, these are missing: 0, 2, 3");
  pack(model, "a", Share::OfRank(0));
  pack(model, "b", {1, 2});
  ExpectUnpacksTo({folder_ / "b", folder_ / "a"}, "m.safetensors");
  EXPECT_ERROR(VerifyModel({folder_ / "a", folder_ / "a"}),
               "it is rank 0, and so is");
  const std::string other = Save("other.safetensors", arrays);
  pack(other, "b", Share::OfRank(3));
  EXPECT_ERROR(VerifyModel({folder_ / "a", folder_ / "b"}),
               "are of different runs");
  // Other kinds of file have no identity, so only their values can tell.
  options.kind = "ckpt";
  pack(model, "c", {0, 2});
  pack(model, "d", {1, 2});
  pack(other, "d", Share::OfRank(3));
  EXPECT_ERROR(VerifyModel({folder_ / "c", folder_ / "d"}),
               "rank_3/model.ckpt: tensor \"tied\": rank 3 disagrees with");
  pack(other, "d", Share::OfRank(2));
  EXPECT_ERROR(
      UnpackModel({folder_ / "c", folder_ / "d"}, folder_ / "back.safetensors"),
      "tensor \"tied\": rank 2 disagrees with an earlier stage");
  EXPECT_EQ(folder_.Read("back.safetensors"), folder_.Read("m.safetensors"));
}

TEST_F(PackTest, RefusesWhatDoesNotFitAndWritesNothing) {
  const std::string model = Save("m.safetensors", {{"w", kFloat32, {6, 4}}});
  const auto refused = [&](const PackOptions& options) {
    const std::string message =
        Message(PackModel({model}, folder_ / "out", options));
    EXPECT_FALSE(IsFolder(folder_ / "out"));
    return message;
  };
  EXPECT_THAT(
      refused(By(R"("w": {"dev_matrix": [4], "tensor_map": [0, -1]})")),
      HasSubstr(
          "m.safetensors: tensor \"w\": its 6 rows cannot be cut into 4"));
  EXPECT_THAT(
      refused(By(
          R"("w": {"dev_matrix": [2], "tensor_map": [0, -1], "tensor_shape": [4, 6]})")),
      HasSubstr("tensor_shape is [4, 6]"));
  EXPECT_THAT(refused(By(R"("v": {"dev_matrix": [2], "tensor_map": [0]})")),
              HasSubstr("the model has none of its parameters"));
  EXPECT_THAT(
      refused(By(
          R"("w": {"dev_matrix": [2], "tensor_map": [0, -1], "param_split_shape": [2, 4], "indices_offset": [0]})")),
      HasSubstr("layout of \"w\": param_split_shape has 2 entries, but "
                "indices_offset has 1"));
  EXPECT_THAT(refused({.formats = {"x*=NZ"}}), HasSubstr("matches no tensor"));
  EXPECT_THAT(refused({.formats = {"w=NZ"}, .kind = "ckpt"}),
              HasSubstr("cannot say that it is in"));
  folder_.Write("strategy.json", std::string("mine"));
  EXPECT_ERROR(PackModel({model}, folder_ / ""),
               "strategy.json: npuref did not write it");
  EXPECT_EQ(folder_.Read("strategy.json"), "mine");
}

TEST_F(PackTest, MetadataCostsUnder64BytesATensor) {
  std::vector<ArrayInfo> arrays;
  std::vector<std::string> layouts;
  for (int i = 1000; i < 1100; ++i) {
    arrays.push_back({absl::StrCat(i), kFloat32, {256, 130, 1, 1}});
    layouts.push_back(absl::StrCat(
        "\"", i, R"(": {"dev_matrix": [2], "tensor_map": [0, -1, -1, -1]})"));
  }
  PackOptions options = By(absl::StrJoin(layouts, ","));
  options.formats = {"*=FRACTAL_Z"};
  options.casts = {"bfloat16"};
  const ModelReport report =
      PackModel({Save("m.npz", arrays)}, folder_ / "out", options).value();
  EXPECT_LT(std::ssize(folder_.Read("out/rank_0/model.npr")) - report.bytes / 2,
            100 * (4 + 64));
}

TEST_F(PackTest, TheFrozenSampleOfVersion1StillOpensWhole) {
  const std::string frozen = "tests/model/frozen_v1/";
  ASSERT_OK(UnpackModel({frozen + "packed"}, folder_ / "back.safetensors"));
  EXPECT_TRUE(SameBytes(AsBytes(folder_.Read("back.safetensors")),
                        MapFile(frozen + "model.safetensors")->bytes));
  const TensorFile file =
      TensorFile::Open(frozen + "packed/rank_3/model.npr").value();
  const TensorNotes notes = file.NotesOf("filter").value();
  EXPECT_EQ(LayoutOf(file, "filter")->ToString(),
            "float16 [2, 2, 1, 1] as FRACTAL_Z [1, 1, 16, 16]");
  EXPECT_EQ(notes.storage.options.groups, 2);
  EXPECT_EQ(notes.layout->opt_weight_shard_size, -1);
  EXPECT_THAT(notes.info->be_cloned_index(), ElementsAre(4, 9));
  EXPECT_EQ(file.notes().rank->stage, 1);
  EXPECT_EQ(StrategyOf(file)->operators.at(0).name, "Conv2D_filter");
}

}  // namespace
}  // namespace npuref
