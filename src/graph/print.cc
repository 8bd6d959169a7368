#include "graph/print.h"

namespace dunnock {
namespace {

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
    if (!node->origins.empty()) result += "  # " + join(node->origins);
    result += '\n';
  }
  return result;
}

std::string to_dot(const Graph& graph) {
  std::string result = "digraph dunnock {\n  node [shape=box, style=rounded, fontname=\"sans-serif\"];\n";
  for (const Node* node : graph.topological_order()) {
    if (node->as<ConstantOp>()) continue;
    std::vector<std::string> lines = {std::string(node->op().name())};
    if (std::string attributes = node->op().attributes(); !attributes.empty()) lines.push_back(std::move(attributes));
    lines.insert(lines.end(), node->origins.begin(), node->origins.end());
    result += text("  n{} [label=\"{}\"];\n", node->id(), join(lines, "\\n", dot_escaped));
    for (const Value input : node->inputs()) {
      if (produced_by<ConstantOp>(input)) continue;
      result += text("  n{} -> n{} [label=\"{}\"];\n", input.producer().id(), node->id(), input.type());
    }
  }
  return result + "}\n";
}

}  // namespace dunnock
