// Tensor files, as this library and as others write them.

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/output_folder.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;
using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
using ::testing::ElementsAre;

std::string Npy(const std::string& header, const std::string& data,
                int version = 1) {
  return "\x93NUMPY" + LittleEndian(version, 2) +
         LittleEndian(header.size(), version == 1 ? 2 : 4) + header + data;
}

std::string Safetensors(const std::string& header, const std::string& data) {
  return LittleEndian(header.size(), 8) + header + data;
}

Reals Values(const std::string& path, const ArrayHints& hints = {}) {
  return RealsOf(ReadTensor(path, hints).value().ref);
}

TEST(FilesTest, EveryTypeSurvivesEveryKindThatHoldsIt) {
  const Folder folder;
  Random random(1);
  for (const TypeInfo& info : kTypes) {
    for (const Shape& shape : {Shape{3, 6}, Shape{2}, Shape{0, 4}}) {
      const ByteVector data =
          random.Fill(ByteSize(info.type, ElementCount(shape)));
      for (const std::string name : {"x.bin", "x.npy", "x.safetensors"}) {
        const absl::Status written =
            WriteArray(folder / name, {info.type, shape, data.data()});
        if (!written.ok()) {
          EXPECT_ERROR(written, "safetensors has no type");
          continue;
        }
        const Array array =
            ReadArray(folder / name, {info.type, shape}).value();
        EXPECT_EQ(array.view.shape, shape);
        EXPECT_TRUE(SameBytes(array.view.bytes(), data))
            << info.name << " in " << name;
      }
    }
  }
}

TEST(FilesTest, WritesNumpysOwnHeader) {
  const Folder folder;
  ASSERT_OK(WriteArray(folder / "x.npy",
                       TensorOf(kInt16, {2}, {1, -2}).ref().stored()));
  EXPECT_EQ(folder.Read("x.npy"),
            Npy("{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }" +
                    std::string(60, ' ') + "\n",
                "\1\0\xFE\xFF"s));
}

TEST(FilesTest, ReadsNpyAsUsersHaveIt) {
  const Folder folder;
  const auto read = [&](const std::string& content,
                        const ArrayHints& hints = {}) {
    return Values(folder.Write("x", content), hints);
  };
  EXPECT_EQ(
      read(Npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L)}",
               "\0\1\0\2\0\3\0\4\0\5\0\6"s, 2)),
      (Reals{1, 3, 5, 2, 4, 6}));
  EXPECT_EQ(
      read(Npy(R"({"shape":(),"fortran_order":False,"descr":"|u1"})", "\7", 3)),
      Reals{7});
  EXPECT_EQ(read(Npy("{'descr': '<V1', 'fortran_order': False, 'shape': (3,)}",
                     "\x0F\xF8\7"),
                 {kInt4}),
            (Reals{-1, -8, 7}));
  EXPECT_EQ(read(Npy("{'descr': '<f1', 'fortran_order': False, 'shape': (1,)}",
                     "\x3C")),
            Reals{1});
  EXPECT_EQ(
      read(Npy("{'descr': '<f4', 'fortran_order': True, 'shape': (0, 3)}", "")),
      Reals{});
}

TEST(FilesTest, ReadsSafetensorsInAnyOrderWithMetadataAndInt4) {
  const Folder folder;
  const std::string path = folder.Write(
      "a:b.model",
      Safetensors(
          R"({"x:0":{"dtype":"U8","shape":[],"data_offsets":[1,2]},"__metadata__":{"q":"Int4","format":"ms"},)"
          R"("q":{"dtype":"I8","shape":[1],"data_offsets":[0,1]}})",
          "\xF1\x09"));
  EXPECT_EQ(Values(path + ":x:0"), Reals{9});
  EXPECT_EQ(Values(path + ":q"), (Reals{1, -1}));
  EXPECT_EQ(TensorFile::Open(path)->metadata(), (Metadata{{"format", "ms"}}));
  EXPECT_ERROR(ReadArray(path), "it holds 2 tensors");
  EXPECT_ERROR(ReadArray(path + ":z"), "no tensor \"z\" among \"q\", \"x:0\"");
  EXPECT_ERROR(ReadArray(path + ":q", {kInt8}), "its dtype is int4, not int8");
}

