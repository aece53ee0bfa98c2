// The catalog in words: for `npuref ops`, and for the manual's reference.

#ifndef NPUREF_CATALOG_REFERENCE_H_
#define NPUREF_CATALOG_REFERENCE_H_

#include <string>

#include "npuref/catalog/operator.h"

namespace npuref {

// A line for each operator.
std::string OperatorListText();

// Its formula, ports, options and example.
std::string OperatorText(const Operator& op);

// A section for each operator.
std::string OperatorsMarkdown();

}  // namespace npuref

#endif  // NPUREF_CATALOG_REFERENCE_H_
