// Every operator that npuref computes.

#ifndef NPUREF_CATALOG_CATALOG_H_
#define NPUREF_CATALOG_CATALOG_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "npuref/catalog/operator.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

std::span<const Operator* const> Catalog();

// By its name or an alias, in any case. Null if there is none.
const Operator* FindOperator(std::string_view name);

// The same among the operators that `is_fit` accepts. Fails with their names.
absl::StatusOr<const Operator*> FindOperator(
    std::string_view name, absl::FunctionRef<bool(const Operator&)> is_fit);

// That name or alias, spelt as the catalog has it.
std::string_view SpellingOf(const Operator& op, std::string_view name);

// An option's help, with its default.
std::string HelpOf(const Option& option);

// An entry, and a list of all, for callers in other languages.
Json ToJson(const Operator& op);
Json CatalogJson();

}  // namespace npuref

#endif  // NPUREF_CATALOG_CATALOG_H_
