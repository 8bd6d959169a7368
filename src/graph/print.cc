#include "graph/print.h"

namespace dunnock {
namespace {

// One for each backend, in the order in which they appear. Inputs and outputs have the first.
constexpr const char* kColours[] = {"#ffffff", "#cfe3f5", "#fde0b8", "#d5ecc9", "#e6d7f0", "#f7d0d0", "#f3efb5"};

std::string value_name(Value value) {
  const int id = value.producer().id();
  return value.producer().output_count() == 1 ? text("%{}", id) : text("%{}.{}", id, value.index());
}

// Graphviz gives a meaning to backslashes, quotes and HTML entities inside a quoted label.
std::string dot_escaped(std::string_view label) {
  std::string result;
  for (const char c : label) {
    if (c == '"' || c == '\\') result += '\\';
    if (c == '&') {
      result += "&amp;";
    } else {
      result += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return result;
}

}  // namespace

std::string to_text(const Graph& graph) {
  std::string result;
  for (const Node* node : graph.topological_order()) {
    result += join(node->outputs(), ", ", [](Value value) { return text("{}: {}", value_name(value), value.type()); });
    result += text("{}{}({})", node->output_count() > 0 ? " = " : "", node->op().name(),
                   join(node->inputs(), ", ", value_name));
    if (const std::string attributes = node->op().attributes(); !attributes.empty()) result += " " + attributes;
    if (!node->backend.empty()) result += text(" @{}", node->backend);
    if (!node->origins.empty()) result += "  # " + join(node->origins);
    result += '\n';
  }
  return result;
}

std::string to_dot(const Graph& graph) {
  std::string result = "digraph dunnock {\n  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\"];\n";
  std::vector<std::string_view> backends = {""};
  for (const Node* node : graph.topological_order()) {
    if (node->as<ConstantOp>()) continue;
    const size_t colour = std::ranges::find(backends, node->backend) - backends.begin();
    if (colour == backends.size()) backends.push_back(node->backend);
    std::vector<std::string> lines = {std::string(node->op().name())};
    if (std::string attributes = node->op().attributes(); !attributes.empty()) lines.push_back(std::move(attributes));
    lines.insert(lines.end(), node->origins.begin(), node->origins.end());
    if (!node->backend.empty()) lines.push_back(text("@{}", node->backend));
    result += text("  n{} [label=\"{}\", fillcolor=\"{}\"];\n", node->id(), join(lines, "\\n", dot_escaped),
                   kColours[colour % std::size(kColours)]);
    for (const Value input : node->inputs()) {
      if (produced_by<ConstantOp>(input)) continue;
      result += text("  n{} -> n{} [label=\"{}\"];\n", input.producer().id(), node->id(), input.type());
    }
  }
  return result + "}\n";
}

}  // namespace dunnock
