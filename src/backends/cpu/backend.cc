#include "backends/cpu/backend.h"

#include <ranges>
#include <unordered_map>

#include "backends/cpu/bands.h"
#include "backends/cpu/fusion.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/program.h"
#include "ops/attention.h"
#include "ops/decoding.h"
#include "ops/integer_layers.h"
#include "ops/movement.h"
#include "ops/sequences.h"
#include "ops/strided_view.h"

namespace dunnock::cpu {
namespace {

// With fewer channels, a chain is better off treating the image as one long row.
constexpr int64_t kMinLayerChannels = 8;

KernelPtr training_kernel(const Target& target, const Node& node) {
  if (node.input(0).dtype() != DType::f32) return nullptr;
  for (const auto make :
       {norm_gradient_kernel, pool_gradient_kernel, attention_gradient_kernel, mask_kernel, update_kernel}) {
    if (KernelPtr kernel = make(target, node)) return kernel;
  }
  return nullptr;
}

KernelPtr single_kernel(Target& target, const Node& node) {
  if (has_empty_operand(node) && !node.as<Concat>()) return nullptr;
  if (node.as<Bitcast>()) return bytes_kernel(target, node);
  if (is_view(node)) return view_kernel(target, {const_cast<Node*>(&node)});
  for (const auto make :
       {movement_kernel, indexing_kernel, integer_kernel, cast_kernel, reduction_kernel, product_kernel,
        attention_kernel, integer_product_kernel, integer_reduction_kernel, integer_softmax_kernel,
        dynamic_quantize_kernel, random_kernel, training_kernel, decoding_kernel, scan_kernel}) {
    if (KernelPtr kernel = make(target, node)) return kernel;
  }
  if (KernelPtr kernel = stored_product_kernel(target, node)) return kernel;
  if (KernelPtr kernel = sequence_kernel(target, node)) return kernel;
  return weight_gradient_kernel(target, node);
}

// Builds the answer to one offer.
class Responder {
 public:
  Responder(Target& target, const Subgraph& offered, std::unordered_map<const Node*, KernelPtr>& kernels)
      : target_(target), offered_(offered), kernels_(kernels) {}

  Answer respond() {
    std::vector<Unit> units = find_units(offered_);
    // A stage or a chain of views may take over the nodes in front of it, so those are settled first.
    std::vector<std::optional<Stage>> stages;
    for (const Unit& unit : units) stages.push_back(take_square_sum(unit) ? std::nullopt : stage_for(unit));
    for (const auto& unit : units | std::views::reverse) {
      if (unit.main != nullptr && !taken_.contains(unit.main) && is_view(*unit.main)) merge_views(*unit.main);
    }
    for (size_t i = 0; i < units.size(); ++i) {
      if (std::optional<Stage>& stage = stages[i]) {
        pending_.push_back(std::move(*stage));
        continue;
      }
      if (taken_.contains(units[i].main) && is_weight(units[i].main->output())) continue;
      flush_stages();
      if (taken_.contains(units[i].main != nullptr ? units[i].main : units[i].tail[0])) continue;
      units[i].main == nullptr ? answer_.substituted.push_back(elementwise_chain(target_, units[i].tail))
                               : answer_alone(*units[i].main);
    }
    flush_stages();
    return std::move(answer_);
  }

 private:
  std::optional<Stage> stage_for(const Unit& unit) {
    if (unit.make_stage != nullptr) {
      Stage stage = unit.make_stage(target_, *unit.main, unit.tail);
      stage.weights = target_.take_weights();
      taken_.insert(stage.nodes.begin(), stage.nodes.end());
      return stage;
    }
    if (unit.main != nullptr) return std::nullopt;
    const Value result = unit.tail.back()->output();
    const bool is_image = result.rank() >= 2 && result.dim(-1) >= kMinLayerChannels && works_on_images(unit.tail);
    return is_image ? std::optional(elementwise_stage(target_, unit.tail)) : std::nullopt;
  }

  // True if the unit only squares what a sum reads, and now is part of that sum.
  bool take_square_sum(const Unit& unit) {
    if (unit.main != nullptr || unit.tail.size() != 1) return false;
    Node& square = *unit.tail[0];
    Node* sum = sole_reader(square.output());
    const bool fits = square.as<Binary>() && square.as<Binary>()->kind == BinaryKind::mul &&
                      square.input(0) == square.input(1) && !has_empty_operand(square) && sum != nullptr &&
                      offered_.contains(*sum);
    KernelPtr kernel = fits ? square_sum_kernel(target_, *sum) : nullptr;
    if (!kernel) return false;
    taken_.insert({&square, sum});
    answer_.substituted.push_back(Substitution::compiled({&square, sum}, {square.input(0)}, std::move(kernel)));
    return true;
  }

