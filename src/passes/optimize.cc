#include "dunnock/report.h"
#include "passes/passes.h"
#include "passes/quantized_pattern.h"

namespace dunnock {

namespace {

// Calls run(name, pass) for each rewrite in turn. That returns false if it changed nothing.
template <class Run>
void rewrite_with(Run run) {
#define DUNNOCK_PASS(pass) run(#pass, pass)
  DUNNOCK_PASS(simplify);
  // Patterns compare values, so equal ones must be the same first.
  DUNNOCK_PASS(merge_common_subexpressions);
  DUNNOCK_PASS(recognize_activations);
  DUNNOCK_PASS(recognize_norms);
  DUNNOCK_PASS(spell_out_group_norms);
  DUNNOCK_PASS(share_repeated_heads);
  DUNNOCK_PASS(merge_views);
  if (DUNNOCK_PASS(recognize_attention)) DUNNOCK_PASS(merge_views);
  if (DUNNOCK_PASS(choose_layouts)) DUNNOCK_PASS(merge_views);
  bool has_new_views = DUNNOCK_PASS(hoist_elementwise);
  DUNNOCK_PASS(recognize_moments);
  DUNNOCK_PASS(merge_channel_factors);
  DUNNOCK_PASS(fold_affine);
  DUNNOCK_PASS(shrink_pointwise_layers);
  DUNNOCK_PASS(fold_padding);
  const bool has_new_forms = DUNNOCK_PASS(reduce_to_common_forms);
  if (DUNNOCK_PASS(undilate_convolutions) || has_new_forms) {
    DUNNOCK_PASS(merge_views);
    DUNNOCK_PASS(hoist_elementwise);
    has_new_views = true;
  }
  if (has_new_views) DUNNOCK_PASS(merge_views);
  DUNNOCK_PASS(fold_constants);
  DUNNOCK_PASS(merge_common_subexpressions);
#undef DUNNOCK_PASS
}

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  rewrite_with([&](const char* name, auto) {
    if (!std::ranges::contains(names, name)) names.emplace_back(name);
    return false;
  });
  return names;
}

void optimize(Graph& graph, bool rewrite, std::span<const std::string> skipped) {
  remove_dead_code(graph);
  widen_half_floats(graph);
  if (has_quantization(graph)) {
    // Each of them counts readers, so none may leave a dead one to the next.
    for (const auto pass : {move_quantization, choose_signs, form_integer_layers, form_integer_results}) {
      pass(graph);
      remove_dead_code(graph);
    }
  }
  if (!rewrite) return;
  rewrite_with([&](const char* name, auto pass) { return !std::ranges::contains(skipped, name) && pass(graph); });
  remove_dead_code(graph);
  unshare_weight_views(graph);
}

}  // namespace dunnock
