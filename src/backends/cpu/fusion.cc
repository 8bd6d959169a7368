#include "backends/cpu/fusion.h"

#include <ranges>
#include <unordered_map>

#include "backends/cpu/kernels.h"
#include "backends/cpu/program.h"
#include "ops/integer_layers.h"

namespace dunnock::cpu {

StageMaker stage_maker(const Node& node) {
  if (node.output_count() != 1 || has_empty_operand(node) || rounds_input(node)) return nullptr;
  if (node.as<IntegerLayer>()) return can_convolve_integers(node) ? integer_convolution_stage : nullptr;
  if (node.output().dtype() != DType::f32) return is_byte(node.output().dtype()) ? byte_stage_maker(node) : nullptr;
  if (can_slide(node)) return window_stage;
  if (can_convolve(node)) return convolution_stage;
  if (can_resize(node)) return resize_stage;
  return can_pick_channels(node) ? channel_pick_stage : nullptr;
}

bool has_empty_operand(const Node& node) {
  return std::ranges::any_of(node.inputs(), [](Value input) { return input.elements() == 0; });
}

bool works_on_images(const Nodes& chain) {
  const Value result = chain.back()->output();
  const auto fits = [&](Value operand) { return is_image_operand(operand, result.shape()); };
  return fits(result) && std::ranges::all_of(Subgraph(chain).inputs(), fits);
}

// Works from the outputs back. A node joins a chain if nothing else reads it, and if it has the chain's shape, so
// that no element is computed twice. Tails are gathered in reverse.
std::vector<Unit> find_units(const Subgraph& offered) {
  std::vector<Unit> units;
  std::unordered_map<const Node*, size_t> chain_of;
  const auto chain_reading = [&](const Node& node) -> Unit* {
    if (node.output_count() != 1 || node.uses().empty() || !chain_of.contains(node.uses()[0].node)) return nullptr;
    const size_t index = chain_of[node.uses()[0].node];
    const auto is_in_chain = [&](const Use& use) { return chain_of.contains(use.node) && chain_of[use.node] == index; };
    const bool fits = std::ranges::all_of(node.uses(), is_in_chain) &&
                      node.output().shape() == units[index].tail[0]->output().shape();
    return fits ? &units[index] : nullptr;
  };

  for (const auto& next : offered.nodes() | std::views::reverse) {
    Node& node = *next;
    if (!Program::supports(node)) {
      units.push_back({&node, {}, stage_maker(node)});
      continue;
    }
    Unit* chain = chain_reading(node);
    if (chain == nullptr || std::ssize(chain->tail) == Program::kMaxNodes) chain = &units.emplace_back();
    chain->tail.push_back(&node);
    chain_of[&node] = chain - units.data();
  }

  // With the chains complete, each takes the last layer that only it reads.
  for (Unit& layer : units) {
    Unit* chain = layer.make_stage != nullptr && layer.tail.empty() ? chain_reading(*layer.main) : nullptr;
    if (chain == nullptr || chain->main != nullptr || !works_on_images({chain->tail.rbegin(), chain->tail.rend()}))
      continue;
    // The chain works in place, on the layer's result.
    if (size_of(layer.main->output().dtype()) != size_of(chain->tail[0]->output().dtype())) continue;
    std::swap(chain->main, layer.main);
    std::swap(chain->make_stage, layer.make_stage);
  }
  std::erase_if(units, [](const Unit& unit) { return unit.main == nullptr && unit.tail.empty(); });
  for (Unit& unit : units) std::ranges::reverse(unit.tail);
  std::ranges::reverse(units);
  return units;
}

}  // namespace dunnock::cpu
