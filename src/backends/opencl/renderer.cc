#include "backends/opencl/renderer.h"

#include <cstring>

#include "backends/opencl/operations.h"

namespace dunnock::opencl {
namespace {

constexpr int64_t kPlainGroup = 128;

// A float or a narrower integer, by its bits.
Code literal_of(Value constant) {
  uint32_t bits = 0;
  const std::vector<char> bytes = constant.read<char>();
  std::memcpy(&bits, bytes.data(), bytes.size());
  if (constant.dtype() == DNK_BOOL) bits = bits != 0 ? 1 : 0;
  return fmt::format(fmt::runtime(constant.dtype() == DNK_FLOAT32 ? "as_{}({:#x}u)" : "(({}){:#x}u)"),
                     type_name(constant.dtype()), bits);
}

}  // namespace

Code Renderer::macro(const Code& parameters, const Code& body) {
  const Code name = fmt::format("@_m{}", names_++);
  definitions_ += fmt::format("#define {}({}) {}\n", name, parameters, body);
  return name;
}

Code Renderer::function(const Code& type, const Code& parameters, const Code& body) {
  const Code name = fmt::format("@_f{}", names_++);
  Code typed = "uint ";
  for (const char c : parameters) typed += c == ' ' ? " uint " : Code(1, c);
  definitions_ += fmt::format("{} {}(@_parameters, {}) {{\n{}\n}}\n", type, name, typed, body);
  return macro(parameters, fmt::format("{}(@_arguments, {})", name, parameters));
}

Code Renderer::pointer(Launch::Operand operand, const Code& type, bool is_written) {
  const auto is_same = [&](const Launch::Operand& other) {
    return other.is_output == operand.is_output && other.index == operand.index;
  };
  const size_t number = std::ranges::find_if(launch_.operands, is_same) - launch_.operands.begin();
  if (number == launch_.operands.size()) {
    launch_.operands.push_back(operand);
    pointer_types_.push_back(fmt::format("global {}{}*", is_written ? "" : "const ", type));
  }
  return fmt::format("p{}", number);
}

Code Renderer::input(Value value, const Form& form, const Code& type, bool is_changed) {
  std::vector<plugin::Claim::Input>& inputs = group_.claim.inputs;
  const std::string name = form.rows > 0 ? form.name() : "";
  const size_t index =
      std::ranges::find_if(inputs, [&](const auto& known) { return known.value == value && known.form == name; }) -
      inputs.begin();
  if (index == inputs.size()) {
    inputs.push_back({value, name, value.elements() * plugin::size_of(form.dtype)});
    group_.forms.push_back(form);
  }
  return pointer({false, index}, type, is_changed);
}

Code Renderer::changed_input(Value value) {
  return input(value, {}, type_name(value.dtype()), true);
}

Code Renderer::output(size_t index) {
  return pointer({true, index}, type_name(group_.claim.outputs[index].dtype()), true);
}

Code Renderer::scratch(dnk_dtype dtype, int64_t elements) {
  group_.claim.scratch_bytes = std::max(group_.claim.scratch_bytes, elements * plugin::size_of(dtype));
  return pointer({true, group_.claim.outputs.size()}, type_name(dtype), true);
}

Code Renderer::table(const Code& type, std::string bytes) {
  launch_.tables.push_back(std::move(bytes));
  table_types_.push_back(type);
  return fmt::format("t{}", table_types_.size() - 1);
}

Code Renderer::number(int64_t value) {
  launch_.numbers.push_back(static_cast<uint32_t>(value));
  return fmt::format("n{}", launch_.numbers.size() - 1);
}

Code Renderer::checked(const Code& index, int64_t length) {
  launch_.checks_indices = true;
  return fmt::format("checked_index({}, {}, fault)", index, length);
}

Code Renderer::load(Value value) {
  if (value.is_constant() && value.elements() == 1 && value.bytes() <= 4) return macro("i", literal_of(value));
  const Code elements = input(value, {}, type_name(value.dtype()));
  return macro("i", fmt::format("({}[i]{})", elements, value.dtype() == DNK_BOOL ? " != 0" : ""));
}

Code Renderer::weights(Value constant, const Form& form) {
  const Code elements = input(constant, form, form.dtype == DNK_FLOAT16 ? "half" : type_name(form.dtype));
  return macro("i", fill(form.dtype == DNK_FLOAT32   ? "$w[i]"
                         : form.dtype == DNK_FLOAT16 ? "vload_half(i, $w)"
                                                     : "from_bfloat16($w[i])",
                         {{"w", elements}}));
}

Code Renderer::reader(Value value) {
  if (readers_.contains(value)) return readers_[value];
  const Node node = value.producer();
  if (!group_.contains(node)) return readers_[value] = load(value);
  if (node.op() == "reshape") return readers_[value] = reader(node.input());
  if (const auto element = find_operation(node)->element)
    return readers_[value] = function(type_name(value.dtype()), "i", element(*this, node));
  Scope scope;
  const Code result = compute(value, scope);
  return readers_[value] =
             function(type_name(value.dtype()), "i", fmt::format("{}return {};", scope.statements, result));
}

// Returns the name of a variable with the element at position `i`.
Code Renderer::compute(Value value, Scope& scope) {
  if (scope.names.contains(value)) return scope.names[value];
  const auto assign = [&](dnk_dtype dtype, const Code& expression) {
    const Code name = fmt::format("v{}", names_++);
    scope.statements += fmt::format("const {} {} = {};\n", type_name(dtype), name, expression);
    return name;
  };
  const Node node = value.producer();
  if (!group_.contains(node) || find_operation(node)->element != nullptr)
    return scope.names[value] = assign(value.dtype(), reader(value) + "(i)");
  if (node.op() == "reshape") return compute(node.input(), scope);
  std::vector<Code> operands;
  for (const Value& operand : node.inputs()) {
    operands.push_back(operand.elements() == value.elements()
                           ? compute(operand, scope)
                           : assign(operand.dtype(), reader(operand) + offset_of("i", value.shape(),
                                                                                 broadcast_strides(operand.shape()))));
  }
  return scope.names[value] = assign(value.dtype(), formula(node, operands));
}

Code Renderer::writer() {
  const Value given = group_.anchor->output();
  Scope scope = {"", {{given, "given"}}};
  const Code result = compute(group_.claim.outputs[0], scope);
  const Code name = fmt::format("@_f{}", names_++);
  definitions_ += fmt::format("void {}(@_parameters, uint i, {} given) {{\n{}{}[i] = {};\n}}\n", name,
                              type_name(given.dtype()), scope.statements, output(), result);
  return macro("i, given", name + "(@_arguments, i, given)");
}

void Renderer::launch(const Code& body, std::array<int64_t, 3> groups, std::array<int64_t, 3> group_size) {
  std::vector<Code> outer;
  std::vector<Code> inner;
  std::vector<Code> names;
  Code start;
  for (size_t i = 0; i < pointer_types_.size(); ++i) {
    outer.push_back(fmt::format("global char* buffer{0}, ulong offset{0}", i));
    inner.push_back(fmt::format("{} restrict {}", pointer_types_[i], names.emplace_back(fmt::format("p{}", i))));
    start += fmt::format("{0} = ({1})(buffer{2} + offset{2});\n", inner.back(), pointer_types_[i], i);
  }
  const auto pass_on = [&](const Code& type, const Code& name) {
    outer.push_back(inner.emplace_back(type + " " + names.emplace_back(name)));
  };
  for (size_t i = 0; i < table_types_.size(); ++i)
    pass_on(fmt::format("global const {}*", table_types_[i]), fmt::format("t{}", i));
  for (size_t i = 0; i < launch_.numbers.size(); ++i) pass_on("uint", fmt::format("n{}", i));
  if (launch_.checks_indices) pass_on("global int*", "fault");
  launch_.source = fmt::format(
      "#define @_parameters {}\n#define @_arguments {}\n{}"
      "kernel __attribute__((reqd_work_group_size({}))) void @({}) {{\n{}{}\n}}\n",
      fmt::join(inner, ", "), fmt::join(names, ", "), definitions_, fmt::join(group_size, ", "), fmt::join(outer, ", "),
      start, body);
  launch_.groups = groups;
  launch_.group_size = group_size;
  group_.launches.push_back(std::move(launch_));
}

void Renderer::for_each(int64_t count, const Code& body) {
  const int64_t size = std::min(kPlainGroup, target().largest_group);
  launch(fmt::format("const uint i = get_global_id(0);\nif (i >= {}) return;\n{}", number(count), body),
         {ceil_div(count, size), 1, 1}, {size, 1, 1});
}

}  // namespace dunnock::opencl
