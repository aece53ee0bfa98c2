#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/base/data_type.h"
#include "npuref/base/progress.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/param/format_selection.h"
#include "npuref/param/graph.h"
#include "npuref/param/param_info.h"
#include "npuref/param/param_layout.h"
#include "npuref/param/param_store.h"
#include "npuref/param/placement.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/graph_json.h"
#include "npuref/serialization/json/json.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(ParamInfoTest, ACloneTakesTheNextNumberAndItsSourceNotesIt) {
  ParamInfo weight;
  weight.name = "w";
  weight.comm_fusion = 3;
  ParamInfo first = weight.Clone();
  const ParamInfo copy = weight;
  const ParamInfo second = weight.Clone();
  const ParamInfo grandchild = first.Clone();
  const int64_t n = first.cloned_index();
  EXPECT_GE(n, 1);
  EXPECT_THAT(weight.be_cloned_index(), ElementsAre(n, n + 1));
  EXPECT_THAT(copy.be_cloned_index(), ElementsAre(n));
  EXPECT_TRUE(weight.be_cloned() && !weight.cloned());
  EXPECT_TRUE(second.cloned() && !second.be_cloned());
  EXPECT_THAT(second.be_cloned_index(), IsEmpty());
  EXPECT_TRUE(first.cloned() && first.be_cloned());
  EXPECT_EQ(grandchild.cloned_index(), n + 2);
  EXPECT_EQ(grandchild.name, "w");
  EXPECT_EQ(grandchild.comm_fusion, 3);
}

TEST(ParamInfoTest, HasMindSporesDefaultsAndRestoresEveryField) {
  std::vector<std::string_view> set;
  std::vector<ParamInfo::Field> fields = ParamInfo().Fields();
  for (ParamInfo::Field& field : fields) {
    if (field.value == ParamInfo::Value(true)) set.push_back(field.name);
    std::visit(
        []<typename T>(T& value) {
          if constexpr (std::is_same_v<T, bool>) {
            value = !value;
          } else {
            value = T{'x'};
          }
        },
        field.value);
  }
  EXPECT_THAT(
      set, ElementsAre("requires_grad", "parallel_optimizer", "requires_aggr"));
  EXPECT_EQ(ParamInfo().key, -1);
  EXPECT_EQ(fields.size(), 23);
  EXPECT_TRUE(ParamInfo::Restore("w", fields)->StatedFields() == fields);
  EXPECT_ERROR(ParamInfo::Restore("w", {{"key", int64_t{1} << 31}}), "int32");
}

Graph GraphOf(const std::string& text) {
  const JsonField root = JsonField::Parse(text).value();
  Graph graph = ReadGraph(root);
  EXPECT_EQ(Message(root.status()), "OK");
  return graph;
}

TEST(ParamStoreTest, LinksWeaklyAndLeadsFromAStateToItsWeight) {
  auto graph = std::make_shared<const Graph>(
      GraphOf(R"({"parameters": [{"name": "w", "key": 7}]})"));
  ParamStore store = ParamStore::Of(graph);
  const ParamInfo* state = store.Clone("w", "moments").value();
  EXPECT_EQ(state, store.Find("moments.w"));
  EXPECT_EQ(state->key, 7);
  EXPECT_TRUE(state->parameter.expired());
  EXPECT_EQ(store.SourceOf(*state), store.Find("w"));
  EXPECT_ERROR(store.Clone("w", "moments"), "already");
  EXPECT_EQ(store.Find("w")->be_cloned_index().size(), 1);
  EXPECT_EQ(store.Find("w")->parameter.lock()->name, "w");
  graph.reset();
  EXPECT_TRUE(store.Find("w")->parameter.expired());
}

