// Groups of flags that several commands take, each with its reader.

#ifndef NPUREF_CLI_COMMON_FLAGS_H_
#define NPUREF_CLI_COMMON_FLAGS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/share.h"
#include "npuref/cli/command.h"
#include "npuref/layout/conversion.h"
#include "npuref/layout/storage.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// "--token-scale" for "token_scale".
std::string FlagOf(std::string_view key);

// --dtype and --shape.
Flags HintFlags(Flag::Need need = Flag::kOptional);
ArrayHints ReadHints(Arguments& arguments);

// --format, --origin and the format options.
Flags StorageFlags();
Storage ReadStorage(Arguments& arguments);

// --from, --to, --origin, the format options and --cast.
Flags ConversionFlags();
Conversion ReadConversion(Arguments& arguments);
// With a required --dtype and --shape. Fails also for any flag read before it.
absl::StatusOr<Conversion::Layouts> ReadLayouts(Arguments& arguments);

// The value of --rank: a number, or "auto".
absl::StatusOr<std::optional<Share>> ReadShare(const Arguments& arguments);

// --round and --saturate.
Flags CastFlags();
// The type that is cast to decides the default rounding.
CastOptions ReadCastOptions(Arguments& arguments,
                            std::optional<DataType> to = std::nullopt);

// --transpose-a, --transpose-b, --strategy, --devices and --reduce-scatter.
Flags StrategyFlags();
std::optional<Distribution> ReadDistribution(Arguments& arguments);

}  // namespace npuref

#endif  // NPUREF_CLI_COMMON_FLAGS_H_
