#include "npuref/ops/reduction.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/cast.h"
#include "npuref/layout/views.h"

namespace npuref {
namespace {

using Op = Reduction::Op;
using Order = Reduction::Order;

constexpr std::string_view kOpNames[] = {"sum", "max", "min", "prod"};
constexpr std::string_view kOrderNames[] = {"rank", "ring", "halving-doubling"};

constexpr int64_t kChunk = 1024;

template <typename T>
T Larger(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(b) || (a == b && std::signbit(a))) return b;
  }
  return a < b ? b : a;
}

template <typename T>
T Smaller(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return -Larger(-a, -b);
  return std::min(a, b);
}

// Reduces up to kChunk elements in `T`, which holds the reduction's type
// exactly. For a narrower float it has over twice the bits, so rounding twice
// is harmless.
template <typename T, DataType kWork>
class ChunkReducer {
 public:
  ChunkReducer(std::span<const TensorRef> members, const Reduction& reduction,
               int64_t first, int64_t count)
      : members_(members),
        op_(reduction.op),
        type_(*reduction.type),
        first_(first),
        count_(count) {}

  void Run(Order order, int64_t start, std::byte* out) const {
    Values sum;
    if (order == Order::kHalvingDoubling) {
      Tree(0, 1, sum);
    } else {
      Load(start, sum);
      for (int64_t i = 1; i < std::ssize(members_); ++i) {
        Values next;
        Load((start + i) % std::ssize(members_), next);
        Combine(sum, next);
      }
    }
    if constexpr (std::is_floating_point_v<T>) {
      for (int64_t i = 0; i < count_; ++i)
        sum[i] = std::isnan(sum[i]) ? NAN : sum[i];
    }
    CastElements({kWork, type_}, Raw(sum), count_,
                 out + ByteSize(type_, first_));
  }

 private:
  using Values = std::array<T, kChunk>;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

  static std::byte* Raw(Values& values) {
    return reinterpret_cast<std::byte*>(values.data());
  }

  void Load(int64_t member, Values& values) const {
    CastElements({type_, kWork},
                 members_[member].bytes.data() + ByteSize(type_, first_),
                 count_, Raw(values));
  }

  // Combines the members whose number is `member` modulo `step`.
  void Tree(int64_t member, int64_t step, Values& sum) const {
    if (member + step >= std::ssize(members_)) return Load(member, sum);
    Values other;
    Tree(member, 2 * step, sum);
    Tree(member + step, 2 * step, other);
    Combine(sum, other);
  }

  void Combine(Values& sum, Values& next) const {
    const auto each = [&](const auto& f) {
      for (int64_t i = 0; i < count_; ++i)
        sum[i] = static_cast<T>(f(sum[i], next[i]));
    };
    if (op_ == Op::kSum) each([](Wrapping a, Wrapping b) { return a + b; });
    if (op_ == Op::kProd) each([](Wrapping a, Wrapping b) { return a * b; });
    if (op_ == Op::kMax) each(Larger<T>);
    if (op_ == Op::kMin) each(Smaller<T>);
    // An integer may as well wrap once, at the end.
    if (type_ == kWork || std::is_integral_v<T>) return;
    CastElements({kWork, type_}, Raw(sum), count_, Raw(next));
    CastElements({type_, kWork}, Raw(next), count_, Raw(sum));
  }

  const std::span<const TensorRef> members_;
  const Op op_;
  const DataType type_;
  const int64_t first_;
  const int64_t count_;
};

void ReduceChunk(std::span<const TensorRef> members, const Reduction& reduction,
                 int64_t first, int64_t count, int64_t start, std::byte* out) {
  const auto run = [&]<typename T, DataType kWork>() {
    ChunkReducer<T, kWork>(members, reduction, first, count)
        .Run(reduction.order, start, out);
  };
  if (reduction.type == DataType::kFloat64)
    return run.operator()<double, DataType::kFloat64>();
  if (IsFloat(*reduction.type))
    return run.operator()<float, DataType::kFloat32>();
  if (reduction.type == DataType::kUint64)
    return run.operator()<uint64_t, DataType::kUint64>();
  run.operator()<int64_t, DataType::kInt64>();
}

}  // namespace

absl::StatusOr<Op> Reduction::ParseOp(std::string_view text) {
  return ParseChoice<Op>("reduction", text, kOpNames);
}

absl::StatusOr<Order> Reduction::ParseOrder(std::string_view text) {
  return ParseChoice<Order>("reduction order", text, kOrderNames);
}

std::string_view Name(Op op) { return kOpNames[static_cast<int>(op)]; }
std::string_view Name(Order order) {
  return kOrderNames[static_cast<int>(order)];
}

absl::StatusOr<Tensor> Reduce(std::span<const TensorRef> members,
                              const Reduction& reduction, ThreadPool* pool) {
  if (members.empty()) return Invalid("a reduction needs at least one member");
  const Layout& first = members[0].layout;
  Reduction stated = reduction;
  const DataType type =
      stated.type.emplace(reduction.type.value_or(first.type()));
  if (Bits(type) < 8 || type == DataType::kFloat8E8M0 ||
      !(IsFloat(type) || IsInteger(type))) {
    return Invalid("cannot reduce in ", Name(type));
  }
  std::vector<Tensor> copies;
  std::vector<TensorRef> plain(members.begin(), members.end());
  for (TensorRef& member : plain) {
    NPUREF_RETURN_IF_ERROR(member.Check());
    if (member.layout.shape() != first.shape() ||
        member.layout.type() != first.type()) {
      return Invalid("cannot reduce ", first.ToString(), " with ",
                     member.layout.ToString());
    }
    if (member.layout.type() == type && IsRowMajor(member.layout)) continue;
    NPUREF_ASSIGN_OR_RETURN(Tensor copy, ToPlain(member, type, pool));
    member = copies.emplace_back(std::move(copy)).ref();
  }
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(type, first.shape()));
  NPUREF_ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(layout));
  const int64_t count = ElementCount(first.shape());
  const int64_t share = reduction.order == Order::kRing
                            ? CeilDiv(count, std::ssize(members))
                            : count;
  constexpr int64_t kTask = 64 * kChunk;
  ParallelFor(pool, CeilDiv(count, kTask), [&](int64_t task, int /*worker*/) {
    const DefaultFloatMode float_mode;
    const int64_t end = std::min(count, (task + 1) * kTask);
    for (int64_t at = task * kTask; at < end;) {
      const int64_t size = std::min({kChunk, end - at, share - at % share});
      const int64_t start = reduction.order == Order::kRing
                                ? (at / share + 1) % std::ssize(members)
                                : 0;
      ReduceChunk(plain, stated, at, size, start, out.bytes().data());
      at += size;
    }
  });
  return out;
}

}  // namespace npuref