TEST(FilesTest, ASafetensorsHeaderMayStartWithWhitespace) {
  const Folder folder;
  for (const std::string space : {" {", "\n{\n", "\t\r\n{ "}) {
    const std::string header =
        space + R"("x":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})";
    EXPECT_EQ(Values(folder.Write("x", Safetensors(header, "\x09"))), Reals{9});
  }
}

TEST(FilesTest, MindSporesChecksumCountsAnIntegerScalarAsThatManyZeros) {
  const Folder folder;
  const auto read = [&](const std::string& hashed, const std::string& data) {
    const std::string header = absl::StrCat(
        R"({"__metadata__":{"crc_num":")", Crc32(AsBytes("n" + hashed)),
        R"("},"n":{"dtype":"I16","shape":[],"data_offsets":[0,2]}})");
    return ReadArray(folder.Write("x", Safetensors(header, data)));
  };
  ASSERT_OK(read(std::string(0x102, '\0'), "\x02\x01"));
  ASSERT_OK(read("", "\0\0"s));
  ASSERT_OK(read("\x02\x01", "\x02\x01"));
  EXPECT_ERROR(read(std::string(0x102, '\0'), "\x03\x01"), "damaged");
  EXPECT_ERROR(read(std::string(0x8000, '\0'), "\0\x80"s), "damaged");
}

TEST(FilesTest, NamesTheFaultInABadFile) {
  const Folder folder;
  const auto npy = [](const std::string& descr, const std::string& shape) {
    return Npy("{'descr': " + descr +
                   ", 'fortran_order': False, 'shape': " + shape + "}",
               "ab");
  };
  const auto entry = [](const std::string& name, const std::string& offsets) {
    return "\"" + name + R"(":{"dtype":"U8","shape":[2],"data_offsets":)" +
           offsets + "}";
  };
  const std::pair<std::string, const char*> cases[] = {
      {"", "the file is empty"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
      {"1.0, 2.0, 3.0", "raw data must be named .bin"},
      {npy("'<f4'", "(1,)"), "its data is 2 bytes, but float32 [1] takes 4"},
      {npy("'|O'", "(1,)"), "pickled"},
      {npy("[('a', '<i2')]", "(1,)"), "structured"},
      {npy("'<V2'", "(1,)"), "state the dtype"},
      {npy("'<U1'", "(1,)"), "it holds strings"},
      {npy("'<M8[s]'", "(1,)"), "it holds dates"},
      {npy("'<f16'", "(1,)"), "\"f16\" is not a supported type"},
      {npy("'|u1'", "(-2,)"), "negative"},
      {npy("'|u1'", "(4294967296, 4294967296)"), "too large"},
      {Safetensors("{" + entry("a", "[0,2]") + "," + entry("b", "[1,3]") + "}",
                   "abc"),
       "tensor \"b\": its data starts at byte 1"},
      {Safetensors("{" + entry("a", "[0,2]") + "," + entry("a", "[2,4]") + "}",
                   "abcd"),
       "\"a\" appears twice"},
      {Safetensors("{" + entry("a", "[2,0]") + "}", "ab"), "a.data_offsets"},
      {Safetensors("{" + entry("a", "[0,2]") + "}", "abc"), "1 bytes follow"},
  };
  for (const auto& [content, message] : cases) {
    const auto array = ReadArray(folder.Write("bad", content));
    EXPECT_ERROR(array, message);
    EXPECT_ERROR(array, folder / "bad: ");
  }
  EXPECT_ERROR(ReadArray(folder / "missing.npy:x"),
               "missing.npy: cannot read: No such file");
  EXPECT_ERROR(ReadArray(folder / ""), "is a folder");
  EXPECT_ERROR(ReadArray(folder.Write("x.bin", "ab"s)),
               "needs a dtype and a shape");
}

TEST(FilesTest, RefusesEveryTruncationAndSurvivesEveryFlippedByte) {
  const Folder folder;
  for (const std::string name : {"x.npy", "x.safetensors"}) {
    ASSERT_OK(WriteArray(folder / name,
                         TensorOf(kFloat32, {1, 2}, {1, 2}).ref().stored()));
    const std::string whole = folder.Read(name);
    for (size_t i = 0; i < whole.size(); ++i) {
      EXPECT_FALSE(ReadArray(folder.Write("cut", whole.substr(0, i))).ok())
          << name << " cut at " << i;
      for (const int flip : {0x01, 0x10, 0x80}) {
        std::string damaged = whole;
        damaged[i] = static_cast<char>(damaged[i] ^ flip);
        if (const auto array = ReadArray(folder.Write("flipped", damaged));
            array.ok())
          EXPECT_EQ(array->view.byte_size(), 8);
      }
    }
  }
}

TEST(FilesTest, ABlockedTensorNeedsItsLogicalShape) {
  const Folder folder;
  const Tensor tiled = Stored(TensorOf(kFloat16, {1, 2}, {3, 4}).ref(), {"NZ"});
  ASSERT_OK(WriteArray(folder / "x.npy", tiled.ref().stored()));
  EXPECT_EQ(
      RealsOf(ReadTensor(folder / "x.npy", {.shape = {{1, 2}}}, {"NZ"})->ref),
      (Reals{3, 4}));
  EXPECT_ERROR(ReadTensor(folder / "x.npy", {}, {"NZ"}),
               "needs its logical shape");
  EXPECT_ERROR(ReadTensor(folder / "x.npy", {.shape = {{17, 2}}}, {"NZ"}),
               "its shape is [1, 1, 16, 16]");
}

// Makes writes fail as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &saved_);
    const rlimit limit = {bytes, saved_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &saved_); }

 private:
  rlimit saved_ = {};
};

