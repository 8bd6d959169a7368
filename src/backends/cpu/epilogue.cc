#include "backends/cpu/epilogue.h"

#include "graph/origins.h"
#include "graph/subgraph.h"
#include "ops/activation.h"
#include "ops/gradients.h"
#include "ops/integer_layers.h"

namespace dunnock::cpu {
namespace {

// Longer names would swamp a profile.
constexpr size_t kMaxNamedNodes = 4;

// The other operand, if `reader` combines `value` in this way with something from outside `tail`.
Value other_operand(const Node* reader, BinaryKind kind, Value value, const Nodes& tail) {
  if (reader == nullptr) return {};
  const auto* op = reader->as<Binary>();
  const auto* integer = reader->as<IntegerBinary>();
  if (op != nullptr ? op->kind != kind : integer == nullptr || integer->multiplies || kind != BinaryKind::add)
    return {};
  const Value other = reader->input(reader->input(0) == value ? 1 : 0);
  return other != value && !std::ranges::contains(tail, &other.producer()) ? other : Value();
}

}  // namespace

std::string tail_suffix(const Nodes& tail) {
  const auto named = std::span(tail).first(std::min(tail.size(), kMaxNamedNodes));
  const std::string suffix = join(named, "", [](const Node* node) { return text("+{}", node->op().name()); });
  return named.size() < tail.size() ? text("{}+{} more", suffix, tail.size() - named.size()) : suffix;
}

Epilogue::Epilogue(const Target& target, const Node* main, Nodes tail, bool kernel_finishes, bool kernel_gates)
    : has_main_(main != nullptr), tail_(tail), lanes_(target.simd().lanes) {
  Value value = has_main_ ? main->output() : Value();
  const auto next = [&] { return kernel_finishes && !gates_ && !tail.empty() ? sole_reader(value) : nullptr; };
  const auto absorb = [&](Node* node) {
    value = node->output();
    std::erase(tail, node);
  };
  if (const auto* op = kernel_gates && next() != nullptr ? next()->as<ActivationGradient>() : nullptr;
      op != nullptr && op->kind == ActivationKind::clamp) {
    const Value y = next()->input(1);
    if (y != value && y.shape() == value.shape() && !std::ranges::contains(tail, &y.producer())) {
      std::tie(low_, high_, addends_) = std::tuple(op->a, op->b, 1);
      operands_.push_back(y);
      absorb(next());
      gates_ = true;
    }
  }
  const bool takes_blocks = has_main_ && main->as<IntegerLayer>() && value.dtype() == DType::f32;
  if (const Value factor = takes_blocks ? other_operand(next(), BinaryKind::mul, value, tail) : Value()) {
    has_factor_ = true;
    operands_.push_back(factor);
    absorb(next());
  }
  for (; addends_ < (takes_blocks ? 2 : 1); ++addends_) {
    const Value addend = other_operand(next(), BinaryKind::add, value, tail);
    if (!addend || (!takes_blocks && addend.shape() != value.shape())) break;
    operands_.push_back(addend);
    if (next()->as<IntegerBinary>()) integer_sum_ = parameters_for(*next());
    if (next()->input(0) == addend) std::swap(integer_sum_.terms[0], integer_sum_.terms[1]);
    absorb(next());
  }
  if (const auto* op = next() != nullptr ? next()->as<Activation>() : nullptr;
      op != nullptr && op->kind == ActivationKind::clamp) {
    low_ = static_cast<float>(op->a);
    high_ = static_cast<float>(op->b);
    absorb(next());
  }
  if (tail.empty()) return;
  Values read = Subgraph(tail).inputs();
  std::erase(read, value);
  operands_.append_range(read);
  if (has_main_) read.insert(read.begin(), value);
  program_ = Program(target, tail, read);
}

Stage Epilogue::complete_convolution(std::shared_ptr<Layer> layer, Node& node, bool reads_planes,
                                     Value last_input) const {
  const Nodes nodes = reads_planes ? Nodes{&node.input(0).producer(), &node} : Nodes{&node};
  return complete(std::move(layer), nodes, nodes[0]->input(0), last_input);
}

Stage Epilogue::complete(std::shared_ptr<Layer> layer, Nodes nodes, Value input, Value last_input) const {
  Values inputs = operands_;
  if (input) inputs.insert(inputs.begin(), input);
  // A program with a main node reads its operands after the output has been written.
  while (layer->inputs.size() < inputs.size())
    layer->inputs.push_back({true, !has_main_ || layer->inputs.size() <= absorbed()});
  if (last_input) {
    inputs.push_back(last_input);
    layer->inputs.push_back({true, false});
  }
  nodes.insert(nodes.begin(), layer->weight_views.begin(), layer->weight_views.end());
  nodes.append_range(tail_);
  const Value result = nodes.back()->output();
  const Extent out(result.shape());
  layer->cycles += (program_.cost() + 1) * static_cast<double>(out.pixels() * ceil_div(out.channels, lanes_));
  std::string& name = layer->phases.back().name;
  name += tail_suffix(tail_).substr(name.empty() ? 1 : 0);
  for (Phase& phase : layer->phases) {
    for (const Node* node : nodes) merge_origins(phase.origins, node->origins);
    phase.result = to_string(result.type());
  }
  return {std::move(layer), std::move(nodes), std::move(inputs)};
}

void Epilogue::run_program(const LayerCall& call, int64_t y, Range pixels, Range channels) const {
  const auto block_of = [&](const Image& image) {
    return Block{image.at(y, pixels.begin, image.repeats ? 0 : channels.begin), image.pitch, image.repeats};
  };
  Block blocks[Program::kMaxOperands];
  Block* next = blocks;
  if (has_main_) *next++ = block_of(call.out);
  for (const Image& image : call.inputs.subspan((has_main_ ? 1 : 0) + absorbed())) *next++ = block_of(image);
  program_.run(blocks, call.out.at(y, pixels.begin, channels.begin), call.out.pitch, pixels.size(), channels.size());
}

}  // namespace dunnock::cpu
