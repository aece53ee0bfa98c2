// The kinds of file that hold many tensors, and strategy checkpoints.

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/progress.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/text.h"
#include "npuref/layout/storage.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/npr_reader.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/strategy/strategy_file.h"
#include "npuref/serialization/strategy/strategy_json.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/serialization/tensor_writer.h"
#include "npuref/serialization/wire_writer.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ContainersTest : public ::testing::Test {
 protected:
  // Each array is the first bytes of data_.
  std::string Save(const std::string& name,
                   const std::vector<ArrayInfo>& arrays,
                   const FileNotes& notes = {}) {
    TensorWriter writer;
    absl::Status status = writer.Open(folder_ / name, arrays, notes);
    for (const ArrayInfo& info : arrays) {
      if (status.ok())
        status = writer.Add({info.type, info.shape, data_.data()});
    }
    return Message(status.ok() ? writer.Commit() : status);
  }

  // All tensors as one text, or the first error.
  absl::StatusOr<std::string> Load(const std::string& content) {
    NPUREF_ASSIGN_OR_RETURN(const TensorFile file,
                            TensorFile::Open(folder_.Write("file", content)));
    std::string text;
    for (const ArrayInfo& info : file.arrays()) {
      NPUREF_ASSIGN_OR_RETURN(const Array array, file.Read(info.name));
      absl::StrAppend(&text, info.name, " ", Name(info.type),
                      ToString(info.shape), AsText(array.view.bytes()), ";");
    }
    return text;
  }

  static std::string Record(const std::string& name, const Shape& dims,
                            const std::string& type, const std::string& content,
                            int field = 2) {
    return WireWriter()
        .Child(1, WireWriter().Text(1, name).Child(
                      field, WireWriter().Repeated(1, dims).Text(2, type).Text(
                                 3, content)))
        .text();
  }

  Folder folder_;
  const ByteVector data_ = Random(1).Fill(4096);
  const std::vector<ArrayInfo> arrays_ = {
      {"a/b \"\xC3\xA9\"", kFloat16, {3, 5}},
      {"scalar", kInt64, {}},
      {"empty", kFloat32, {0}},
      {"z", kBool, {7}}};
};

TEST_F(ContainersTest, EachKindGivesBackWhatItWasGiven) {
  std::string expected;
  for (const ArrayInfo& info : arrays_)
    absl::StrAppend(
        &expected, info.name, " ", Name(info.type), ToString(info.shape),
        AsText(TensorView{info.type, info.shape, data_.data()}.bytes()), ";");
  for (const std::string name : {"x.npz", "x.npr", "x.ckpt", "x.safetensors"}) {
    const Metadata metadata = {{"note", "\xE6\x9D\x83\xF0\x9F\x98\x80"}};
    ASSERT_EQ(Save(name, arrays_, {metadata}), "OK");
    EXPECT_EQ(Load(folder_.Read(name)).value(), expected) << name;
    EXPECT_EQ(TensorFile::Open(folder_ / name)->metadata(),
              name == "x.npz" ? Metadata() : metadata);
    EXPECT_THAT(Save(name, {arrays_[1], arrays_[1]}),
                HasSubstr("\"scalar\": the name is taken"));
  }
  EXPECT_THAT(Save("x.ckpt", {{"w", kInt4, {3}}}),
              HasSubstr("x.ckpt: tensor \"w\": this kind of file holds int4 "
                        "only with an even"));
}

TEST_F(ContainersTest, WithChecksumsNoFlippedBitOrCutChangesATensorUnseen) {
  for (const std::string name : {"x.npz", "x.npr", "x.ckpt"}) {
    ASSERT_EQ(Save(name, arrays_, {.crc = true}), "OK");
    const std::string good = folder_.Read(name);
    const std::string expected = Load(good).value();
    for (size_t at = 0; at < good.size(); ++at) {
      std::string bad = good;
      bad[at] = static_cast<char>(bad[at] ^ 1 << at % 8);
      if (const absl::StatusOr<std::string> loaded = Load(bad); loaded.ok())
        EXPECT_TRUE(name != "x.npr" && *loaded == expected) << name << at;
      // A .ckpt that ends with a record is a valid shorter file.
      if (const absl::StatusOr<std::string> cut = Load(good.substr(0, at));
          cut.ok())
        EXPECT_TRUE(name == "x.ckpt" && expected.starts_with(*cut))
            << name << at;
    }
  }
}

TEST_F(ContainersTest, ReadsCheckpointsAsEachMindSporeWroteThem) {
  EXPECT_EQ(
      *Load(Record("w", {4}, "Int8", "a") + Record("w", {4}, "Int8", "bcd") +
            Record("s", {0}, "Int8", "x")),
      "w int8[4]abcd;s int8[]x;");
  EXPECT_EQ(*Load(Record("w", {2}, "BFloat16", "..ab..cd")),
            "w bfloat16[2]abcd;");
  EXPECT_EQ(*Load(Record("w", {1, 2}, "Int4", "ab")), "w int4[1, 4]ab;");
  const std::string w = Record("w", {1}, "Int8", "a");
  EXPECT_ERROR(Load(w + Record("v", {}, "Int8", "b") + w),
               "\"w\" appears twice");
  EXPECT_ERROR(Load(w + w), "tensor \"w\": its data is 2 bytes");
  EXPECT_ERROR(Load(Record("table", {1}, "int32", "abcd", 3)),
               "\"table\": it is a map tensor");
  EXPECT_ERROR(Load("\xD8\x5E\x3A\x7F secret"), "encrypted (AES-GCM)");
}

