// Reads JSON with errors that name their place, and writes it for people to
// read.

#ifndef NPUREF_SERIALIZATION_JSON_JSON_H_
#define NPUREF_SERIALIZATION_JSON_JSON_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"

namespace npuref {

using Json = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 64;
inline constexpr int64_t kMaxJsonBytes = 100'000'000;

// A value of a JSON document, or the lack of one, with its place in it.
//
// Reading never stops: a missing or mistyped value gives a default, and the
// document keeps the first such error with its place, as in
// "inputs[1].shape: expected a list, not 7". Check status() before trusting
// what was read.
class JsonField {
 public:
  // Takes UTF-8 or UTF-16, with or without a byte-order mark, and comments. A
  // repeated key is an error.
  static absl::StatusOr<JsonField> Parse(std::string_view text);
  // The same, with the path in front of any error, status() included.
  static absl::StatusOr<JsonField> Load(const std::string& path);

  // The same for a document that was made, which errors call `label`.
  static JsonField Of(Json root, std::string label);

  absl::Status status() const;
  void Fail(std::string_view message) const;
  // Fails with `result`, and with its code, if that is an error. Returns
  // status().
  absl::Status Check(const absl::Status& result) const;
  // The value, or a default after failing with its error.
  template <typename T>
  T Take(absl::StatusOr<T> result) const {
    if (result.ok()) return *std::move(result);
    Check(result.status()).IgnoreError();
    return {};
  }

  // False for a missing key and for null.
  explicit operator bool() const;
  bool IsBool() const;
  bool IsText() const;
  bool IsList() const;
  bool IsObject() const;

  JsonField operator[](std::string_view key) const;
  std::vector<std::pair<std::string, JsonField>> Members() const;
  std::vector<JsonField> Items() const;
  // None for a missing list.
  std::vector<JsonField> ItemsIfAny() const;
  // As it is in the document, or null.
  const Json& value() const;
  // Fails on any other key, and suggests the nearest of these. `advice` takes
  // the place of their list in the error.
  void AllowOnly(const std::vector<std::string_view>& keys,
                 std::string_view advice = "") const;

  bool Bool() const;
  int64_t Integer() const;
  uint64_t Unsigned() const;
  double Number() const;
  std::string Text() const;
  DataType Type() const;
  // A list of whole numbers, or a text such as "2,3".
  Shape List() const;
  std::vector<int64_t> Integers() const;

  // Each sets `out` if the value is there.
  void Read(bool& out) const;
  void Read(int64_t& out) const;
  void Read(std::optional<int64_t>& out) const;
  void Read(std::string& out) const;
  void Read(std::vector<int64_t>& out) const;

 private:
  struct Document;
  JsonField(std::shared_ptr<Document> document, const Json* value,
            std::string place);
  bool Expect(bool holds, std::string_view what) const;

  std::shared_ptr<Document> document_;
  const Json* value_;
  std::string place_;
};

Json ToJson(const Shape& shape);

// Indented, with short lists on one line, and a final newline. Bytes that are
// not UTF-8 become U+FFFD.
std::string JsonText(const Json& json);
// The same without any white space.
std::string CompactJsonText(const Json& json);

// Empties a value without allocating. Its destructor does allocate, in
// proportion to its size, and so ends the process if memory has run out.
void Dismantle(Json& json);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_JSON_JSON_H_
