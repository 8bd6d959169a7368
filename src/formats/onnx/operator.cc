#include "formats/onnx/operator.h"

#include <unordered_map>

#include "formats/onnx/attributes.h"
#include "formats/onnx/scope.h"
#include "ops/custom.h"
#include "ops/random.h"

namespace dunnock::onnx {
namespace {

template <class T>
T single_value(const AttributeProto* attribute, std::vector<T> AttributeProto::* list, std::string_view name,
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

std::string_view why_missing(const NodeProto& node) {
  const auto mentions = [&](std::string_view word) { return node.domain.empty() && node.op_type.contains(word); };
  if (node.domain == "ai.onnx.ml") return "out of scope, like all of ai.onnx.ml";
  if (mentions("Sequence")) return "out of scope, like all sequences";
  if (mentions("String") || mentions("Regex") || mentions("TfIdf")) return "out of scope, like all strings";
  return mentions("Optional") ? "out of scope, like all optional values" : "not supported";
}

}  // namespace

Call::Call(Scope& scope, const NodeProto& node, Values inputs)
    : scope_(scope),
      lowering_(scope.lowering()),
      node_(node),
      inputs_(std::move(inputs)),
      opset_(scope.opset(node.domain)) {}

Values Call::lower_graph(std::string_view attribute, Lowering& lowering, const Values& arguments) const {
  require(has(attribute) && find(attribute)->graph, "the graph '{}' is missing", attribute);
  return scope_.lower_nested(*find(attribute)->graph, lowering, arguments);
}

Values Call::lower_as(std::string_view op_type, Values inputs) const {
  Call other(scope_, node_, std::move(inputs));
  other.opset_ = scope_.opset("");
  return find_operator({.op_type = op_type})->lower(other);
}

Values Call::lower_custom() const {
  std::vector<Attribute> given;
  for (const AttributeProto& a : node_.attributes) {
    if (a.tensor || a.graph || a.strings.size() > 1)
      unsupported("the attribute '{}' is of a type that plug-ins cannot take", a.name);
    given.push_back({std::string(a.name), join(a.strings), a.ints, {a.floats.begin(), a.floats.end()}});
  }
  const dnk_operator& table = *find_custom_operator(qualified_name(node_));
  return graph().add(std::make_shared<Custom>(table, std::move(given), output_count()), inputs_).outputs();
}

int Call::stored_bits(size_t index) const {
  const TensorProto* stored = scope_.initializer(node_.inputs[index]);
  return stored != nullptr && stored->codes ? stored->bits : 8;
}

Value Call::random(const Shape& shape, bool is_normal) const {
  // Each round of a loop needs numbers of its own, which it gets when it is spelled out.
  if (lowering_.is_nested()) throw CannotNest();
  // That of Dropout is an integer.
  const float given =
      has("seed") && find("seed")->floats.empty() ? static_cast<float>(integer("seed")) : real("seed", 0);
  const Digest seed = Digest{}.then(given, lowering_.count_draw());
  return apply<Random>(
      {seed.low, shape, is_normal},
      {lowering_.training() && lowering_.training()->step ? lowering_.training()->step : scope_.run_number()});
}

Value Call::input(size_t index) const {
  require(optional(index), "input {} is missing", index);
  return inputs_[index];
}

const AttributeProto* Call::find(std::string_view name) const {
  return find_attribute(node_, name);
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

const Operators& operators() {
  static const Operators all = [] {
    Operators rows;
    for (const auto family :
         {math_operators, shape_operators, reduction_operators, layer_operators, window_operators, resize_operators,
          indexing_operators, control_flow_operators, recurrent_operators, attention_operators, signal_operators,
          detection_operators, loss_operators, random_operators, quantization_operators, packing_operators,
          fused_operators, quantized_fused_operators}) {
      rows.append_range(family());
    }
    return rows;
  }();
  return all;
}

const Operator* find_operator(const NodeProto& node) {
  static const auto table = [] {
    std::unordered_map<std::string_view, const Operator*> by_name;
    for (const Operator& row : operators()) by_name[row.name] = &row;
    return by_name;
  }();
  static const Operator custom = {"", [](const Call& n) { return n.lower_custom(); }};
  const std::string name = qualified_name(node);
  const auto found = table.find(name);
  return found != table.end() ? found->second : find_custom_operator(name) != nullptr ? &custom : nullptr;
}

bool is_random(const NodeProto& node) {
  static const Operators random = random_operators();
  return std::ranges::contains(random, node.op_type, &Operator::name);
}

std::string node_problem(const NodeProto& node) {
  const Operator* known = find_operator(node);
  if (known == nullptr) return text("the operator {} is {}", qualified_name(node), why_missing(node));
  if (known->name.empty()) return {};  // A plug-in checks the attributes of its own operators.
  for (const AttributeProto& attribute : node.attributes) {
    if (!lists_word(known->attributes, attribute.name)) {
      return text("the attribute '{}' of {} is not supported", attribute.name, node.op_type);
    }
    const bool names_type =
        lists_word("to dtype output_dtype output_datatype", attribute.name) && attribute.ints.size() == 1;
    if (names_type && attribute.ints[0] != 0 && !find_dtype(attribute.ints[0]))
      return unsupported_type(attribute.ints[0]);
    if (attribute.tensor && !attribute.tensor->constant) return unsupported_type(attribute.tensor->element_type);
  }
  return {};
}

}  // namespace dunnock::onnx