TEST_F(ContainersTest, TheNprReaderSkipsUnknownFieldsAndChecksOffsets) {
  const auto npr = [](int64_t second_block, int64_t version = 1) {
    WireWriter index;
    for (const auto& [name, block] :
         {std::pair<const char*, int64_t>("a", 1), {"b", second_block}})
      index.Text(99, "later")
          .Child(1, WireWriter()
                        .Text(1, name)
                        .Integer(2, 13)
                        .Packed(3, Shape{2})
                        .Integer(4, block)
                        .Fixed64(5, Hash(AsBytes("hi")))
                        .Fixed64(77, 1));
    std::string file = absl::StrCat(npr::kMagic, LittleEndian(version, 8));
    for (const size_t size : {512, 1024})
      file.append(size - file.size(), '\0').append("hi");
    return absl::StrCat(
        file, index.text(), LittleEndian(index.text().size(), 8),
        LittleEndian(Hash(AsBytes(index.text())), 8), npr::kMagic);
  };
  const std::string file = npr(2);
  NprReader reader(AsBytes(file));
  NprTensor tensor;
  ASSERT_TRUE(reader.Find("b", tensor));
  EXPECT_EQ(tensor.stored.data, AsBytes(file).data() + 1024);
  EXPECT_TRUE(tensor.Intact());
  EXPECT_EQ(tensor.format, "ND");
  EXPECT_FALSE(reader.Find("c", tensor));
  EXPECT_EQ(*Load(file), "a int8[2]hi;b int8[2]hi;");
  EXPECT_ERROR(Load(npr(1)), "tensor \"b\": its data overlaps");
  EXPECT_ERROR(Load(npr(int64_t{1} << 55)),
               "tensor \"b\": its data lies outside");
  EXPECT_ERROR(Load(npr(2, 2)), "from a later npuref");
}

TEST_F(ContainersTest, AnIndexJoinsSafetensorsFilesBesideIt) {
  ASSERT_EQ(Save("1.safetensors", {arrays_[1]}), "OK");
  ASSERT_EQ(Save("2.safetensors", {arrays_[3]}), "OK");
  EXPECT_THAT(
      *Load(
          R"({"weight_map": {"z": "2.safetensors", "scalar": "1.safetensors"}})"),
      HasSubstr(";z bool[7]"));
  EXPECT_ERROR(Load(R"({"weight_map": {"z": "1.safetensors"}})"),
               "tensor \"z\": it is not in");
  EXPECT_ERROR(Load(R"({"weight_map": {"z": "3.safetensors"}})"),
               "3.safetensors: cannot read");
  EXPECT_ERROR(Load(R"({"weight_map": {"z": "../2.safetensors"}})"),
               "is not a file beside");
  EXPECT_ERROR(Load(R"({"weight_map": {"z": "file"}})"), "not safetensors");
}

TEST_F(ContainersTest, AUnifiedModelHasUnlistedTensorsAndStaleChecksums) {
  ASSERT_EQ(Save("part0.safetensors", {arrays_[3]}, {{{"crc_num", "1"}}}),
            "OK");
  ASSERT_EQ(Save("hyper_param.safetensors", {arrays_[1], arrays_[3]}), "OK");
  const std::string index = R"({"weight_map": {"z": "part0.safetensors"}})";
  const TensorFile file =
      TensorFile::Open(folder_.Write("param_name_map.json", index)).value();
  EXPECT_EQ(file.arrays().size(), 2);
  ASSERT_OK(file.Read("scalar"));
  EXPECT_FALSE(file.checksummed());
  EXPECT_ERROR(TensorFile::Open(folder_.Write("other.json", index)), "damaged");
  folder_.Write("param_name_map.json",
                std::string(R"({"z": "part0.safetensors"})"));
  EXPECT_EQ(TensorFile::Open(folder_ / "param_name_map.json")->arrays().size(),
            2);
}

TEST_F(ContainersTest, OneMemberOfAnNpzIsReadWhateverTheOthersAre) {
  ASSERT_EQ(Save("m.npz", {{"plain", kFloat32, {2}},
                           {"nameless", kBFloat16, {2}},
                           {"__MACOSX/._plain", kInt4, {2}}}),
            "OK");
  ASSERT_OK(ReadArray(folder_ / "m.npz:plain"));
  ASSERT_OK(ReadArray(folder_ / "m.npz:nameless", {kBFloat16}));
  EXPECT_ERROR(ReadArray(folder_ / "m.npz:nameless"), "state the dtype");
  EXPECT_ERROR(TensorFile::Open(folder_ / "m.npz"), "state the dtype");
  EXPECT_EQ(TensorFile::Open(folder_ / "m.npz", {kBFloat16})->arrays().size(),
            2);
}

