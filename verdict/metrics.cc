#include "npuref/verdict/metrics.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>

#include "npuref/base/float_mode.h"
#include "npuref/base/shape.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

constexpr double kEpsilon = 0x1p-52;

// Calls visit(x, g) for each pair of finite values.
template <typename Visit>
void ForEachFinitePair(const TensorRef& golden, const TensorRef& actual,
                       Visit visit) {
  const int64_t count = ElementCount(golden.layout.shape());
  double g[kNumberChunk];
  double x[kNumberChunk];
  for (int64_t first = 0; first < count; first += kNumberChunk) {
    const int64_t size = std::min(kNumberChunk, count - first);
    ElementNumbers(golden.layout.type(), golden.bytes, first, size, g);
    ElementNumbers(actual.layout.type(), actual.bytes, first, size, x);
    for (int64_t i = 0; i < size; ++i) {
      if (std::isfinite(x[i]) && std::isfinite(g[i])) visit(x[i], g[i]);
    }
  }
}

// Of one side's values.
struct Moments {
  void Add(double value) {
    sum += value;
    squares += value * value;
    least = std::min(least, value);
    most = std::max(most, value);
  }
  // A value as a weight of a distribution.
  double Mass(double value) const {
    return std::max(most > least ? (value - least) / (most - least) : value,
                    0x1p-23);
  }

  double sum = 0;
  double squares = 0;
  double least = INFINITY;
  double most = -INFINITY;
};

// Those that need the means and the ranges first.
void AddSecondPass(const TensorRef& golden, const TensorRef& actual,
                   const Moments& g, const Moments& x, double n,
                   Metrics& metrics) {
  double spread_x = 0;
  double spread_g = 0;
  double mass_x = 0;
  double mass_g = 0;
  double divergence = 0;
  ForEachFinitePair(golden, actual, [&](double xi, double gi) {
    spread_x += (xi - x.sum / n) * (xi - x.sum / n);
    spread_g += (gi - g.sum / n) * (gi - g.sum / n);
    mass_x += x.Mass(xi);
    mass_g += g.Mass(gi);
    divergence += x.Mass(xi) * std::log(x.Mass(xi) / g.Mass(gi));
  });
  metrics.insert(
      metrics.end(),
      {{"kl_divergence",
        mass_x > 0
            ? std::max(divergence / mass_x + std::log(mass_g / mass_x), 0.0)
            : 0},
       {"golden_mean", g.sum / n},
       {"golden_deviation", std::sqrt(spread_g / n)},
       {"actual_mean", x.sum / n},
       {"actual_deviation", std::sqrt(spread_x / n)}});
}

}  // namespace

Metrics MetricsOf(const TensorRef& golden, const TensorRef& actual) {
  const DefaultFloatMode float_mode;
  Moments x;
  Moments g;
  Moments absolute;
  Moments relative;
  double pairs = 0;
  double dot = 0;
  double within[2] = {};
  ForEachFinitePair(golden, actual, [&](double xi, double gi) {
    const double r = std::fabs(gi) > kEpsilon ? std::fabs(xi / gi - 1) : 0;
    x.Add(xi);
    g.Add(gi);
    absolute.Add(std::fabs(xi - gi));
    relative.Add(r);
    ++pairs;
    dot += xi * gi;
    within[0] += r < 0.001 ? 1 : 0;
    within[1] += r < 0.005 ? 1 : 0;
  });
  const double n = std::max(pairs, 1.0);
  const double distance = std::sqrt(absolute.squares);
  double cosine = dot / (std::sqrt(x.squares) * std::sqrt(g.squares));
  if (cosine > 1 || pairs <= 1 || (x.squares == 0 && g.squares == 0))
    cosine = 1;
  Metrics metrics = {
      {"cosine_similarity", cosine},
      {"max_absolute_error", std::max(absolute.most, 0.0)},
      {"mean_absolute_error", absolute.sum / n},
      {"max_relative_error", std::max(relative.most, 0.0)},
      {"mean_relative_error", relative.sum / n},
      {"accumulated_relative_error", relative.sum},
      {"root_mean_square_error", std::sqrt(absolute.squares / n)},
      {"euclidean_distance", distance},
      {"relative_euclidean_distance",
       std::sqrt(g.squares) > kEpsilon ? distance / std::sqrt(g.squares) : 0},
      {"share_within_0.001", within[0] / n},
      {"share_within_0.005", within[1] / n}};
  AddSecondPass(golden, actual, g, x, n, metrics);
  return metrics;
}

std::vector<std::string> OutsideUsualLimits(const Metrics& metrics) {
  const std::map<std::string, double> below = {
      {"mean_relative_error", 1},
      {"root_mean_square_error", 1},
      {"relative_euclidean_distance", 0.05},
      {"kl_divergence", 0.005}};
  std::vector<std::string> outside;
  for (const auto& [name, value] : metrics) {
    if (name == "cosine_similarity"
            ? !(value > 0.99)
            : below.contains(name) && !(value < below.at(name)))
      outside.push_back(name);
  }
  return outside;
}

}  // namespace npuref
