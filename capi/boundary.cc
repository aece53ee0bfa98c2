#include "npuref/capi/boundary.h"

#include <exception>
#include <new>

#include "nlohmann/json.hpp"
#include "npuref/base/job.h"
#include "npuref/base/out_of_memory.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/base/version.h"

namespace npuref::capi {
namespace {

// Not a string, so that reporting a lack of memory needs none.
thread_local char last_error[2048];

thread_local bool last_error_is_memory = false;

npuref_status Fail(npuref_status status, std::string_view message,
                   bool is_memory = false) {
  last_error_is_memory = is_memory;
  last_error[message.copy(last_error, sizeof(last_error) - 1)] = '\0';
  return status;
}

npuref_status CodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kUnimplemented:
      return NPUREF_INVALID_ARGUMENT;
    case absl::StatusCode::kNotFound:
      return NPUREF_NOT_FOUND;
    case absl::StatusCode::kDataLoss:
      return NPUREF_DAMAGED_FILE;
    case absl::StatusCode::kResourceExhausted:
      return NPUREF_EXHAUSTED;
    case absl::StatusCode::kCancelled:
      return NPUREF_STOPPED;
    case absl::StatusCode::kInternal:
      return NPUREF_INTERNAL_ERROR;
    default:
      return NPUREF_SYSTEM_ERROR;
  }
}

}  // namespace

npuref_status Guarded(
    std::initializer_list<std::pair<const char*, const void*>> needed,
    absl::FunctionRef<absl::Status()> body) {
  try {
    for (const auto& [name, pointer] : needed) {
      if (pointer == nullptr)
        return Fail(NPUREF_INVALID_ARGUMENT, absl::StrCat(name, " is null"));
    }
    const absl::Status status = Job::Run(body);
    if (status.ok()) return NPUREF_OK;
    return Fail(CodeOf(status), status.message(), IsOutOfMemory(status));
  } catch (const std::bad_alloc&) {
    return Fail(NPUREF_EXHAUSTED, "out of memory", /*is_memory=*/true);
  } catch (const std::exception& error) {
    return Fail(NPUREF_INTERNAL_ERROR, error.what());
  }
}

absl::StatusOr<Shape> ShapeOf(const int64_t* shape, size_t rank) {
  if (rank > kMaxRank)
    return Invalid("the shape has ", rank, " axes; the limit is ", kMaxRank);
  if (rank > 0 && shape == nullptr) return Invalid("shape is null");
  Shape result;
  for (size_t axis = 0; axis < rank; ++axis) result.push_back(shape[axis]);
  return result;
}

absl::StatusOr<Bytes> BytesAt(const void* data, size_t size) {
  if (data == nullptr && size > 0)
    return Invalid("a buffer of ", size, " bytes is null");
  return Bytes(static_cast<const std::byte*>(data), size);
}

absl::Status CheckThreads(int threads) {
  if (threads >= 0) return absl::OkStatus();
  return Invalid("threads is ", threads, "; it must not be negative");
}

absl::StatusOr<JsonField> ParseOptions(
    const char* text, const std::vector<std::string_view>& keys) {
  NPUREF_ASSIGN_OR_RETURN(
      JsonField options,
      Within("options", JsonField::Parse(text == nullptr ? "{}" : text)));
  options.AllowOnly(keys);
  NPUREF_RETURN_IF_ERROR(options.status());
  return options;
}

std::vector<std::string_view> FormatOptionKeys(
    std::vector<std::string_view> more) {
  for (const std::string_view key : StorageKeys()) {
    if (key != "format") more.push_back(key);
  }
  return more;
}

absl::StatusOr<std::map<std::string, TensorRef>> ByName(
    const npuref_named_tensor* tensors, size_t count) {
  std::map<std::string, TensorRef> named;
  for (const auto& [name, tensor] : std::span(tensors, count)) {
    if (name == nullptr || tensor == nullptr)
      return Invalid("tensor ", named.size(), " or its name is null");
    if (!named.emplace(name, tensor->shared.ref).second)
      return Invalid("two tensors are named ", Quoted(name));
  }
  return named;
}

npuref_tensor* NewTensor(SharedTensor shared) {
  LeaveIfStopped();
  return new npuref_tensor{.shared = std::move(shared)};
}

}  // namespace npuref::capi

int npuref_abi_version() { return NPUREF_ABI_VERSION; }

const char* npuref_version() { return npuref::kVersion.data(); }

const char* npuref_last_error() { return npuref::capi::last_error; }

void npuref_set_stop_check(int (*check)(void)) { npuref::SetStopCheck(check); }

int npuref_last_error_is_memory(void) {
  return npuref::capi::last_error_is_memory ? 1 : 0;
}
