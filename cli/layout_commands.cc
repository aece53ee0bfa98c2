// shape, locate, show, formats and info: questions about layouts that need no
// data.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/table.h"
#include "npuref/base/text.h"
#include "npuref/base/version.h"
#include "npuref/cli/common_flags.h"
#include "npuref/diagnosis/tile_picture.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/simd.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

absl::StatusOr<Report> ShapeOf(Arguments& arguments) {
  NPUREF_ASSIGN_OR_RETURN(const Conversion::Layouts layouts,
                          ReadLayouts(arguments));
  Json json = ToJson(layouts.dst);
  if (const auto number = LayoutInternals::binding(layouts.dst).format.Number())
    json["format_number"] = *number;
  json["from"] = ToJson(layouts.src);
  return Report(json, absl::StrCat(layouts.dst.ToString(), ", ",
                                   layouts.dst.byte_size(), " bytes\n"));
}

absl::StatusOr<Layout> ReadLayout(Arguments& arguments) {
  const ArrayHints hints = ReadHints(arguments);
  const Storage storage = ReadStorage(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  if (!hints.type || !hints.shape)
    return Invalid("--dtype and --shape are needed");
  return Layout::Make(*hints.type, *hints.shape, storage);
}

absl::StatusOr<Report> Locate(Arguments& arguments) {
  const std::optional<Shape> coordinate = arguments.Get("--coord", ParseList);
  const std::optional<int64_t> byte = arguments.Get("--offset", ParseInteger);
  NPUREF_ASSIGN_OR_RETURN(const Layout layout, ReadLayout(arguments));
  if (coordinate.has_value() == byte.has_value())
    return Invalid("give either --coord or --offset");
  const int bits = Bits(layout.type());
  std::vector<int64_t> elements;
  if (coordinate) {
    NPUREF_ASSIGN_OR_RETURN(elements.emplace_back(),
                            layout.Offset(*coordinate));
  } else if (*byte < 0 || *byte >= layout.byte_size()) {
    return Invalid("--offset ", *byte, " is outside the ", layout.byte_size(),
                   " bytes of ", layout.ToString());
  } else {
    elements = {*byte * 8 / bits};
    if (bits == 4 && elements[0] + 1 < ElementCount(layout.storage_shape()))
      elements.push_back(elements[0] + 1);
  }
  Json places;
  std::string text;
  for (const int64_t element : elements) {
    const std::optional<Shape> logical = layout.Coordinate(element);
    const Shape stored = Unravel(element, layout.storage_shape());
    places.push_back({{"coordinate", logical ? ToJson(*logical) : Json()},
                      {"padding", !logical},
                      {"offset", element * bits / 8},
                      {"bit", element * bits % 8},
                      {"storage_coordinate", ToJson(stored)}});
    const char* nibble = element % 2 == 0 ? ", low nibble" : ", high nibble";
    absl::StrAppend(&text, logical ? ToString(*logical) : "padding",
                    " is at byte ", element * bits / 8, bits == 4 ? nibble : "",
                    ", stored as ", ToString(stored), "\n");
  }
  if (places.size() > 1) places[0]["high_nibble"] = places[1];
  return Report(places[0], text);
}

absl::StatusOr<Report> ShowTiles(const Layout& layout,
                                 std::optional<Bytes> data, int64_t first,
                                 int64_t count) {
  const TilePictures tiles(layout);
  if (first < 0 || count < 1 || first >= std::max<int64_t>(tiles.count(), 1)) {
    return Invalid("cannot show ", count, " tiles from tile ", first,
                   ": there are ", tiles.count());
  }
  const bool is_cut =
      std::max(tiles.rows(), tiles.columns()) > TilePictures::kMostCells;
  Json json = {{"tensor", ToJson(layout)}, {"tiles", Json::array()}};
  std::string text =
      absl::StrCat(layout.ToString(), ": ", tiles.count(), " tiles of ",
                   tiles.rows(), " x ", tiles.columns(), "; . is padding\n");
  for (int64_t tile = first; tile < tiles.count() && tile - first < count;
       ++tile) {
    const Rows cells = tiles.CellsOf(tile, data);
    json["tiles"].push_back({{"index", ToJson(tiles.IndexOf(tile))},
                             {"offset", tiles.ByteOf(tile)},
                             {"cells", cells}});
    absl::StrAppend(&text, "\ntile ", tile, " ", ToString(tiles.IndexOf(tile)),
                    " at byte ", tiles.ByteOf(tile),
                    is_cut ? ", cut to 64 x 64\n" : "\n", Table(cells));
  }
  return Report(json, text);
}

absl::StatusOr<Report> Show(Arguments& arguments) {
  const int64_t first = arguments.Get("--tile", ParseInteger).value_or(0);
  const int64_t count = arguments.Get("--tiles", ParseInteger).value_or(4);
  if (!arguments.Has("FILE")) {
    NPUREF_ASSIGN_OR_RETURN(const Layout layout, ReadLayout(arguments));
    return ShowTiles(layout, std::nullopt, first, count);
  }
  const ArrayHints hints = ReadHints(arguments);
  const Storage storage = ReadStorage(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor tensor,
                          ReadTensor(arguments.Text("FILE"), hints, storage));
  return ShowTiles(tensor.ref.layout, tensor.ref.bytes, first, count);
}

absl::StatusOr<Report> Formats(Arguments& /*arguments*/) {
  Json formats;
  Rows rows = {{"format", "number", "family", "aliases", "storage axes"}};
  for (const FormatEntry& entry : FormatTable()) {
    Json json = {{"name", entry.name},
                 {"number", entry.number < 0 ? Json() : Json(entry.number)},
                 {"family", Name(entry.family)},
                 {"formula", entry.formula}};
    rows.push_back({std::string(entry.name),
                    entry.number < 0 ? "" : absl::StrCat(entry.number),
                    std::string(Name(entry.family)), std::string(entry.aliases),
                    std::string(entry.formula)});
    if (!entry.grouped_formula.empty()) {
      json["grouped_formula"] = entry.grouped_formula;
      rows.push_back(
          {"  with groups", "", "", "", std::string(entry.grouped_formula)});
    }
    formats.push_back(json);
  }
  return Report({{"formats", formats}}, Table(rows));
}

absl::StatusOr<Report> About(Arguments& arguments) {
  std::vector<std::string_view> types;
  for (const TypeInfo& info : kTypes) types.push_back(info.name);
  return Report({{"version", kVersion},
                 {"target", SimdTarget()},
                 {"targets", SimdTargets()},
                 {"threads", arguments.pool->threads()},
                 {"dtypes", types}},
                Table({{"version", std::string(kVersion)},
                       {"target", SimdTarget()},
                       {"targets", absl::StrJoin(SimdTargets(), " ")},
                       {"threads", absl::StrCat(arguments.pool->threads())},
                       {"dtypes", absl::StrJoin(types, " ")}}));
}

}  // namespace

