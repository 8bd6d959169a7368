#include "backends/plugin/host.h"

#include <cstring>

#include "eval/known.h"
#include "ops/custom.h"

namespace dunnock::hosting {
namespace {

Node* node_of(const dnk_node* handle) {
  return const_cast<Node*>(reinterpret_cast<const Node*>(handle));
}

Value value_of(dnk_value handle) {
  return {node_of(handle.producer), static_cast<int>(handle.output)};
}

void describe_node(const dnk_node* handle, dnk_node_info* info) {
  const Node& node = *node_of(handle);
  const std::string_view op = node.op().name();
  const std::string_view name = node.origins.empty() ? "" : node.origins[0];
  *info = {{op.data(), op.size()},
           {name.data(), name.size()},
           reinterpret_cast<const dnk_attributes*>(&node.op()),
           node.inputs().size(),
           static_cast<size_t>(node.output_count())};
}

dnk_value input(const dnk_node* handle, size_t index) {
  const Value value = node_of(handle)->input(index);
  return value ? dnk_value{handle_of(&value.producer()), static_cast<size_t>(value.index())} : dnk_value{};
}

void describe_value(dnk_value handle, dnk_value_info* info) {
  const Value value = value_of(handle);
  *info = {to_c(value.type()), produced_by<ConstantOp>(value) != nullptr ? 1 : 0, uses_of(value).size()};
}

const dnk_node* reader(dnk_value handle, size_t index) {
  const Uses& uses = uses_of(value_of(handle));
  return index < uses.size() ? handle_of(uses[index].node) : nullptr;
}

dnk_fault read_constant(dnk_value handle, void* elements) {
  static thread_local std::string message;
  if (!produced_by<ConstantOp>(value_of(handle))) return "the value is not a constant";
  try {
    const Tensor tensor = constant_of(value_of(handle))->get();
    std::ranges::copy(tensor.bytes(), static_cast<std::byte*>(elements));
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

template <auto kList, class T>
size_t read_attribute(const dnk_attributes* handle, const char* name, T* entries, size_t room) {
  size_t count = 0;
  for (const Attribute& attribute : reinterpret_cast<const Op*>(handle)->list_attributes()) {
    if (attribute.name != name) continue;
    for (const T entry : attribute.*kList) {
      if (count++ < room) entries[count - 1] = entry;
    }
  }
  return count;
}

void claim(dnk_answer* answer, const dnk_claim* given) {
  const auto release = [driver = answer->driver](void* kernel) { driver->table.release_kernel(kernel); };
  Claim& own = answer->claims.emplace_back(
      Claim{.kernel = {given->kernel, release}, .name = given->name, .scratch_bytes = given->scratch_bytes});
  std::ranges::transform(std::span(given->nodes.nodes, given->nodes.count), std::back_inserter(own.nodes), node_of);
  for (const dnk_input& read : std::span(given->inputs, given->input_count))
    own.inputs.push_back({value_of(read.value), read.form != nullptr ? read.form : "", read.form_bytes});
  std::ranges::transform(std::span(given->outputs, given->output_count), std::back_inserter(own.outputs), value_of);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
constinit const dnk_host kHost = {
    sizeof(dnk_host),
    describe_node,
    input,
    describe_value,
    reader,
    read_constant,
    read_attribute<&Attribute::integers>,
    read_attribute<&Attribute::reals>,
    read_attribute<&Attribute::text>,
    claim,
    [](dnk_answer* answer, const dnk_node* node) { answer->rest.deleted.push_back(node_of(node)); },
    [](dnk_answer* answer, const dnk_node* node, const char* reason) {
      answer->rest.failed.push_back({node_of(node), reason});
    }};

}  // namespace dunnock::hosting
