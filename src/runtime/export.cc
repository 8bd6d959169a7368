#include "runtime/export.h"

#include "core/check.h"
#include "formats/export.h"
#include "formats/model_source.h"
#include "ops/quantize.h"
#include "passes/passes.h"

namespace dunnock {

Model as_onnx(const Model& model, std::span<const Tensor> inputs) {
  if (is_onnx(model)) return model;
  const ModelSource& source = model.source();
  return with_context([&] { return source.label; },
                      [&] {
                        const std::vector<std::string> blockers = model.blockers();
                        if (!blockers.empty()) unsupported("{}", join(blockers, "; "));
                        if (!source.initial_state().empty())
                          unsupported("it keeps state from run to run, which an ONNX file cannot");
                        Graph graph;
                        Values arguments;
                        for (size_t i = 0; i < inputs.size(); ++i)
                          arguments.push_back(graph.add_input(model.inputs()[i].name, inputs[i].type()));
                        std::vector<std::string> names;
                        for (const TensorInfo& output : model.outputs()) names.push_back(output.name);
                        try {
                          Lowering lowering(graph);
                          const Values results = source.lower(lowering, arguments, names);
                          for (size_t i = 0; i < names.size(); ++i) graph.add_output(names[i], results[i]);
                        } catch (const NeedsValue&) {
                          unsupported("a shape or a branch depends on its data, so it cannot be written as ONNX");
                        }
                        for (const Node* node : graph.topological_order()) {
                          const bool is_quantized =
                              (node->as<Dequantize>() || node->as<DynamicQuantize>()) && !node->is_constant();
                          require(!is_quantized, "it is quantised already; start from its float version");
                        }
                        prepare_for_export(graph, has_onnx_form);
                        return onnx_model_of(graph, source.label);
                      });
}

}  // namespace dunnock
