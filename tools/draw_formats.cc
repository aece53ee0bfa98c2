// Draws one picture for each family of the format table:
//   ./bazelw run //tools:draw_formats -- "$PWD/docs/pictures"
//
// Each format stores one small tensor. A picture shows the storage as its
// tiles, in order. An element's hue tells its place on one logical axis, its
// shade that on another, and padding is grey.

#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"

namespace npuref {
namespace {

struct Example {
  Shape shape;
  Storage storage;
};

struct Picture {
  Family family;
  // The logical axes that hue and shade follow.
  int hue_axis;
  int shade_axis;
  std::vector<Example> examples;
};

std::vector<Picture> Pictures() {
  return {
      {Family::kPlain,
       1,
       2,
       {{{1, 3, 4, 6}, {"NCHW", "NCHW"}}, {{1, 3, 4, 6}, {"NHWC", "NCHW"}}}},
      {Family::kMatrix,
       1,
       0,
       {{{20, 40}, {"ND"}},
        {{20, 40}, {"FRACTAL_NZ"}},
        {{20, 40}, {"FRACTAL_ZZ"}},
        {{20, 40}, {"FRACTAL_ZN"}}}},
      {Family::kFeatureMap,
       1,
       3,
       {{{1, 22, 2, 6}, {"NC1HWC0", "NCHW"}},
        {{1, 22, 2, 6}, {"NC1HWC0_C04", "NCHW"}}}},
      {Family::kFilter,
       1,
       0,
       {{{12, 20, 1, 2}, {"FRACTAL_Z", "NCHW"}},
        {{12, 5, 1, 2}, {"FRACTAL_Z", "NCHW", {.groups = 3}}},
        {{12, 3, 3, 3}, {"FRACTAL_Z_C04", "NCHW"}},
        {{1, 20, 1, 2}, {"C1HWNCoC0", "NCHW"}}}},
      {Family::kRecurrent,
       1,
       0,
       {{{17, 21},
         {"FRACTAL_ZN_RNN", "ND", {.input_size = 10, .hidden_size = 7}}},
        {{1, 21}, {"ND_RNN_BIAS", "ND", {.hidden_size = 7}}}}}};
}

constexpr int64_t kCell = 6;
constexpr int64_t kMargin = 10;

// Appends one example at height `top`, and returns the height below it.
int64_t Draw(const Picture& picture, const Example& example, int64_t top,
             std::string& svg) {
  const Layout layout =
      Layout::Make(DataType::kFloat16, example.shape, example.storage).value();
  const auto groups = example.storage.options.groups;
  absl::StrAppendFormat(
      &svg, "<text x='%d' y='%d'>%s%s: %s stored as %s</text>\n", kMargin,
      top + 12, example.storage.format,
      groups ? absl::StrCat(", ", *groups, " groups") : "",
      ToString(layout.shape()), ToString(layout.storage_shape()));
  top += 20;
  const Shape& stored = layout.storage_shape();
  const int64_t columns = stored.back();
  const int64_t rows = stored[stored.size() - 2];
  // One path for each colour keeps the file small.
  std::map<std::string, std::string> paths;
  for (int64_t offset = 0; offset < ElementCount(stored); ++offset) {
    const std::optional<Shape> at = layout.Coordinate(offset);
    const auto share = [&](int axis, int64_t steps) {
      return steps * (*at)[axis] / example.shape[axis];
    };
    const std::string fill =
        at ? absl::StrFormat("hsl(%d,70%%,%d%%)",
                             30 * share(picture.hue_axis, 10),
                             72 - 9 * share(picture.shade_axis, 5))
           : "#ddd";
    const int64_t x = kMargin +
                      offset / (rows * columns) * (columns * kCell + kMargin) +
                      offset % columns * kCell;
    absl::StrAppend(&paths[fill], "M", x, " ",
                    top + offset / columns % rows * kCell, "h5v5h-5");
  }
  for (const auto& [fill, path] : paths)
    absl::StrAppend(&svg, "<path fill='", fill, "' d='", path, "'/>\n");
  return top + rows * kCell + kMargin;
}

absl::Status DrawAll(const std::string& folder) {
  for (const Picture& picture : Pictures()) {
    std::string body;
    int64_t height = kMargin;
    for (const Example& example : picture.examples)
      height = Draw(picture, example, height, body);
    const std::string svg = absl::StrCat(
        "<svg xmlns='http://www.w3.org/2000/svg' width='660' height='", height,
        "' font-family='sans-serif' font-size='13'>\n<rect width='100%' "
        "height='100%' fill='white'/>\n",
        body, "</svg>\n");
    NPUREF_RETURN_IF_ERROR(WriteFile(
        absl::StrCat(folder, "/",
                     absl::StrReplaceAll(Name(picture.family), {{" ", "_"}}),
                     ".svg"),
        AsBytes(svg)));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace npuref

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? npuref::DrawAll(argv[1])
                : npuref::Invalid("usage: draw_formats FOLDER");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 2;
}
