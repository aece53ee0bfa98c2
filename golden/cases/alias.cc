#include "npuref/golden/cases/alias.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/graph/node_call.h"
#include "npuref/param/graph.h"
#include "npuref/serialization/graph_json.h"

namespace npuref {
namespace {

struct Link {
  std::string op;
  Json attributes = Json::object();
};

// Splits at each `mark` that no bracket encloses.
std::vector<std::string_view> SplitOutside(std::string_view text, char mark) {
  std::vector<std::string_view> parts;
  int depth = 0;
  size_t begin = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size()) {
      if (text[i] == '(' || text[i] == '[') ++depth;
      if (text[i] == ')' || text[i] == ']') --depth;
      if (text[i] != mark || depth != 0) continue;
    }
    parts.push_back(absl::StripAsciiWhitespace(text.substr(begin, i - begin)));
    begin = i + 1;
  }
  return parts;
}

absl::StatusOr<std::vector<Link>> ParseChain(std::string_view text) {
  std::vector<Link> chain;
  for (const std::string_view part : SplitOutside(text, '+')) {
    const size_t open = part.find('(');
    Link& link = chain.emplace_back(Link{std::string(part.substr(0, open))});
    if (open == std::string_view::npos) continue;
    if (!part.ends_with(')'))
      return Invalid(Quoted(part), " is not OPERATOR(KEY=VALUE,...)");
    for (const std::string_view item :
         SplitOutside(part.substr(open + 1, part.size() - open - 2), ',')) {
      const std::pair<std::string, std::string> pair =
          absl::StrSplit(item, absl::MaxSplits('=', 1));
      const absl::StatusOr<JsonField> literal = JsonField::Parse(pair.second);
      link.attributes[pair.first] =
          literal.ok() ? literal->value() : Json(pair.second);
    }
  }
  return chain;
}

// The link's own attributes, over those of `given` that its operator has.
Json AttributesOf(const Link& link, Json& given) {
  const Operator* op = FindOperator(link.op);
  Json attributes = Json::object();
  for (const Option& option :
       op == nullptr ? std::span<const Option>() : op->options) {
    const std::string_view key = option.name;
    if (!given.contains(key)) continue;
    attributes[key] = given[key];
    given.erase(key);
  }
  attributes.update(link.attributes);
  return attributes;
}

// The first operator takes the inputs that later ones leave.
absl::StatusOr<Json> ChainGraph(const std::vector<Link>& chain, int64_t inputs,
                                Json& given) {
  std::vector<int64_t> counts;
  for (const Link& link : chain) {
    NPUREF_ASSIGN_OR_RETURN(const Operator* op,
                            OperatorOf(Node{.op = link.op}));
    counts.push_back(counts.empty()
                         ? inputs
                         : static_cast<int64_t>(op->RequiredInputs()) - 1);
    if (counts.size() > 1) counts[0] -= counts.back();
  }
  if (counts[0] < 1)
    return Invalid("these operators need more than the case's ", inputs,
                   " inputs");
  if (std::cmp_greater(counts[0],
                       FindOperator(chain[0].op)->PositionalInputs()))
    return Invalid("these operators take fewer than the case's ", inputs,
                   " inputs");
  Json graph = {{"inputs", Json::array()}};
  for (size_t i = 0; i < chain.size(); ++i) {
    Json node = {{"name", absl::StrCat("step/", i)},
                 {"op", chain[i].op},
                 {"attrs", AttributesOf(chain[i], given)}};
    if (i > 0) node["inputs"].push_back(absl::StrCat("step/", i - 1));
    for (int64_t n = 0; n < counts[i]; ++n) {
      node["inputs"].push_back(absl::StrCat("input/", graph["inputs"].size()));
      graph["inputs"].push_back({{"name", node["inputs"].back()}});
    }
    graph["nodes"].push_back(std::move(node));
  }
  return graph;
}

// A fused kernel casts its float32 sums to the type of what it adds to them.
void CastSumsToAddends(const Json& spec, Json& graph) {
  Json& nodes = graph["nodes"];
  size_t next_input = nodes[0]["inputs"].size();
  for (size_t i = 1; i < nodes.size();
       next_input += nodes[i++]["inputs"].size() - 1) {
    if (FindOperator(nodes[i].value("op", "")) != FindOperator("Add")) continue;
    const Json& addend = spec["inputs"][next_input];
    if (!addend.contains("dtype") || !addend["dtype"].is_string()) continue;
    const absl::StatusOr<DataType> type =
        ParseDataType(addend.value("dtype", ""));
    if (type.ok() && IsFloat(*type) && Bits(*type) < 32)
      nodes[i - 1]["dtype"] = addend["dtype"];
  }
}