  // Makes one copy of the longest chain of views that ends in `last`. Reshapes at its ends stay, since they are free.
  void merge_views(Node& last) {
    if (last.as<Reshape>()) return;
    Nodes chain = {&last};
    for (Nodes longer = chain;;) {
      Node& before = longer[0]->input(0).producer();
      if (!is_view(before) || before.uses().size() > 1 || !offered_.contains(before) || taken_.contains(&before)) break;
      longer.insert(longer.begin(), &before);
      if (!view_kernel(target_, longer)) break;
      if (!before.as<Reshape>()) chain = longer;
    }
    if (chain.size() == 1) return;
    taken_.insert(chain.begin(), chain.end());
    answer_.substituted.push_back(Substitution::compiled(chain, {chain[0]->input(0)}, view_kernel(target_, chain)));
  }

  void answer_alone(Node& node) {
    KernelPtr kernel = single_kernel(target_, node);
    if (kernel && (node.as<Lstm>() || node.as<Gru>()) && !kernel->weights.empty()) {
      // It has packed its weights, so another operand fills their place.
      Values operands = node.operands();
      operands[SequenceInputs::kWeights] = operands[SequenceInputs::kHidden];
      answer_.substituted.push_back(Substitution::compiled({&node}, operands, std::move(kernel)));
    } else if (kernel && rounds_input(node)) {
      answer_.substituted.push_back(Substitution::compiled({&node}, {node.input(0)}, std::move(kernel)));
    } else if (kernel) {
      kernels_[&node] = std::move(kernel);
      answer_.untouched.push_back(&node);
    } else {
      const auto type_of = [](Value input) { return to_string(input.type()); };
      answer_.failed.push_back(
          {&node, text("it has no kernel for {} of {}", node.op().name(), join(node.inputs(), ", ", type_of))});
    }
  }

  void flush_stages() {
    std::span<const Stage> rest = pending_;
    for (const int64_t size : group_stages(target_, pending_)) {
      answer_.substituted.push_back(pipeline(target_, rest.first(size)));
      rest = rest.subspan(size);
    }
    pending_.clear();
  }

  Target& target_;
  const Subgraph& offered_;
  std::unordered_map<const Node*, KernelPtr>& kernels_;
  std::unordered_set<const Node*> taken_;
  std::vector<Stage> pending_;  // Consecutive stages, which may run as one pipeline.
  Answer answer_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Target& target) : target_(target) {}

  std::string_view name() const override { return "cpu"; }

  std::string_view device() const override { return target_.simd().name; }

  bool has_kernel_for(const Node& composite) const override {
    const bool is_attention = composite.as<Attention>() && composite.output().dtype() == DType::f32;
    const bool is_integer = can_multiply_integers(composite) || can_reduce_integers(composite) ||
                            composite.as<IntegerSoftmax>() || composite.as<DynamicQuantize>();
    return !has_empty_operand(composite) &&
           (is_attention || is_integer || composite.as<StoredMatMul>() || rounds_input(composite) ||
            composite.as<Rotate>() || Program::supports(composite) || has_row_kernel(composite) ||
            has_sequence_kernel(composite) || stage_maker(composite) != nullptr || training_kernel(target_, composite));
  }

  Answer take(const Subgraph& offered, const Terms& terms) override {
    target_.terms = &terms;
    target_.offered = &offered;
    target_.integer_weights = 0;
    for (const Node* node : offered.nodes())
      target_.integer_weights += node->as<IntegerLayer>() ? node->input(1).elements() : 0;
    kernels_.clear();
    return Responder(target_, offered, kernels_).respond();
  }

  KernelPtr compile(const Node& node) override { return std::move(kernels_.at(&node)); }

 private:
  Target target_;
  std::unordered_map<const Node*, KernelPtr> kernels_;  // Of the nodes that the last answer left untouched.
};

}  // namespace

std::unique_ptr<Backend> make_backend(int threads, DType precision, const Simd& simd, Tuning tuning) {
  return std::make_unique<CpuBackend>(Target(simd, threads, precision, tuning));
}

}  // namespace dunnock::cpu
