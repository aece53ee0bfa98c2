#include "npuref/catalog/operator.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

template <typename Named>
std::vector<std::string_view> NamesOf(std::span<const Named> entries) {
  std::vector<std::string_view> names;
  for (const Named& entry : entries) names.push_back(entry.name);
  return names;
}

absl::StatusOr<Layout> WishedLayout(const OutputWish& wish,
                                    DataType default_type, const Shape& shape,
                                    const Storage& storage) {
  if (wish.shape && wish.shape != shape) {
    return Invalid("its shape is stated as ", ToString(*wish.shape),
                   ", but the result has ", ToString(shape));
  }
  return Layout::Make(wish.type.value_or(default_type), shape, storage);
}

absl::StatusOr<Layout> AtItsPlace(const OutputWish& wish,
                                  absl::StatusOr<Layout> layout) {
  if (layout.ok() || !wish.place) return layout;
  return wish.place->Check(layout.status());
}

}  // namespace

absl::StatusOr<Layout> Call::PlainOutput(size_t port, DataType default_type,
                                         const Shape& shape) const {
  if (inherits_format) return OutputLikeInput(port, default_type, shape);
  const OutputWish& wish = outputs[port];
  return AtItsPlace(wish, WishedLayout(wish, default_type, shape,
                                       wish.storage.value_or(Storage())));
}

absl::StatusOr<Layout> Call::OutputLikeInput(size_t port, DataType default_type,
                                             const Shape& shape) const {
  const OutputWish& wish = outputs[port];
  const auto has_its_rank = [&](const std::optional<Layout>& input) {
    return input && input->shape().size() == shape.size();
  };
  // A further output, such as a scale, is no image of the input.
  const auto model =
      port == 0 ? std::ranges::find_if(inputs, has_its_rank) : inputs.end();
  Storage storage = wish.storage.value_or(Storage());
  if (model != inputs.end()) {
    const Storage inherited = (*model)->storage();
    storage = wish.storage.value_or(inherited);
    if (!storage.origin.empty() && !IsOneOf(storage.origin, inherited.origin)) {
      return AtItsPlace(wish, Invalid("its origin_format must be its input's, ",
                                      inherited.origin));
    }
    storage.origin = inherited.origin;
  }
  return AtItsPlace(wish, WishedLayout(wish, default_type, shape, storage));
}

absl::StatusOr<std::unique_ptr<Problem>> Operator::Bind(Call call) const {
  if (call.inputs.size() > inputs.size()) {
    return Invalid(name, " takes at most ", inputs.size(), " inputs, not ",
                   call.inputs.size());
  }
  if (call.outputs.size() > outputs.size()) {
    return Invalid(name, " gives at most ", outputs.size(), " outputs, not ",
                   call.outputs.size());
  }
  call.op = this;
  call.inputs.resize(inputs.size());
  call.outputs.resize(outputs.size());
  for (size_t port = 0; port < inputs.size(); ++port) {
    if (!inputs[port].optional && !call.inputs[port])
      return Invalid("input ", Quoted(inputs[port].name), " is missing");
  }
  absl::StatusOr<std::unique_ptr<Problem>> problem = bind(call);
  // An option that did not read is the cause of whatever followed from its
  // default.
  NPUREF_RETURN_IF_ERROR(call.options.status());
  return problem;
}

absl::Status Operator::CheckOptions(
    const JsonField& field,
    std::span<const std::string_view> other_keys) const {
  std::vector<std::string_view> keys = NamesOf(options);
  keys.insert(keys.end(), other_keys.begin(), other_keys.end());
  field.AllowOnly(keys,
                  options.empty()
                      ? absl::StrCat(name, " has no options")
                      : absl::StrCat("the options of ", name, " are ",
                                     absl::StrJoin(NamesOf(options), ", ")));
  return field.status();
}

bool Operator::HasOption(std::string_view key) const {
  return std::ranges::find(options, key, &Option::name) != options.end();
}

absl::StatusOr<size_t> Operator::FindInput(std::string_view port_name) const {
  const auto port = std::ranges::find(inputs, port_name, &Port::name);
  if (port != inputs.end()) return port - inputs.begin();
  return Invalid("unknown input ", Quoted(port_name), "; those of ", name,
                 " are ", absl::StrJoin(NamesOf(inputs), ", "));
}

size_t Operator::RequiredInputs() const {
  return std::ranges::count(inputs, false, &Port::optional);
}

size_t Operator::PositionalInputs() const {
  return std::ranges::count(inputs, false, &Port::needs_role);
}

}  // namespace npuref