// The case's tensors, by the names that a graph has for them.
using CaseTensors = std::map<std::string, Json>;

// Gives a value of the graph the case's name, type and format, or else a name
// that no tensor of a case can have.
void RenameValue(const CaseTensors& tensors, Json& value) {
  if (value.is_string()) value = Json{{"name", value}};
  const std::string name = value["name"];
  value.update(tensors.contains(name) ? tensors.at(name)
                                      : Json{{"name", "node/" + name}});
}

// Makes the case a Graph, whose inputs and outputs are the case's, by position.
absl::Status BindGraph(const JsonField& file, Json& spec) {
  const Graph graph = ReadGraph(file);
  NPUREF_RETURN_IF_ERROR(file.status());
  std::vector<std::string> inputs;
  for (const Node& node : graph.nodes) {
    if (node.kind == Node::kInput || node.kind == Node::kParameter)
      inputs.push_back(node.name);
  }
  if (inputs.size() != spec["inputs"].size() ||
      graph.outputs.size() != spec["outputs"].size()) {
    return Invalid("it takes ", inputs.size(), " inputs and gives ",
                   graph.outputs.size(), ", but the case has ",
                   spec["inputs"].size(), " and ", spec["outputs"].size());
  }
  CaseTensors tensors;
  for (size_t i = 0; i < inputs.size(); ++i)
    tensors[inputs[i]] = spec["inputs"][i];
  Json outputs = Json::array();
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    tensors[graph.outputs[i]] = spec["outputs"][i];
    outputs.push_back(spec["outputs"][i]["name"]);
  }
  Json nodes = file["nodes"].value();
  for (Json& node : nodes) {
    RenameValue(tensors, node);
    for (Json& input : node["inputs"]) {
      if (input.is_null()) continue;
      RenameValue(tensors, input);
      input = Json(input["name"]);
    }
    if (!node.contains("more_outputs")) continue;
    for (Json& output : node["more_outputs"]) RenameValue(tensors, output);
  }
  spec.update({{"op", "Graph"},
               {"dies", 1},
               {"nodes", std::move(nodes)},
               {"outputs", std::move(outputs)}});
  return absl::OkStatus();
}

absl::Status ApplyMeaning(const std::string& meaning, Json& spec, Json& given) {
  if (meaning.ends_with(".json")) {
    NPUREF_ASSIGN_OR_RETURN(const JsonField file, JsonField::Load(meaning));
    return BindGraph(file, spec);
  }
  NPUREF_ASSIGN_OR_RETURN(const std::vector<Link> chain, ParseChain(meaning));
  if (chain.size() == 1) {
    spec.update(AttributesOf(chain[0], given));
    spec["op"] = chain[0].op;
    return absl::OkStatus();
  }
  NPUREF_ASSIGN_OR_RETURN(Json graph,
                          ChainGraph(chain, std::ssize(spec["inputs"]), given));
  CastSumsToAddends(spec, graph);
  return BindGraph(JsonField::Of(std::move(graph), ""), spec);
}

}  // namespace

absl::Status ApplyAlias(const std::vector<std::string>& meanings,
                        const std::string& case_path, Json& spec,
                        Warnings& warnings) {
  const JsonField root = JsonField::Of(spec, "");
  const std::string op = root["op"].Text();
  std::string meaning;
  root["as"].Read(meaning);
  if (meaning.ends_with(".json"))
    meaning = std::filesystem::path(case_path).parent_path() / meaning;
  for (const std::string& text : meanings) {
    const std::vector<std::string_view> sides = SplitOutside(text, '=');
    if (sides.size() == 1 || sides[0] == op) meaning = sides.back();
  }
  if (meaning.empty()) return root.status();
  for (const char* list : {"inputs", "outputs"}) {
    for (const JsonField& tensor : root[list].Items()) tensor["name"].Text();
  }
  Json given = root["attrs"] && !root["attrs"].Members().empty()
                   ? spec["attrs"]
                   : Json::object();
  NPUREF_RETURN_IF_ERROR(root.status());
  spec.erase("as");
  spec.erase("attrs");
  NPUREF_RETURN_IF_ERROR(
      Within(absl::StrCat(Quoted(op), " as ", Quoted(meaning)),
             ApplyMeaning(meaning, spec, given)));
  for (auto unused = given.begin(); unused != given.end(); ++unused)
    warnings.push_back(absl::StrCat("attribute ", Quoted(unused.key()),
                                    " means nothing to ", meaning,
                                    ", and is ignored"));
  return absl::OkStatus();
}

}  // namespace npuref