std::vector<Command> LayoutCommands() {
  return {
      {"shape", "Give the storage shape and size that a conversion results in",
       "--from NCHW --to NC1HWC0 --shape 8,3,224,224 --dtype float16",
       HintFlags(Flag::kRequired) + ConversionFlags(), ShapeOf},
      {"locate", "Find an element's byte offset, or the element at an offset",
       "--format FRACTAL_NZ --shape 100,50 --dtype float16 --coord 17,20",
       Flags{{"--coord", "DIMS", "A logical coordinate"},
             {"--offset", "BYTES", "An offset in the storage"}} +
           HintFlags(Flag::kRequired) + StorageFlags(),
       Locate},
      {"show",
       "Print a tensor's tiles: its values, or without a file its coordinates",
       "--format FRACTAL_NZ --shape 3,20 --dtype float16",
       Flags{{"FILE", "", "FILE or FILE:NAME"},
             {"--tile", "N", "The first tile; by default 0"},
             {"--tiles", "N", "How many tiles; by default 4"}} +
           HintFlags() + StorageFlags(),
       Show},
      {"formats",
       "List the storage formats with their formulas",
       "",
       {},
       Formats},
      {"info",
       "Print the version, the SIMD targets and the types",
       "--json",
       {},
       About}};
}

}  // namespace npuref
