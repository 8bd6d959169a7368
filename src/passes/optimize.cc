#include "passes/passes.h"
#include "passes/quantized_pattern.h"

namespace dunnock {

void optimize(Graph& graph, bool rewrite) {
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

  simplify(graph);
  // Patterns compare values, so equal ones must be the same first.
  merge_common_subexpressions(graph);
  recognize_activations(graph);
  recognize_norms(graph);
  merge_views(graph);
  if (recognize_attention(graph)) merge_views(graph);
  if (choose_layouts(graph)) merge_views(graph);
  bool has_new_views = hoist_elementwise(graph);
  fold_affine(graph);
  fold_padding(graph);
  if (reduce_to_common_forms(graph)) {
    merge_views(graph);
    hoist_elementwise(graph);
    has_new_views = true;
  }
  if (has_new_views) merge_views(graph);
  fold_constants(graph);
  merge_common_subexpressions(graph);
  remove_dead_code(graph);
  unshare_weight_views(graph);
}

}  // namespace dunnock
