#include "npuref/layout/address_map.h"

#include <algorithm>
#include <array>
#include <string>

#include "npuref/base/status.h"

namespace npuref {
namespace {

using Op = Formula::Op;
using Node = AddressMap::Node;
using Values = std::array<int64_t, AddressMap::kMaxNodes>;

constexpr int64_t kUnknown = -1;

int64_t ExtentOf(const AddressMap& map, const Node& node) {
  if (node.op == Op::kAxis) return node.a < 0 ? 1 : map.shape[node.a];
  const int64_t operand = map.nodes[node.a].extent;
  switch (node.op) {
    case Op::kDiv:
      return CeilDiv(operand, node.size);
    case Op::kMod:
      return node.size;
    case Op::kGap:
      return operand > node.size ? operand + GapWidth(node.size) : operand;
    default:
      return CappedProduct(operand, node.size);
  }
}

// Appends the digits of a node, without strides. Returns false if there is no
// room, which takes a formula that repeats itself many times.
bool AddDigits(AddressMap& map, int index) {
  const Node& node = map.nodes[index];
  if (node.op == Op::kMerge)
    return AddDigits(map, node.a) && AddDigits(map, node.b);
  if (!map.digits.empty() && node.op == Op::kMod &&
      map.digits.back().node == map.Sibling(index)) {
    // x/s next to x%s is x itself, padded.
    map.digits.back() = {node.a, map.digits.back().extent * node.size};
    return true;
  }
  if (map.digits.full()) return false;
  map.digits.push_back({index, node.extent});
  return true;
}

// Works back from the digits of `offset` to every node that they determine.
Values Solve(const AddressMap& map, int64_t offset) {
  Values values;
  for (int i = 0; i < map.nodes.size(); ++i) {
    values[i] = map.nodes[i].extent <= 1 ? 0 : kUnknown;
  }
  for (const AddressMap::Digit& digit : map.digits) {
    values[digit.node] = offset == 0 ? 0 : offset / digit.stride % digit.extent;
  }
  for (int i = map.nodes.size() - 1; i >= 0; --i) {
    const Node& node = map.nodes[i];
    const int64_t value = values[i];
    if (value == kUnknown || node.op == Op::kAxis) continue;
    if (node.op == Op::kMerge) {
      values[node.a] = value / node.size;
      values[node.b] = value % node.size;
    } else if (node.op == Op::kGap) {
      values[node.a] = value < node.size
                           ? value
                           : std::max<int64_t>(value - GapWidth(node.size), 0);
    } else if (const int other = map.Sibling(i);
               other >= 0 && values[other] != kUnknown) {
      values[node.a] = node.op == Op::kDiv ? value * node.size + values[other]
                                           : values[other] * node.size + value;
    } else if (node.op == Op::kDiv ? node.size == 1
                                   : map.nodes[node.a].extent <= node.size) {
      values[node.a] = value;
    }
  }
  return values;
}

absl::Status CheckOneToOne(const AddressMap& map, std::string_view letters) {
  if (ElementCount(map.shape) == 0) return absl::OkStatus();
  const Values values = Solve(map, 0);
  Shape held(map.shape.size(), 0);
  for (int i = 0; i < map.nodes.size(); ++i) {
    const Node& node = map.nodes[i];
    if (node.op == Op::kAxis && node.a >= 0)
      held[node.a] = values[i] != kUnknown;
  }
  for (int axis = 0; axis < map.shape.size(); ++axis) {
    if (held[axis] != 0 || map.shape[axis] == 1) continue;
    std::string limit;
    for (int i = 0; i < map.nodes.size(); ++i) {
      const Node& node = map.nodes[i];
      if (node.op == Op::kMod && map.nodes[node.a].op == Op::kAxis &&
          map.nodes[node.a].a == axis) {
        limit = absl::StrCat(" (it holds at most ", node.size, ")");
      }
    }
    return Invalid("it has no place for ", letters.substr(axis, 1), " = ",
                   map.shape[axis], limit);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AddressMap::Bind(const Formula& formula,
                              const Shape& logical_shape,
                              std::string_view letters, const Sizes& sizes) {
  shape = logical_shape;
  for (const Formula::Term& term : formula.terms) {
    Node node = {term.op, term.a, term.b,
                 term.size == Size::kNumber ? term.number : sizes[term.size]};
    if (term.op == Op::kAxis)
      node.a = static_cast<int>(letters.find(term.letter));
    if (term.op == Op::kMerge) node.size = nodes[term.b].extent;
    node.extent = ExtentOf(*this, node);
    nodes.push_back(node);
  }
  FixedVector<int, 2 * kMaxRank> axes;
  for (int axis = 0; axis < shape.size() && letters[axis] == '.'; ++axis) {
    axes.push_back(nodes.size());
    nodes.push_back({Op::kAxis, axis, 0, 0, shape[axis]});
  }
  for (const int axis : formula.axes) axes.push_back(axis);
  if (axes.size() > kMaxRank) {
    return Invalid("the storage would have more than ", kMaxRank, " axes");
  }
  int64_t count = 1;
  for (const int axis : axes) {
    storage_shape.push_back(nodes[axis].extent);
    count = CappedProduct(count, std::max<int64_t>(nodes[axis].extent, 1));
  }
  if (count > kMaxElements) {
    return Invalid("the storage would exceed the limit of 2^48 elements");
  }
  // A quotient or a remainder can be small when its operand is not.
  for (const Node& node : nodes) {
    if (node.extent > kMaxElements)
      return Invalid("a term would exceed the limit of 2^48 values");
  }
  if (ElementCount(storage_shape) == 0) return absl::OkStatus();
  for (const int axis : axes) {
    if (!AddDigits(*this, axis)) return Invalid("the formula is too long");
  }
  int64_t stride = 1;
  for (int i = digits.size() - 1; i >= 0; --i) {
    digits[i].stride = stride;
    stride *= digits[i].extent;
    if (digits[i].extent == 1) digits.erase(i);
  }
  for (const Digit& digit : digits) live |= uint64_t{1} << digit.node;
  for (int i = nodes.size() - 1; i >= 0; --i) {
    if ((live >> i & 1) == 0 || nodes[i].op == Op::kAxis) continue;
    live |= uint64_t{1} << nodes[i].a;
    if (nodes[i].op == Op::kMerge) live |= uint64_t{1} << nodes[i].b;
  }
  return CheckOneToOne(*this, letters);
}

int AddressMap::Sibling(int node) const {
  const Node& own = nodes[node];
  if (own.op != Op::kDiv && own.op != Op::kMod) return -1;
  const Op other = own.op == Op::kDiv ? Op::kMod : Op::kDiv;
  for (int i = own.a + 1; i < nodes.size(); ++i) {
    if (nodes[i].op == other && nodes[i].a == own.a &&
        nodes[i].size == own.size)
      return i;
  }
  return -1;
}

int64_t AddressMap::Offset(const Shape& coordinate) const {
  Values values;
  for (int i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    if (node.op == Op::kAxis) {
      values[i] = node.a < 0 ? 0 : coordinate[node.a];
      continue;
    }
    const int64_t x = values[node.a];
    switch (node.op) {
      case Op::kDiv:
        values[i] = x / node.size;
        break;
      case Op::kMod:
        values[i] = x % node.size;
        break;
      case Op::kGap:
        values[i] = x < node.size ? x : x + GapWidth(node.size);
        break;
      default:
        values[i] = x * node.size + values[node.b];
    }
  }
  int64_t offset = 0;
  for (const Digit& digit : digits) offset += values[digit.node] * digit.stride;
  return offset;
}

std::optional<Shape> AddressMap::Coordinate(int64_t offset) const {
  if (ElementCount(shape) == 0) return std::nullopt;
  const Values values = Solve(*this, offset);
  Shape coordinate(shape.size(), 0);
  for (int i = 0; i < nodes.size(); ++i) {
    if (nodes[i].op != Op::kAxis || nodes[i].a < 0) continue;
    if (values[i] >= nodes[i].extent) return std::nullopt;
    coordinate[nodes[i].a] = values[i];
  }
  // Padding can solve to a real element, whose own offset is then elsewhere.
  if (Offset(coordinate) != offset) return std::nullopt;
  return coordinate;
}

}  // namespace npuref
