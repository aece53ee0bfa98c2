#include "npuref/selftest/oracle/formats.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string>
#include <utility>

namespace npuref::oracle {
namespace {

// A stored coordinate, as (index, extent) for each axis.
using Position = std::vector<std::pair<int64_t, int64_t>>;

int64_t Up(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Axis {
  int64_t i = 0;
  int64_t size = 1;
};

Position Zn(Axis r, Axis c, int64_t c0) {
  return {{r.i / c0, Up(r.size, c0)},
          {c.i / 16, Up(c.size, 16)},
          {c.i % 16, 16},
          {r.i % c0, c0}};
}

Axis PadGates(Axis x, int64_t hidden, int64_t to) {
  const int64_t padded = Up(hidden, to) * to;
  return {x.i / hidden * padded + x.i % hidden, x.size / hidden * padded};
}

Axis PadParts(Axis x, int64_t input, int64_t hidden) {
  if (x.size != input + hidden) return x;
  const int64_t second = Up(input, 16) * 16;
  return {x.i < input ? x.i : second + x.i - input, second + hidden};
}

Position Matrix(const Storage& storage, Axis r, Axis c, int64_t c0) {
  const FormatOptions& options = storage.options;
  if (storage.format == "FRACTAL_ZN") return Zn(r, c, c0);
  if (storage.format == "FRACTAL_ZN_RNN") {
    return Zn(PadParts(r, *options.input_size, *options.hidden_size),
              PadGates(c, *options.hidden_size, 16), 16);
  }
  if (storage.format == "FRACTAL_ZZ") {
    const int64_t h0 = options.h0.value_or(c0);
    return {{r.i / h0, Up(r.size, h0)},
            {c.i / c0, Up(c.size, c0)},
            {r.i % h0, h0},
            {c.i % c0, c0}};
  }
  if (storage.format != "FRACTAL_NZ")
    c0 = std::stoi(storage.format.substr(strlen("FRACTAL_NZ_C0_")));
  return {{c.i / c0, Up(c.size, c0)},
          {r.i / 16, Up(r.size, 16)},
          {r.i % 16, 16},
          {c.i % c0, c0}};
}

Position Filter(Axis n, Axis c, Axis d, Axis h, Axis w, int64_t c0,
                int64_t groups) {
  const int64_t o = n.size / groups;
  const int64_t e = std::min(groups, std::lcm(std::lcm(c.size, c0) / c.size,
                                              std::lcm(o, int64_t{16}) / o));
  const int64_t g = n.i / o;
  const int64_t in = g % e * c.size + c.i;
  const int64_t out = g % e * o + n.i % o;
  const int64_t c1 = Up(e * c.size, c0);
  return {
      {(((g / e * d.size + d.i) * c1 + in / c0) * h.size + h.i) * w.size + w.i,
       Up(groups, e) * d.size * c1 * h.size * w.size},
      {out / 16, Up(e * o, 16)},
      {out % 16, 16},
      {in % c0, c0}};
}

Position Named(const Storage& storage, const std::vector<Axis>& axes,
               int64_t c0) {
  const auto axis = [&](char letter) {
    const size_t place = storage.origin.find(letter);
    return place == std::string::npos ? Axis() : axes[place];
  };
  const auto whole = [&](char letter) {
    return std::pair(axis(letter).i, axis(letter).size);
  };
  const std::string& format = storage.format;
  const Axis n = axis('N');
  const Axis c = axis('C');
  const Axis h = axis('H');
  const Axis w = axis('W');
  if (format == "NC1HWC0_C04") c0 = 4;
  const std::pair c1(c.i / c0, Up(c.size, c0));
  const std::pair inner(c.i % c0, c0);
  if (format.starts_with("NC1HWC0"))
    return {whole('N'), c1, whole('H'), whole('W'), inner};
  if (format == "NDC1HWC0")
    return {whole('N'), whole('D'), c1, whole('H'), whole('W'), inner};
  if (format == "C1HWNCoC0")
    return {c1, whole('H'), whole('W'), whole('N'), inner, inner};
  if (format == "FRACTAL_Z" || format == "FRACTAL_Z_3D") {
    return Filter(n, c, axis('D'), h, w, c0,
                  storage.options.groups.value_or(1));
  }
  if (format == "FRACTAL_Z_3D_TRANSPOSE")
    return Filter(axis('C'), axis('N'), axis('D'), h, w, c0, 1);
  if (format == "FRACTAL_Z_C04") {
    return Zn({(h.i * w.size + w.i) * 4 + c.i, 4 * h.size * w.size}, n, c0);
  }
  if (format == "FRACTAL_ZN_LSTM") {
    const int64_t hidden = n.size / 4;
    return Zn(PadParts(c, c.size - hidden, hidden), PadGates(n, hidden, 16),
              16);
  }
  Position plain;
  for (const char letter : format) plain.push_back(whole(letter));
  return plain;
}

Position Locate(const Storage& storage, std::vector<Axis> axes, int64_t c0) {
  const auto take_last = [&] {
    if (axes.empty()) return Axis();
    const Axis last = axes.back();
    axes.pop_back();
    return last;
  };
  const std::string& format = storage.format;
  Position tail;
  if (format == "ND_RNN_BIAS") {
    const Axis padded = PadGates(take_last(), *storage.options.hidden_size, c0);
    tail = {{padded.i, padded.size}};
  } else if (format.starts_with("FRACTAL_NZ") || format == "FRACTAL_ZZ" ||
             format == "FRACTAL_ZN" || format == "FRACTAL_ZN_RNN") {
    const Axis c = take_last();
    tail = Matrix(storage, take_last(), c, c0);
  } else if (format != "ND") {
    return Named(storage, axes, c0);
  }
  Position position;
  for (const Axis& axis : axes) position.emplace_back(axis.i, axis.size);
  position.insert(position.end(), tail.begin(), tail.end());
  return position;
}

}  // namespace

Placement Place(DataType type, const Shape& shape, const Storage& storage) {
  const int64_t c0 = storage.options.c0.value_or(Bits(type) == 4   ? 64
                                                 : Bits(type) == 8 ? 32
                                                                   : 16);
  std::vector<Axis> axes;
  for (const int64_t extent : shape) axes.push_back({0, extent});
  Placement placement;
  for (const auto& [index, extent] : Locate(storage, axes, c0))
    placement.storage_shape.push_back(extent);
  for (int64_t left = ElementCount(shape); left > 0; --left) {
    int64_t offset = 0;
    for (const auto& [index, extent] : Locate(storage, axes, c0))
      offset = offset * extent + index;
    placement.offsets.push_back(offset);
    for (size_t i = axes.size(); i-- > 0 && ++axes[i].i == axes[i].size;)
      axes[i].i = 0;
  }
  return placement;
}

uint64_t Get(DataType type, std::span<const std::byte> data, int64_t index) {
  if (Bits(type) == 4)
    return static_cast<uint64_t>(data[index / 2]) >> (index % 2 * 4) & 0xF;
  uint64_t bits = 0;
  std::memcpy(&bits, &data[index * Bits(type) / 8], Bits(type) / 8);
  return bits;
}

void Put(DataType type, std::span<std::byte> data, int64_t index,
         uint64_t bits) {
  if (Bits(type) == 4) {
    const int64_t shift = index % 2 * 4;
    data[index / 2] &= static_cast<std::byte>(0xF0 >> shift);
    data[index / 2] |= static_cast<std::byte>((bits & 0xF) << shift);
  } else {
    std::memcpy(&data[index * Bits(type) / 8], &bits, Bits(type) / 8);
  }
}

}  // namespace npuref::oracle
