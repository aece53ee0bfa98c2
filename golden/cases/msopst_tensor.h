// One tensor of an msopst case, with its lists of formats, shapes and types.

#ifndef NPUREF_GOLDEN_CASES_MSOPST_TENSOR_H_
#define NPUREF_GOLDEN_CASES_MSOPST_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// One tensor of an msopst case, with the lists that it sweeps over.
class MsopstTensor {
 public:
  // A choice from each list.
  struct Position {
    size_t format = 0;
    size_t shape = 0;
    size_t type = 0;
    size_t distribution = 0;
    size_t range = 0;
  };

  // Here and below, errors go to the field's document.
  // Cases that run through MindSpore have no formats, and sweep the types
  // first.
  MsopstTensor(const JsonField& field, bool is_input, bool for_mindspore);

  // The combinations, of which the last list varies fastest.
  int64_t count() const;
  Position At(int64_t index) const;
  bool HasListsOf(const MsopstTensor& other) const;

  // As the file spells them.
  std::string FormatName(const Position& at) const {
    return for_mindspore_ ? "ND" : formats_[at.format].Text();
  }
  std::string Type(const Position& at) const { return types_[at.type].Text(); }
  bool IsOmitted(const Position& at) const;

  // As a tensor of our own cases, without its name. `groups` is the operator's.
  Json Translate(const Position& at, int64_t groups) const;

  const JsonField& field() const { return field_; }

 private:
  Shape StoredShape(const Position& at) const;
  void AddValues(const Position& at, DataType type, Json& json) const;

  JsonField field_;
  bool is_input_;
  bool for_mindspore_;
  std::vector<JsonField> formats_;
  std::vector<JsonField> shapes_;
  std::vector<JsonField> types_;
  std::vector<JsonField> distributions_;
  std::vector<JsonField> ranges_;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_MSOPST_TENSOR_H_
