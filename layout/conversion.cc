#include "npuref/layout/conversion.h"

#include <utility>

#include "npuref/base/status.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout_internals.h"

namespace npuref {
namespace {

absl::StatusOr<Format> Origin(const Format& from, const Format& to,
                              std::string_view stated) {
  const Format* plain = from.plain() ? &from : to.plain() ? &to : nullptr;
  if (stated.empty()) {
    if (plain != nullptr) return *plain;
    if (from.formula().matrix && to.formula().matrix)
      return Format::Parse("ND");
    return Invalid(
        "neither ", from.name(), " nor ", to.name(),
        " is plain, so an origin format must give the order of the shape");
  }
  NPUREF_ASSIGN_OR_RETURN(Format origin, Format::Parse(stated));
  if (plain != nullptr && plain->name() != origin.name()) {
    return Invalid("origin ", origin.name(), " conflicts with ", plain->name(),
                   ", which already gives the order of the shape");
  }
  return origin;
}

}  // namespace

absl::StatusOr<Conversion::Layouts> Conversion::Resolve(
    DataType type, const Shape& shape) const {
  Format formats[2];
  NPUREF_ASSIGN_OR_RETURN(formats[0], Format::Parse(from));
  NPUREF_ASSIGN_OR_RETURN(formats[1], Format::Parse(to));
  NPUREF_RETURN_IF_ERROR(Format::Apply(options, formats));
  NPUREF_ASSIGN_OR_RETURN(const Format order,
                          Origin(formats[0], formats[1], origin));
  NPUREF_ASSIGN_OR_RETURN(
      Layout src, LayoutInternals::Make(type, shape, formats[0], order));
  NPUREF_ASSIGN_OR_RETURN(
      Layout dst,
      LayoutInternals::Make(cast.value_or(type), shape, formats[1], order));
  return Layouts{std::move(src), std::move(dst)};
}

}  // namespace npuref
