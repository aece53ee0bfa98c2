// Reads a .npr file in place, with no heap: a part of the embedded profile.
// docs/npr.md specifies the format.

#ifndef NPUREF_SERIALIZATION_NPR_READER_H_
#define NPUREF_SERIALIZATION_NPR_READER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"
#include "npuref/serialization/wire.h"

namespace npuref {

namespace npr {

inline constexpr std::string_view kMagic = "\x89NPR\r\n\x1A\n";
inline constexpr uint64_t kFormatVersion = 1;
inline constexpr int64_t kAlignment = 512;
// The magic and the version; the index's size, its checksum and the magic.
inline constexpr size_t kHeaderBytes = 16;
inline constexpr size_t kTrailerBytes = 24;

// The field numbers of each message.
enum IndexField : uint8_t {
  kTensors = 1,
  kPool,
  kMetadata,
  kRank,
  kRanks,
  kStage,
  kStrategy,
  kKeptHeader,
  kRun
};
enum TensorField : uint8_t {
  kName = 1,
  kType,
  kShape,
  kBlock,
  kChecksum,
  kOriginShape,
  kStorage,
  kLayout,
  kWholeShape,
  kInfo,
  kSourceType,
  kSourceShape,
  kOrder
};
// The numeric options follow, in the order of kNumericOptions.
enum StorageField : uint8_t {
  kFormat = 1,
  kOriginFormat,
  kReshapeType,
  kFirstOption
};

}  // namespace npr

// All of it points into the file.
struct NprTensor {
  // Whether the data still has its checksum. This reads all of it.
  bool Intact() const;

  std::string_view name;
  TensorView stored;
  uint64_t checksum;
  // "ND", and the stored shape, unless the file says otherwise.
  std::string_view format;
  Shape origin_shape;
  // Its whole record, for the other fields.
  Bytes record;
};

class NprReader {
 public:
  // Checks the framing and the index's checksum. If that fails, there are no
  // tensors.
  explicit NprReader(Bytes file);

  // Gives the tensors in the order of their data, and then false.
  bool Next(NprTensor& tensor);
  // Searches from the start.
  bool Find(std::string_view name, NprTensor& tensor);

  // Why the constructor or Next failed, or null.
  const char* error() const { return error_; }

  Bytes index() const { return index_; }
  // The message of the pool that a tensor's field refers to.
  WireMessage Pooled(const WireMessage& record, npr::TensorField field,
                     bool& damaged) const;

 private:
  bool Fail(const char* error);
  bool ReadRecord(Bytes record, NprTensor& tensor);

  // From the start of the file to the index.
  Bytes data_;
  Bytes index_;
  Bytes pool_;
  Bytes rest_;
  size_t data_end_ = npr::kHeaderBytes;
  const char* error_ = nullptr;
};

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_NPR_READER_H_
