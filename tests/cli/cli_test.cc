// The binary, as a shell user meets it.

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
namespace fs = std::filesystem;

class CliTest : public ::testing::Test {
 protected:
  // Runs a shell command in folder_, with npuref on the path. Returns its exit
  // status.
  int Shell(const std::string& command) {
    const std::string line = "PATH=" + fs::absolute("cli").string() +
                             ":$PATH; cd " + folder_ / "" + " && { " + command +
                             "\n} >" + logs_ / "out" + " 2>" + logs_ / "err";
    const int status = std::system(line.c_str());  // NOLINT(cert-env33-c)
    out_ = logs_.Read("out");
    err_ = logs_.Read("err");
    return WEXITSTATUS(status);
  }

  JsonField Ask(const std::string& command) {
    EXPECT_EQ(Shell(command + " --json"), 0) << err_;
    return JsonField::Parse(out_).value();
  }

  void Save(const std::string& name, const Tensor& tensor) {
    ASSERT_OK(WriteArray(folder_ / name, tensor.ref().stored()));
  }

  Folder folder_;
  Folder logs_;
  std::string out_;
  std::string err_;
};

TEST_F(CliTest, ConvertsThroughEachKindOfFileAndBack) {
  Random random(1);
  Save("x.npy", AnyTensor(random, kFloat16, {2, 19, 3, 3}));
  ASSERT_EQ(Shell("npuref convert x.npy a.bin --from NCHW --to 5HD --explain"),
            0)
      << err_;
  EXPECT_THAT(out_, HasSubstr("transpose 2-byte elements"));
  EXPECT_EQ(Shell("npuref convert a.bin b.safetensors:w --from 5HD --to FracZ "
                  "--origin NCHW --dtype half --shape '[2, 19, 3, 3]' &&"
                  "npuref convert b.safetensors:w c.npy --from FRACTAL_Z --to "
                  "NCHW --shape 2,19,3,3 --threads 7 && cmp x.npy c.npy"),
            0)
      << err_;
  EXPECT_EQ(Ask("npuref inspect b.safetensors")["tensors"]["w"]["shape"].List(),
            (Shape{18, 1, 16, 16}));
  EXPECT_EQ(
      Shell("npuref convert c.npy c.npy --cast int8 --round ceil --saturate"),
      0)
      << err_;
  EXPECT_EQ(Ask("npuref inspect c.npy")["tensors"]["c"]["dtype"].Text(),
            "int8");
}

TEST_F(CliTest, AMatMulsResultKeepsItsFormatInAContainer) {
  Save("a.npy", TensorOf(kFloat16, {1, 1}, {3}));
  EXPECT_EQ(
      Shell("npuref matmul a.npy a.npy y.npr --out-format NZ && "
            "npuref matmul a.npy a.npy y.npy && npuref compare y.npy y.npr"),
      0)
      << err_;
}

TEST_F(CliTest, NoFlagOrFileIsPassedOverInSilence) {
  Save("a.npy", TensorOf(kFloat16, {1, 1}, {3}));
  folder_.Write(
      "case.json",
      std::string(
          R"({"op": "Cast", "sweep": {"N": [1, 2]}, "outputs": [{"name": "y"}],
          "inputs": [{"name": "x", "dtype": "int8", "shape": ["$N"]}]})"));
  ASSERT_EQ(Shell("npuref golden case.json g && npuref verify g"), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("Verified 4 tensors"));
  EXPECT_EQ(Shell("npuref compare g g --format NCHW"), 0);
  EXPECT_THAT(err_, HasSubstr("not from the flags"));
  for (
      const auto& [line, message] :
      {std::pair("npuref convert a.npy b.ckpt --to NZ --crc", "--crc is for"),
       {"npuref convert a.npy b.npr --crc", "--crc is for"},
       {"npuref compare g g --output y", "--output is for"},
       {"npuref compare nothing g", "nothing: is not a folder"},
       {"npuref golden case.json h --rank 0", "not cut over ranks"},
       {"for f in g/*/input/x.bin; do echo >> $f; done; npuref verify g",
        "x.bin"},
       {R"(echo '{"npuref_suite": 1, "cases": []}' > g/suite.json; npuref compare g g)",
        "lists no case"}}) {
    EXPECT_EQ(Shell(line), 2) << line;
    EXPECT_THAT(err_, HasSubstr(message));
  }
}

