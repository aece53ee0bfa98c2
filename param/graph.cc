#include "npuref/param/graph.h"

#include <algorithm>
#include <set>
#include <utility>

#include "npuref/base/status.h"

namespace npuref {
namespace {

using Places = std::map<std::string, int>;

absl::Status Resolve(const std::vector<std::string>& names,
                     const Places& places, std::vector<int>& out) {
  out.clear();
  for (const std::string& name : names) {
    const auto found = places.find(name);
    if (found == places.end())
      return Invalid("there is no node ", Quoted(name));
    out.push_back(found->second);
  }
  return absl::OkStatus();
}

absl::Status Link(Graph& graph) {
  Places places;
  for (const Node& node : graph.nodes) {
    if (!places.emplace(node.name, places.size()).second)
      return Invalid("the name ", Quoted(node.name), " is used twice");
  }
  for (Node& node : graph.nodes) {
    NPUREF_RETURN_IF_ERROR(Within("inputs of " + Quoted(node.name),
                                  Resolve(node.inputs, places, node.sources)));
    node.further_outputs.clear();
  }
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const Node& node = graph.nodes[i];
    if (node.kind == Node::kFurtherOutput)
      graph.nodes[node.sources[0]].further_outputs.push_back(i);
  }
  return Within("outputs", Resolve(graph.outputs, places, graph.results));
}

}  // namespace

std::vector<int> Graph::OutputsOf(int node) const {
  std::vector<int> places = nodes[node].further_outputs;
  places.insert(places.begin(), node);
  return places;
}

absl::Status Graph::Sort() {
  if (nodes.size() > kMaxNodes)
    return Invalid("a graph may have ", kMaxNodes, " nodes, not ",
                   nodes.size());
  NPUREF_RETURN_IF_ERROR(Link(*this));
  std::vector<std::vector<int>> users(nodes.size());
  std::vector<size_t> waiting(nodes.size());
  std::set<int> ready;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    for (const int source : nodes[i].sources) users[source].push_back(i);
    waiting[i] = nodes[i].sources.size();
    if (waiting[i] == 0) ready.insert(i);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    const int next = ready.extract(ready.begin()).value();
    sorted.push_back(nodes[next]);
    for (const int user : users[next]) {
      if (--waiting[user] == 0) ready.insert(user);
    }
  }
  if (sorted.size() < nodes.size()) {
    // Going back from a node that still waits must end up on the cycle.
    const auto waits = [&](int i) { return waiting[i] > 0; };
    int at = 0;
    while (!waits(at)) ++at;
    for (size_t step = 0; step < nodes.size(); ++step)
      at = *std::ranges::find_if(nodes[at].sources, waits);
    return Invalid("the graph has a cycle through ", Quoted(nodes[at].name));
  }
  nodes = std::move(sorted);
  return Link(*this);
}

}  // namespace npuref
