// The kernels that move data.

#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/kernels/tile.h"
#include "npuref/layout/plan.h"
#include "npuref/selftest/oracle/formats.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/selftest/trial.h"

namespace npuref {
namespace {

using enum DataType;

struct Side {
  DataType type;
  Storage storage;
};

absl::Status CheckMove(Trial& trial, const Shape& shape, const Side& src,
                       const Side& dst) {
  NPUREF_ASSIGN_OR_RETURN(const Layout from,
                          Layout::Make(src.type, shape, src.storage));
  NPUREF_ASSIGN_OR_RETURN(const Layout to,
                          Layout::Make(dst.type, shape, dst.storage));
  NPUREF_ASSIGN_OR_RETURN(const Plan plan, Plan::Make(from, to));
  const std::vector<std::byte> in = trial.Noise(from.byte_size());
  std::vector<std::byte> got(to.byte_size() + kMargin, std::byte{0xA5});
  NPUREF_RETURN_IF_ERROR(plan.Run(in, std::span(got).first(to.byte_size())));
  const oracle::Placement read = oracle::Place(src.type, shape, src.storage);
  const oracle::Placement written = oracle::Place(dst.type, shape, dst.storage);
  std::vector<std::byte> want(to.byte_size());
  want.resize(got.size(), std::byte{0xA5});
  for (size_t i = 0; i < read.offsets.size(); ++i) {
    const uint64_t bits = oracle::Get(src.type, in, read.offsets[i]);
    oracle::Put(dst.type, want, written.offsets[i],
                oracle::Cast(src.type, dst.type, bits));
  }
  return trial.Expect(absl::StrCat(from.ToString(), " to ", to.ToString()), got,
                      want);
}

// Each format both ways. The shapes give whole, ragged, narrow and padded
// tiles, and runs of 3 and 9 channels.
absl::Status CheckFormats(Trial& trial, DataType plain, DataType stored) {
  const auto both_ways = [&](const Shape& shape, const char* origin,
                             const char* format) {
    const Side a = {plain, {origin, origin}};
    const Side b = {stored, {format, origin}};
    NPUREF_RETURN_IF_ERROR(CheckMove(trial, shape, a, b));
    return CheckMove(trial, shape, b, a);
  };
  for (const char* format :
       {"NHWC", "HWCN", "NC1HWC0", "FRACTAL_Z", "C1HWNCoC0"}) {
    const int64_t n = std::string_view(format) == "C1HWNCoC0" ? 1 : 2;
    for (const Shape& shape : {Shape{n, 3, 7, 7}, Shape{n, 70, 3, 3},
                               Shape{n, 33, 5, 7}, Shape{n, 5, 2, 1}}) {
      NPUREF_RETURN_IF_ERROR(both_ways(shape, "NCHW", format));
    }
  }
  NPUREF_RETURN_IF_ERROR(both_ways({2, 3, 5, 70}, "NHWC", "NC1HWC0"));
  NPUREF_RETURN_IF_ERROR(both_ways({2, 19, 131}, "ND", "FRACTAL_NZ"));
  return both_ways({32, 128}, "ND", "FRACTAL_NZ");
}

absl::Status CheckStreamedTile(Trial& trial, const Tile& tile) {
  const Loop& run = tile.loops[0];
  const Loop& runs = tile.loops[1];
  const std::vector<std::byte> in =
      trial.Noise(run.extent * run.src + runs.extent * runs.src);
  NPUREF_ASSIGN_OR_RETURN(Buffer got, Buffer::Allocate(runs.extent * runs.dst));
  if (run.src == tile.width) {
    CopyRuns(tile, in.data(), got.data(), true);
  } else {
    Transpose(tile, in.data(), in.data() + in.size(), got.data(), true);
  }
  FinishStreaming();
  std::vector<std::byte> want(runs.extent * runs.dst);
  for (int64_t j = 0; j < runs.extent; ++j) {
    for (int64_t i = 0; i < run.extent; ++i) {
      std::copy_n(&in[j * runs.src + i * run.src], tile.width,
                  &want[j * runs.dst + i * run.dst]);
    }
  }
  return trial.Expect(absl::StrCat("streaming runs of ", runs.dst, " bytes"),
                      got.bytes(), want);
}

}  // namespace

absl::Status CheckMoves(Trial& trial) {
  for (const DataType type : {kInt8, kFloat16, kFloat32, kInt64})
    NPUREF_RETURN_IF_ERROR(CheckFormats(trial, type, type));
  return CheckFormats(trial, kInt32, kInt16);
}

absl::Status CheckNibbles(Trial& trial) {
  NPUREF_RETURN_IF_ERROR(CheckFormats(trial, kInt4, kInt4));
  return CheckFormats(trial, kInt8, kInt4);
}

// A plan streams only outputs that are too large for the oracle to be quick.
absl::Status CheckStreaming(Trial& trial) {
  constexpr int64_t kRuns = 21;
  for (const int width : {1, 2, 4}) {
    for (const int64_t size : {32, 64, 300}) {
      for (const int64_t kept : {size / width, int64_t{3}}) {
        const int64_t pad = size / width - kept;
        const Loop unit = {1, 0, 0};
        NPUREF_RETURN_IF_ERROR(CheckStreamedTile(
            trial, {{{kept, width, width}, {kRuns, size + 5, size}, unit, unit},
                    pad,
                    width}));
        NPUREF_RETURN_IF_ERROR(CheckStreamedTile(
            trial,
            {{{kept, kRuns * width, width}, {kRuns, width, size}, unit, unit},
             pad,
             width}));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace npuref