TEST_F(CliTest, AnswersQuestionsAboutLayouts) {
  const std::string nz = " --format NZ --dtype fp16 --shape 100,50";
  EXPECT_EQ(Ask("npuref shape --from NCHW --to NC1HWC0 --dtype int8 --shape=")
                ["storage_shape"]
                    .List(),
            (Shape{1, 1, 1, 1, 32}));
  EXPECT_EQ(Ask("npuref shape --from NCHW --to FZ --dtype fp16 --shape 8,1,3,3 "
                "--groups 8")["format_number"]
                .Integer(),
            0x804);
  EXPECT_EQ(Ask("npuref locate --coord 17,20" + nz)["offset"].Integer(),
            2 * ((112 + 17) * 16 + 4));
  EXPECT_EQ(Ask("npuref locate --offset 4137" + nz)["coordinate"].List(),
            (Shape{17, 20}));
  EXPECT_TRUE(Ask("npuref locate --offset 3200" + nz)["padding"].Bool());
  EXPECT_EQ(Ask("npuref formats")["formats"].Items().size(), 28);
  EXPECT_EQ(
      Ask("npuref info --target " + SimdTargets().back())["target"].Text(),
      SimdTargets().back());
}

TEST_F(CliTest, ShowsTilesAndFindsDirtyPadding) {
  Save("x.bin", TensorOf(kInt8, {8}, {1, 2, 3, 0, 4, 5, -6, 9}));
  const std::string layout =
      " x.bin --format '..., R, C/4, C%4' --dtype int8 --shape 2,3";
  ASSERT_EQ(Shell("npuref show" + layout), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("tile 1 [1] at byte 4\n4  5  -6  .\n"));
  const JsonField report = Ask("npuref inspect --padding" + layout);
  EXPECT_EQ(report["nonzero_padding"].Integer(), 1);
  EXPECT_EQ(report["first_nonzero_byte"].Integer(), 7);
}

TEST_F(CliTest, MultipliesRawOperandsAndComparesWithExitOne) {
  Save("a.bin", Stored(TensorOf(kFloat16, {1, 2}, {1, 2}).ref(), {"NZ"}));
  Save("b.npy", TensorOf(kFloat16, {2, 2}, {1, 2, 3, 4}));
  Save("bias.bin", TensorOf(kFloat32, {2}, {10, 20}));
  Save("right.npy", TensorOf(kFloat32, {1, 2}, {15, 31}));
  Save("wrong.npy", TensorOf(kFloat32, {1, 2}, {15, 32}));
  ASSERT_EQ(Shell("npuref matmul a.bin b.npy y.bin --dtype fp16 --a-shape 1,2 "
                  "--a-format NZ --transpose-b --bias bias.bin "
                  "--bias-dtype float --strategy '((1,2),(2,2))'"),
            0)
      << err_;
  EXPECT_TRUE(Ask("npuref compare y.bin right.npy")["passed"].Bool());
  EXPECT_EQ(Shell("npuref compare wrong.npy y.bin"), 1);
  EXPECT_THAT(
      out_,
      HasSubstr(
          "[0, 1]  byte 4  golden 32 (0x42000000)  actual 31 (0x41f80000)"));
}

TEST_F(CliTest, ComparesAndVerifiesWholeFiles) {
  const std::string example = fs::absolute("examples/packed_filter.json");
  const Tensor values = TensorOf(kInt8, {3}, {1, 2, 3});
  for (const int shift : {0, 1}) {
    const std::vector<ArrayInfo> arrays = {{"a", kInt8, {2}},
                                           {"b", kInt8, {2}}};
    ASSERT_OK(WriteArrays(
        folder_ / (shift == 0 ? "x.npz" : "y.npr"), arrays, [&](size_t i) {
          return Array{{kInt8, {2}, values.bytes().data() + i * shift}};
        }));
  }
  EXPECT_EQ(Shell("npuref compare x.npz y.npr"), 1) << err_;
  EXPECT_THAT(out_,
              HasSubstr("ok    a: all 2 elements are equal\nFAIL  b: 2 of 2"));
  EXPECT_EQ(Ask("npuref verify x.npz y.npr")["tensors"].Integer(), 4);
  EXPECT_EQ(
      Shell(
          "npuref golden " + example +
          " g && npuref convert g/output/packed.bin y.npy --dtype fp16 --shape "
          "$(($(wc -c <g/output/packed.bin) / 2)) && npuref compare g y.npy"),
      0)
      << err_;
}

TEST_F(CliTest, BenchGivesARatioWarmAndCold) {
  const JsonField report =
      Ask("npuref bench --to NZ --dtype int8 --shape 64,64");
  for (const char* state : {"warm", "cold"}) {
    EXPECT_DOUBLE_EQ(report[state]["ratio"].Number(),
                     report[state]["memcpy_seconds"].Number() /
                         report[state]["seconds"].Number());
  }
}

