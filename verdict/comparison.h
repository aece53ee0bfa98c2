// The result of comparing a device's tensor with its golden.

#ifndef NPUREF_VERDICT_COMPARISON_H_
#define NPUREF_VERDICT_COMPARISON_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "npuref/base/progress.h"
#include "npuref/base/shape.h"

namespace npuref {

struct Mismatch {
  Shape coordinate;  // Logical.
  int64_t byte_offset;
  // As "1.5 (0x3e00)".
  std::string golden;
  std::string actual;
  // As `npuref show` counts them. None in a plain format.
  std::optional<int64_t> tile;
};

// What explains the mismatches. See docs/diagnosis.md.
struct Cause {
  // Such as "k-tail".
  std::string name;
  std::string explanation;
  // Of the mismatches, or of a sample of them, those that it predicts.
  double share = 0;
  // Its parameters, as the text of a JSON object. It may be empty.
  std::string detail;
};

// The errors for a picture. The tensor is seen as a matrix of its last axis'
// rows, and a cell is one or more tiles.
struct ErrorMap {
  struct Cell {
    int64_t mismatches = 0;
    double largest = 0;
  };

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t cell_rows = 1;
  int64_t cell_columns = 1;
  std::vector<Cell> cells;
  // Of the finite errors that are not 0, by the power of ten below them.
  std::map<int, int64_t> histogram;
  std::vector<Mismatch> worst;
};

struct Comparison {
  // The file within a golden folder, if it came from one.
  std::string file;
  // The operator, if it came from a dump.
  std::string op;
  // The tensor, as "float16 [17, 33] as FRACTAL_NZ [3, 2, 16, 16]".
  std::string layout;
  std::string rule;
  bool passed = true;
  int64_t elements = 0;
  // Elements whose bits differ, and those of them outside the rule's limit.
  // Some rules allow a few, and rule "residual" may fail with none.
  int64_t differences = 0;
  int64_t mismatches = 0;
  // Of those, where a NaN or an infinity meets anything else. No rule allows
  // one.
  int64_t special_mismatches = 0;
  int64_t padding_mismatches = 0;
  double largest_error = 0;
  // Up to ten, in logical order.
  std::vector<Mismatch> first;
  // By name, where the options or the rule ask for them.
  std::vector<std::pair<std::string, double>> metrics;
  Warnings warnings;

  // For a failure: where the mismatches lie, in words, and why.
  std::string pattern;
  std::optional<Cause> cause;
  std::optional<ErrorMap> map;

  // For a pass: what it could have seen, as "would catch one lost k, or a gain
  // of 0.1%". Empty under a rule that sets tolerances of its own.
  std::string sensitivity;
  // A pass that says nothing: the default rule would also pass zeros, or the
  // negated golden. The last warning says why. It is returned only beside a
  // failure, and is otherwise an error.
  bool blind = false;
  // If CompareOptions::identify asked, and they could be tried: the named units
  // that give every bit of the device's tensor.
  std::optional<std::vector<std::string>> units;
  // For a failure without a cause: the text of a case with tracer inputs, on
  // which the device would show what it read. It may be empty.
  std::string follow_up;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_COMPARISON_H_