TEST_F(ContainersTest, AnEmptyStringInACheckpointIsOneZeroCharacter) {
  ASSERT_EQ(Save("m.ckpt", {}, {{{"note", ""}}}), "OK");
  EXPECT_EQ(folder_.Read("m.ckpt"),
            Record("note", {0}, "str", std::string(4, '\0')));
  EXPECT_EQ(TensorFile::Open(folder_ / "m.ckpt")->metadata().at("note"), "");
}

TEST_F(ContainersTest, ADumpGivesItsTensorsWithTheirFormats) {
  const auto dims = [](const Shape& shape) {
    return WireWriter().Packed(1, shape);
  };
  const auto dump = [&](int type, size_t bytes) {
    WireWriter header;
    header.Text(1, "2.0")
        .Child(3, WireWriter()
                      .Integer(1, type)
                      .Integer(2, 2)
                      .Child(3, dims({2}))
                      .Integer(6, 4))
        .Child(4, WireWriter()
                      .Integer(1, 1)
                      .Integer(2, 3)
                      .Child(3, dims({1, 1, 2, 2, 8}))
                      .Integer(5, 160)
                      .Child(6, dims({1, 2, 2, 3})))
        .Child(8, WireWriter().Integer(3, 6));
    return absl::StrCat(LittleEndian(header.text().size(), 8), header.text(),
                        AsText(data_).substr(0, bytes));
  };
  const TensorFile file =
      TensorFile::Open(folder_.Write("Op.name.1.2", dump(2, 170))).value();
  EXPECT_EQ(LayoutOf(file, "input.0")->storage(),
            (Storage{"NC1HWC0", "NHWC", {.c0 = 8}}));
  EXPECT_TRUE(
      SameBytes(file.Read("input.0")->view.bytes(), Bytes(data_).first(128)));
  EXPECT_TRUE(SameBytes(file.Read("output.0")->view.bytes(),
                        Bytes(data_).subspan(160, 4)));
  EXPECT_ERROR(Load(dump(2, 171)), "do not add up: 1 bytes follow");
  EXPECT_ERROR(Load(dump(2, 162)),
               "\"output.0\": the header gives it 4 bytes, but only 2");
  EXPECT_ERROR(Load(dump(1, 170)), "float32 [2] takes 8");
  EXPECT_ERROR(Load(dump(37, 170)), "float6_e3m2");
  ASSERT_OK(ReadArray(folder_.Write("Op.odd.1.2", dump(37, 170)) + ":input.0"));
  EXPECT_ERROR(Load("ZZZZ...."), "nano");
}

TEST_F(ContainersTest, AStrategyGoesThroughProtobufAndWarnsOfWhatItLoses) {
  const std::string layout =
      R"("field":0,"opt_weight_shard_step":2,"opt_weight_shard_size":-1)";
  const auto text = [&](const std::string& shape, const std::string& more) {
    return absl::StrCat(
        R"({"current_stage":2,"parallel_strategy_item":{"op":{"stage":1,"parallel_strategy":[[4,1],[]]}},"parallel_layout_item":{)",
        R"("flat":{"dev_matrix":[2],"tensor_map":[0,-1],)", shape, layout,
        R"(,"param_split_shape":[1,3],"indices_offset":[0,5000000000]},)",
        R"("vector":{"dev_matrix":[2,2],"tensor_map":[[0,1]],)", layout,
        R"(},"scalar":{"dev_matrix":[],"tensor_map":[],)", layout, "}}", more,
        "}");
  };
  const std::string full = text(R"("tensor_shape":[4,2],)",
                                R"(,"parallel_out_strategy_item":{"a":[1]})");
  std::string utf16 = "\xFF\xFE";
  for (const char letter : "\r\n" + full) utf16 += {letter, '\0'};
  const StrategyCheckpoint strategy =
      ReadStrategy(folder_.Write("in", utf16)).value();
  EXPECT_EQ(CompactJsonText(ToJson(strategy)), full);
  Warnings warnings;
  ASSERT_OK(WriteStrategy(folder_ / "s.ckpt", strategy, warnings));
  EXPECT_THAT(
      warnings,
      ElementsAre(
          R"(protobuf has no place for "parallel_out_strategy_item", "tensor_shape")"));
  EXPECT_EQ(CompactJsonText(ToJson(ReadStrategy(folder_ / "s.ckpt").value())),
            text("", ""));
  EXPECT_ERROR(
      ReadStrategy(folder_.Write("cut", folder_.Read("s.ckpt").substr(0, 40))),
      "cut short");
  EXPECT_ERROR(TensorFile::Open(folder_ / "s.ckpt"), "holds no tensors");
}

}  // namespace
}  // namespace npuref