TEST_F(CliTest, AnErrorIsExitTwoOneLineAndNoChangeToAnyFile) {
  Save("x.bin", TensorOf(kInt8, {64, 64}, [] { return 1; }));
  folder_.Write("old.bin", std::string("old"));
  const std::string convert = "npuref convert x.bin old.bin --dtype int8 ";
  const std::pair<std::string, const char*> cases[] = {
      {convert + "--shape 64,65",
       "x.bin: its data is 4096 bytes, but int8 [64, 65] takes 4160"},
      {convert + "--shape 64,x", "--shape: in \"64,x\""},
      {convert + "--shape 64,64 --to FRACTAL_Q",
       "unknown format \"FRACTAL_Q\""},
      {convert + "--shape 64,64 --target MMX", "SIMD target \"MMX\""},
      {convert + "--shape 64,64 --threads 0", "--threads is 0"},
      {convert + "--shape 64,64 --colour", "--colour"},
      {"ulimit -f 2; " + convert + "--shape 64,64",
       "old.bin: cannot write: File too large"},
      {"npuref convert x.bin y.txt --dtype int8 --shape 4096",
       "y.txt: an output must end in"},
      {"npuref matmul x.bin x.bin old.bin --dtype int8 --a-shape 64,64 "
       "--b-shape 64,64 --strategy '((3,1),(1,1))'",
       "does not divide its size, 64"},
      {"npuref golden 'new\nline.json' out", "line.json: cannot read"},
      {"npuref info >/dev/full", "No space left"},
      {"npuref transmute x.bin", "there is no command \"transmute\""},
      {"npuref", "a command is needed"}};
  for (const auto& [command, message] : cases) {
    EXPECT_EQ(Shell(command), 2) << command;
    EXPECT_THAT(err_, HasSubstr(message));
    EXPECT_EQ(std::ranges::count(err_, '\n'), 1) << err_;
    EXPECT_EQ(out_, "");
    EXPECT_THAT(folder_.List(), ElementsAre("old.bin", "x.bin"));
    EXPECT_EQ(folder_.Read("old.bin"), "old");
  }
}

TEST_F(CliTest, TheHelpHasEachCommandUnderATask) {
  ASSERT_EQ(Shell("npuref --help"), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("Test a kernel:\n  test "));
  // The parser's own heading, for a command that has no other.
  EXPECT_THAT(out_, ::testing::Not(HasSubstr("SUBCOMMANDS:")));
}

// In a page's console blocks, each line after "$ " is run, and must print the
// lines after it.
TEST_F(CliTest, TheManualsSessionsAreTrue) {
  const std::string links = "ln -s " + fs::absolute("examples").string() +
                            " examples && ln -s " +
                            fs::current_path().string() + " bazel-bin";
  std::vector<fs::path> pages = {fs::directory_iterator("docs"), {}};
  pages.emplace_back("README.md");
  int commands = 0;
  for (const fs::path& page : pages) {
    if (page.extension() != ".md") continue;
    // A reader may start at any page, so each starts in a folder without files.
    ASSERT_EQ(Shell("rm -rf ./* && " + links), 0) << err_;
    std::ifstream file(page);
    bool inside = false;
    std::string command;
    std::string shown;
    for (std::string line; std::getline(file, line);) {
      if (inside && !line.starts_with("$ ") && line != "```") {
        shown += line + "\n";
        continue;
      }
      if (!command.empty()) {
        EXPECT_LE(Shell(command), 1) << page << ": " << command << "\n" << err_;
        EXPECT_EQ(out_, shown) << page << ": " << command;
        ++commands;
      }
      command = inside && line != "```" ? line.substr(2) : "";
      shown.clear();
      inside = line == "```console" || !command.empty();
    }
  }
  EXPECT_GE(commands, 10);
}

TEST_F(CliTest, TheManualsPicturesAreCurrent) {
  ASSERT_EQ(Shell(fs::absolute("tools/draw_formats").string() + " ."), 0)
      << err_;
  EXPECT_EQ(folder_.List().size(), 5);
  for (const std::string& name : folder_.List()) {
    EXPECT_EQ(Shell("cmp " + name + " " +
                    fs::absolute("docs/pictures/" + name).string()),
              0)
        << "run //tools:draw_formats";
  }
}

TEST_F(CliTest, TheManualsTablesAreCurrent) {
  const std::string docs = fs::absolute("docs");
  EXPECT_EQ(Shell("cp -rL " + docs + " docs && chmod -R u+w docs && " +
                  fs::absolute("tools/write_tables").string() +
                  " docs && diff -r docs " + docs),
            0)
      << out_ << err_ << "run //tools:write_tables, as CONTRIBUTING.md shows";
}

TEST_F(CliTest, TheCaseSchemaIsCurrent) {
  EXPECT_EQ(Shell(fs::absolute("tools/write_schema").string() + " " +
                  fs::absolute("tools/common_case_keys.json").string() +
                  " | cmp - " + fs::absolute("docs/case.schema.json").string()),
            0)
      << "run //tools:write_schema, as CONTRIBUTING.md shows";
}

}  // namespace
}  // namespace npuref
