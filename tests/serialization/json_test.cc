#include "npuref/serialization/json/json.h"

#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    for (const int shift : {big_endian ? 8 : 0, big_endian ? 0 : 8})
      bytes.push_back(static_cast<char>(unit >> shift));
  }
  return bytes;
}

TEST(JsonTest, ReadsAFileAsEditorsSaveIt) {
  const std::u16string wide = u"{\"k\": \"权重\"}\r\n";
  for (const std::string& text :
       {std::string("\xEF\xBB\xBF{\"k\": \"权重\"}\r\n"),
        std::string("// A note.\n{\"k\": \"权重\"}"),
        Utf16(u"\uFEFF" + wide, false), Utf16(u"\uFEFF" + wide, true)}) {
    EXPECT_EQ(JsonField::Parse(text).value()["k"].Text(), "权重");
  }
}

TEST(JsonTest, RefusesDamageWithItsPlace) {
  EXPECT_ERROR(JsonField::Parse("{\n\"a\": 1,\n}"), "line 3");
  EXPECT_ERROR(JsonField::Parse(R"({"a": 1, "a": 2})"),
               "key \"a\" appears twice");
  EXPECT_ERROR(JsonField::Parse(std::string(1'000'000, '[')),
               "nested more than 64");
  EXPECT_ERROR(JsonField::Parse(""), "not valid JSON");
  EXPECT_ERROR(JsonField::Parse(Utf16(u"\uFEFF{}", false) + "x"),
               "not valid UTF-16LE");
  EXPECT_ERROR(JsonField::Parse(Utf16(u"\uFEFF\"\xD800x\"", true)),
               "not valid UTF-16BE at byte 4");
  // Without its byte-order mark, UTF-16 is not guessed.
  EXPECT_ERROR(JsonField::Parse(Utf16(u"{}", false)), "not valid JSON");
}

TEST(JsonTest, KeepsTheFirstErrorWithThePathToIt) {
  const auto error = [](const char* text, const auto& read) {
    const JsonField root = JsonField::Parse(text).value();
    read(root);
    root["later"].Text();
    return Message(root.status());
  };
  EXPECT_EQ(
      error(R"({"x": [{"shape": [1, 2.5]}]})",
            [](const JsonField& f) { f["x"].Items()[0]["shape"].List(); }),
      "x[0].shape[1]: expected a whole number, not 2.5");
  EXPECT_EQ(error(R"({"n": 9223372036854775808})",
                  [](const JsonField& f) { f["n"].Integer(); }),
            "n: expected a whole number, not 9223372036854775808");
  EXPECT_EQ(error(R"({"Shpe": 1})",
                  [](const JsonField& f) { f.AllowOnly({"dtype", "shape"}); }),
            "unknown key \"Shpe\"; did you mean \"shape\"?");
  EXPECT_EQ(error(R"({"n": 128.0})",
                  [](const JsonField& f) { EXPECT_EQ(f["n"].Integer(), 128); }),
            "later: missing; expected a text");
}

}  // namespace
}  // namespace npuref