class FormatSelectionTest : public ::testing::Test {
 protected:
  // `nodes` is as "c=Conv2D(x,w)*4 l=Load(w)", where *4 gives the groups. The
  // parameters are m and then w, with `more` of w's keys.
  absl::StatusOr<std::vector<std::string>> Choose(
      const std::string& nodes, const std::string& more = "",
      const std::vector<FormatWish>& table = {}, const std::string& top = "") {
    std::vector<std::string> list;
    for (const std::string_view node : absl::StrSplit(nodes, ' ')) {
      const std::vector<std::string> parts =
          absl::StrSplit(node, absl::ByAnyChar("=()"));
      list.push_back(absl::StrCat(
          R"({"name": ")", parts[0], R"(", "op": ")", parts[1],
          R"(", "inputs": [")",
          absl::StrReplaceAll(parts[2], {{",", R"(", ")"}}), "\"]",
          parts[3].empty()
              ? ""
              : R"(, "attrs": {"groups": )" + parts[3].substr(1) + "}",
          "}"));
    }
    const Graph graph = GraphOf(absl::StrCat(
        "{", top,
        R"("inputs": [{"name": "x", "shape": [1, 4, 4, 4]}, {"name": "v", "shape": [4, 4]}],
        "parameters": [{"name": "m", "shape": [8, 2, 3, 3]}, {"name": "w", "shape": [8, 2, 3, 3])",
        more, R"(}], "nodes": [)", absl::StrJoin(list, ","), "]}"));
    NPUREF_ASSIGN_OR_RETURN(const std::vector<FormatChoice> choices,
                            ChooseFormats(graph, table, warnings_));
    std::vector<std::string> texts;
    for (const FormatChoice& c : choices)
      texts.push_back(absl::StrCat(c.format, "/", c.groups, " ", Name(c.rule),
                                   c.user.empty() ? "" : " ", c.user));
    return texts;
  }

  std::string Weight(const std::string& nodes, const std::string& more = "") {
    return Choose(nodes, more)->back();
  }

  Warnings warnings_;
};

TEST_F(FormatSelectionTest, TheFirstRuleThatAppliesDecides) {
  const std::string conv = "c=Conv2D(x,w)*4";
  const std::string asked =
      R"(, "storage_format": "NZ", "current_format": "NHWC")";
  EXPECT_EQ(Choose(conv, asked, {}, R"("enabled": false, )")->back(),
            "NHWC/0 off");
  EXPECT_EQ(Weight(conv, asked), "FRACTAL_NZ/1 explicit");
  EXPECT_EQ(Weight(conv, R"(, "current_format": "FRACTAL_Z", "groups": 2)"),
            "FRACTAL_Z/2 already set");
  EXPECT_EQ(Weight(conv, R"(, "current_format": "NCHW")"),
            "NCHW/0 already set");
  EXPECT_EQ(Weight(conv), "FRACTAL_Z/4 table c");
  EXPECT_EQ(Weight("c=MatMul(x,w)"), "NCHW/0 default");
  EXPECT_ERROR(Choose(conv, R"(, "storage_format": "FRACTAL_Q")"),
               "parameter \"w\": unknown format");
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(FormatSelectionTest, TheTableHasConditionsAndCanBeExtended) {
  EXPECT_EQ(Weight("b=BNTrainingUpdate(x,x,x,w)"), "NC1HWC0/0 table b");
  EXPECT_EQ(Weight("b=BNTrainingUpdate(v,x,x,w)"), "NCHW/0 default");
  EXPECT_EQ(Weight("b=BNTrainingUpdate(x,x,w)"), "NCHW/0 default");
  EXPECT_ERROR(Choose("r=ReLU(x) b=BNTrainingUpdate(r,x,x,w)"),
               "needs the shape of \"r\"");
  EXPECT_EQ(Choose("c=MatMul(x,w)", "", {{"MatMul", 1, "NZ"}})->back(),
            "FRACTAL_NZ/0 table c");
  EXPECT_EQ(Choose("c=Conv2D(x,w)", "", {{"Conv2D", 1, "HWCN", 2}})->back(),
            "NCHW/0 default");
}

TEST_F(FormatSelectionTest, TheWalkIsBreadthFirstAndTheLastUserWins) {
  EXPECT_EQ(Weight("r=ReLU(w) c=Conv2D(x,r)"), "NCHW/0 default");
  // A node is queued once, by its first input.
  EXPECT_EQ(Weight("l=Load(w) c=Conv2D(l,l)"), "NC1HWC0/0 table c");
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_EQ(
      Weight("l=Load(w) t=MakeTuple(x,l) deep=Conv2D(x,t) near=Conv2D(w,x)"),
      "FRACTAL_Z/0 table deep");
  EXPECT_THAT(warnings_,
              ElementsAre(HasSubstr(
                  R"("near" wants NC1HWC0, but "deep" wants FRACTAL_Z)")));
}

TEST_F(FormatSelectionTest, AnAccumulatorFollowsItsWeightButNotIntoABranch) {
  const std::string step = " s=ApplyMomentum(w,m)";
  const std::string follows = "FRACTAL_Z/2 table s";
  EXPECT_EQ(Choose("c=Conv2D(x,w)*2" + step)->front(), follows);
  EXPECT_EQ(Choose("c=Conv2D(x,w)*2 l=Load(m) s=ApplyMomentum(w,l)")->front(),
            "NCHW/0 default");
  for (const std::string branch :
       {" p=Partial(m) i=Switch(p)",
        " p=Partial(m) t=MakeTuple(p) i=SwitchLayer(t)"}) {
    EXPECT_EQ(Choose("c=Conv2D(x,w)*2" + step + branch)->front(),
              "NCHW/0 default");
    EXPECT_EQ(Choose("l=Load(w) c=Conv2D(x,l)*2" + step + branch)->front(),
              follows);
    EXPECT_EQ(
        Choose("l=Load(w) h=Cast(l) c=Conv2D(x,h)*2" + step + branch)->front(),
        follows);
  }
  EXPECT_EQ(Choose("c=Conv2D(x,w)*2" + step + " p=Partial(m)")->front(),
            follows);
}

// The rows that each rank holds.
std::vector<std::string> RowsOf(const ParamLayout& layout, int64_t rows) {
  EXPECT_EQ(Message(layout.Check({rows})), "OK");
  std::vector<std::string> ranks(layout.devices());
  for (int64_t rank = 0; rank < layout.devices(); ++rank) {
    const Shard shard = layout.ShardOf({rows}, rank);
    EXPECT_EQ(*layout.WholeShape(shard.shape()), Shape{rows});
    for (int64_t i = 0; i < shard.count; ++i) {
      for (int64_t row = 0; row < shard.first.shape[0]; ++row)
        absl::StrAppend(&ranks[rank], shard.Box(i).offset[0] + row);
    }
  }
  return ranks;
}

TEST(ParamLayoutTest, CutsRowsByEachRule) {
  EXPECT_THAT(RowsOf({{2, 2}, {{0, 1}}}, 4), ElementsAre("0", "2", "1", "3"));
  EXPECT_THAT(RowsOf({.dev_matrix = {2}, .tensor_map = {{0}}, .field = 2}, 8),
              ElementsAre("0145", "2367"));
  ParamLayout optimizer = {.dev_matrix = {4, 2},
                           .tensor_map = {{0}},
                           .opt_weight_shard_step = 2,
                           .opt_weight_shard_size = -1};
  EXPECT_THAT(RowsOf(optimizer, 8),
              ElementsAre("0", "4", "1", "5", "2", "6", "3", "7"));
  optimizer.opt_weight_shard_size = 2;
  EXPECT_THAT(RowsOf(optimizer, 4),
              ElementsAre("0", "2", "1", "3", "0", "2", "1", "3"));
  optimizer.opt_weight_shard_step = 0;
  EXPECT_EQ(RowsOf(optimizer, 4)[2], "01");
  const ParamLayout manual = {.dev_matrix = {3},
                              .tensor_map = {{0}},
                              .field = 2,
                              .param_split_shape = {1, 3, 2},
                              .indices_offset = {0, 100, 200}};
  EXPECT_THAT(RowsOf(manual, 6), ElementsAre("0", "123", "45"));
  EXPECT_ERROR(manual.Check({7}), "adds up to 6 rows, not 7");
  EXPECT_THAT(RowsOf(*ParamLayout::OfCuts({2}, 4), 2),
              ElementsAre("0", "0", "1", "1"));
}

TEST(StrategyCheckpointTest, MergesStagesAndPlacesTheirRanks) {
  const ParamLayout layout = {{2}, {{0}}};
  const StrategyCheckpoint first = {
      3, {{"op", 0}}, {{"a-b", layout}, {"tied", layout}}};
  const StrategyCheckpoint second = {3, {{"op", 1}}, {{"tied", layout}}};
  const StrategyCheckpoint merged =
      MergeStages({{"x", second}, {"y", first}, {"z", second}}).value();
  EXPECT_EQ(merged.current_stage, 1);
  EXPECT_EQ(merged.operators.size(), 2);
  const Placement placement = Placement::Make(merged).value();
  EXPECT_EQ(placement.ranks(), 4);
  EXPECT_EQ(placement.StoredName("tied", 2), "1-tied");
  EXPECT_NE(placement.Find("a-b", 1), nullptr);
  EXPECT_EQ(placement.Find("a-b", 2), nullptr);
  EXPECT_NE(placement.Find("tied", 3), nullptr);
  EXPECT_ERROR(Placement::Make(merged, 8), "for 4 devices, not 8");
  EXPECT_ERROR(MergeStages({{"x", second}}), "no file is of stage 0");
  EXPECT_ERROR(MergeStages({{"x", {}}}), "x: a stage's file needs a strategy");
}

}  // namespace
}  // namespace npuref