TEST(OutputTest, AFailedWriteLeavesEverythingAsItWas) {
  const Folder folder;
  folder.Write("x.bin", "old"s);
  const ByteVector big(1 << 20);
  absl::Status results[2];
  {
    const FileSizeLimit limit(1 << 19);
    results[0] = WriteFile(folder / "x.bin", big);
    OutputFolder output;
    ASSERT_OK(output.Open(folder / "new/deep"));
    results[1] = output.Write("input/a.bin", big);
  }
  EXPECT_ERROR(results[0], "x.bin: cannot write: File too large");
  EXPECT_ERROR(results[1], "deep/input/a.bin: cannot write");
  EXPECT_THAT(folder.List(), ElementsAre("x.bin"));
  EXPECT_EQ(folder.Read("x.bin"), "old");
}

TEST(OutputTest, ReplacesALinksTargetAndKeepsItsMode) {
  const Folder folder;
  chmod(folder.Write("target", "old"s).c_str(), 0600);
  std::filesystem::create_symlink("target", folder / "link");
  ASSERT_OK(WriteFile(folder / "link", AsBytes("new")));
  EXPECT_EQ(folder.Read("target"), "new");
  EXPECT_EQ(static_cast<int>(
                std::filesystem::status(folder / "target").permissions()),
            0600);
  EXPECT_ERROR(WriteFile(folder / "", {}), "not a regular file");
}

TEST(OutputTest, AFolderHasOneWriterAndNoWayOut) {
  const Folder folder;
  OutputFolder first;
  OutputFolder second;
  ASSERT_OK(first.Open(folder / "out"));
  EXPECT_ERROR(second.Open(folder / "out"), "another run");
  EXPECT_ERROR(first.Write("a/../../x", {}), "not a name within");
  EXPECT_ERROR(first.Write("/x", {}), "not a name within");
}

}  // namespace
}  // namespace npuref
