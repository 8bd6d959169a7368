#include "formats/onnx/operator.h"

#include <unordered_map>

namespace dunnock::onnx {
namespace {

template <class T>
T single_value(const AttributeProto* attribute, std::vector<T> AttributeProto::*list, std::string_view name,
               std::optional<T> fallback) {
  if (attribute == nullptr) {
    if (!fallback) fail("the attribute '{}' is missing", name);
    return *fallback;
  }
  require((attribute->*list).size() == 1, "the attribute '{}' has the wrong type", name);
  return (attribute->*list)[0];
}

bool lists_word(std::string_view words, std::string_view word) {
  for (size_t start = 0; start < words.size();) {
    const size_t end = std::min(words.find(' ', start), words.size());
    if (words.substr(start, end - start) == word) return true;
    start = end + 1;
  }
  return false;
}

std::string qualified_name(const NodeProto& node) {
  return node.domain.empty() ? std::string(node.op_type) : text("{}.{}", node.domain, node.op_type);
}

}  // namespace

Value Call::input(size_t index) const {
  require(optional(index), "input {} is missing", index);
  return inputs_[index];
}

const AttributeProto* Call::find(std::string_view name) const {
  const auto found = std::ranges::find(node_.attributes, name, &AttributeProto::name);
  return found != node_.attributes.end() ? &*found : nullptr;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return single_value(find(name), &AttributeProto::ints, name, fallback);
}

float Call::real(std::string_view name, std::optional<float> fallback) const {
  return single_value(find(name), &AttributeProto::floats, name, fallback);
}

std::string_view Call::string(std::string_view name, std::optional<std::string_view> fallback) const {
  return single_value(find(name), &AttributeProto::strings, name, fallback);
}

Dims Call::dims(std::string_view name) const {
  return has(name) ? Dims(find(name)->ints) : Dims();
}

int Call::choice(std::string_view name, std::initializer_list<std::string_view> options) const {
  const std::string_view value = string(name, *options.begin());
  const auto* found = std::find(options.begin(), options.end(), value);
  if (found == options.end()) unsupported("{} '{}' is not supported; the choices are {}", name, value, join(options));
  return static_cast<int>(found - options.begin());
}

std::vector<int64_t> Call::list(std::string_view attribute, size_t input) const {
  if (has(attribute)) return find(attribute)->ints;
  return optional(input) ? lowering_.known_integers(optional(input)) : std::vector<int64_t>();
}

const Operator* find_operator(const NodeProto& node) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Operator> all;
    for (const auto family :
         {math_operators, shape_operators, reduction_operators, layer_operators, window_operators, resize_operators}) {
      for (const Operator& row : family()) all.emplace(row.name, row);
    }
    return all;
  }();
  const auto found = table.find(qualified_name(node));
  return found != table.end() ? &found->second : nullptr;
}

std::string node_problem(const NodeProto& node) {
  const Operator* known = find_operator(node);
  if (known == nullptr) return text("the operator {} is not supported", qualified_name(node));
  for (const AttributeProto& attribute : node.attributes) {
    if (!lists_word(known->attributes, attribute.name)) {
      return text("the attribute '{}' of {} is not supported", attribute.name, node.op_type);
    }
    if (attribute.tensor && !attribute.tensor->constant) return unsupported_type(attribute.tensor->element_type);
  }
  return {};
}

}  // namespace dunnock::onnx
