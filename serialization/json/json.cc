#include "npuref/serialization/json/json.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json_parser.h"

namespace npuref {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t changed =
          diagonal + (absl::ascii_tolower(letter) == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({changed, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

bool HoldsNoObject(const Json& json) {
  return json.is_array() ? std::ranges::all_of(json, HoldsNoObject)
                         : !json.is_object();
}

void Print(const Json& json, const std::string& indent, std::string& out) {
  if (!json.is_structured() || json.empty()) {
    out += CompactJsonText(json);
    return;
  }
  const bool one_line = HoldsNoObject(json);
  const std::string inner = indent + "  ";
  out += json.is_object() ? "{" : "[";
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (item != json.begin()) out += one_line ? ", " : ",";
    if (!one_line) absl::StrAppend(&out, "\n", inner);
    if (json.is_object())
      absl::StrAppend(&out, CompactJsonText(item.key()), ": ");
    Print(*item, inner, out);
  }
  if (!one_line) absl::StrAppend(&out, "\n", indent);
  out += json.is_object() ? "}" : "]";
}

}  // namespace

void Dismantle(Json& json) {
  if (!json.is_structured()) return;
  for (Json& item : json) Dismantle(item);
  json.clear();
}

struct JsonField::Document {
  ~Document() { Dismantle(root); }

  Json root;
  std::string path;
  absl::Status status;
};

JsonField::JsonField(std::shared_ptr<Document> document, const Json* value,
                     std::string place)
    : document_(std::move(document)), value_(value), place_(std::move(place)) {}

absl::StatusOr<JsonField> JsonField::Parse(std::string_view text) {
  const auto document = std::make_shared<Document>();
  NPUREF_RETURN_IF_ERROR(ParseJson(text, document->root));
  return JsonField(document, &document->root, "");
}

absl::StatusOr<JsonField> JsonField::Load(const std::string& path) {
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(path));
  NPUREF_ASSIGN_OR_RETURN(JsonField root,
                          Within(path, Parse(AsText(file.bytes))));
  root.document_->path = path;
  return root;
}

JsonField JsonField::Of(Json root, std::string label) {
  const auto document = std::make_shared<Document>();
  document->root = std::move(root);
  document->path = std::move(label);
  return {document, &document->root, ""};
}

absl::Status JsonField::status() const {
  return document_->path.empty() ? document_->status
                                 : Within(document_->path, document_->status);
}

void JsonField::Fail(std::string_view message) const {
  document_->status.Update(
      Invalid(place_, place_.empty() ? "" : ": ", message));
}

absl::Status JsonField::Check(const absl::Status& result) const {
  document_->status.Update(place_.empty() ? result : Within(place_, result));
  return status();
}

bool JsonField::Expect(bool holds, std::string_view what) const {
  if (holds) return true;
  constexpr size_t kShown = 60;
  Fail(value_ == nullptr
           ? absl::StrCat("missing; expected ", what)
           : absl::StrCat("expected ", what, ", not ",
                          CompactJsonText(*value_).substr(0, kShown)));
  return false;
}

JsonField::operator bool() const {
  return value_ != nullptr && !value_->is_null();
}
bool JsonField::IsBool() const { return *this && value_->is_boolean(); }
bool JsonField::IsText() const { return *this && value_->is_string(); }
bool JsonField::IsList() const { return *this && value_->is_array(); }

bool JsonField::IsObject() const { return *this && value_->is_object(); }

JsonField JsonField::operator[](std::string_view key) const {
  const Json* member = nullptr;
  if (*this && Expect(value_->is_object(), "an object")) {
    if (const auto found = value_->find(key); found != value_->end())
      member = &*found;
  }
  return {document_, member,
          absl::StrCat(place_, place_.empty() ? "" : ".", key)};
}

std::vector<std::pair<std::string, JsonField>> JsonField::Members() const {
  std::vector<std::pair<std::string, JsonField>> members;
  if (!Expect(*this && value_->is_object(), "an object")) return members;
  for (auto member = value_->begin(); member != value_->end(); ++member) {
    members.emplace_back(
        member.key(), JsonField(document_, &*member,
                                absl::StrCat(place_, place_.empty() ? "" : ".",
                                             member.key())));
  }
  return members;
}

std::vector<JsonField> JsonField::Items() const {
  LeaveIfStopped();
  std::vector<JsonField> items;
  if (!Expect(IsList(), "a list")) return items;
  for (const Json& item : *value_) {
    items.push_back(
        {document_, &item, absl::StrCat(place_, "[", items.size(), "]")});
  }
  return items;
}

std::vector<JsonField> JsonField::ItemsIfAny() const {
  return *this ? Items() : std::vector<JsonField>();
}

const Json& JsonField::value() const {
  static const auto* const kNull = new Json();
  return value_ == nullptr ? *kNull : *value_;
}

void JsonField::AllowOnly(const std::vector<std::string_view>& keys,
                          std::string_view advice) const {
  for (const auto& [key, member] : Members()) {
    if (std::ranges::find(keys, key) != keys.end()) continue;
    const auto distance = [&](std::string_view known) {
      return EditDistance(key.substr(0, 100), known);
    };
    const std::string_view nearest =
        keys.empty() ? "" : std::ranges::min(keys, {}, distance);
    const bool is_near = !keys.empty() && distance(nearest) <= 2;
    std::string message = "unknown key " + Quoted(key);
    if (!advice.empty()) {
      absl::StrAppend(&message, "; ", advice);
    } else if (!is_near) {
      absl::StrAppend(&message, "; the keys are ", absl::StrJoin(keys, ", "));
    }
    if (is_near)
      absl::StrAppend(&message, "; did you mean ", Quoted(nearest), "?");
    return Fail(message);
  }
}

bool JsonField::Bool() const {
  return Expect(*this && value_->is_boolean(), "true or false") &&
         value_->get<bool>();
}

int64_t JsonField::Integer() const {
  // Tools that have only one kind of number write 128 as 128.0.
  if (*this && value_->is_number_float()) {
    const double number = value_->get<double>();
    if (number == std::trunc(number) && std::fabs(number) < 0x1p53)
      return static_cast<int64_t>(number);
  }
  const bool fits =
      *this && value_->is_number_integer() &&
      (!value_->is_number_unsigned() || value_->get<int64_t>() >= 0);
  return Expect(fits, "a whole number") ? value_->get<int64_t>() : 0;
}

uint64_t JsonField::Unsigned() const {
  if (*this && value_->is_number_unsigned()) return value_->get<uint64_t>();
  const int64_t number = Integer();
  return Expect(number >= 0, "a whole number from 0") ? number : 0;
}

double JsonField::Number() const {
  return Expect(*this && value_->is_number(), "a number")
             ? value_->get<double>()
             : 0;
}

std::string JsonField::Text() const {
  return Expect(IsText(), "a text") ? value_->get<std::string>() : "";
}

DataType JsonField::Type() const { return Take(ParseDataType(Text())); }

Shape JsonField::List() const {
  if (IsText()) return Take(ParseList(Text()));
  Shape list;
  for (const JsonField& item : Items()) {
    if (!Expect(!list.full(), absl::StrCat("at most ", kMaxRank, " entries")))
      break;
    list.push_back(item.Integer());
  }
  return list;
}

std::vector<int64_t> JsonField::Integers() const {
  std::vector<int64_t> numbers;
  for (const JsonField& item : Items()) numbers.push_back(item.Integer());
  return numbers;
}

void JsonField::Read(std::vector<int64_t>& out) const {
  if (*this) out = Integers();
}

void JsonField::Read(bool& out) const {
  if (*this) out = Bool();
}
void JsonField::Read(int64_t& out) const {
  if (*this) out = Integer();
}
void JsonField::Read(std::optional<int64_t>& out) const {
  if (*this) out = Integer();
}
void JsonField::Read(std::string& out) const {
  if (*this) out = Text();
}

Json ToJson(const Shape& shape) {
  return Json::array_t(shape.begin(), shape.end());
}

std::string CompactJsonText(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string JsonText(const Json& json) {
  std::string text;
  Print(json, "", text);
  return text + "\n";
}

}  // namespace npuref
