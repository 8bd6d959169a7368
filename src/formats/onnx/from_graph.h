// The one table from primitives to ONNX operators.
#pragma once

#include "formats/onnx/proto.h"
#include "graph/graph.h"

namespace dunnock::onnx {

// The graph has been through prepare_for_export. Throws, with its name, at a node that has no ONNX form.
ModelProto model_from_graph(const Graph& graph);

}  // namespace dunnock::onnx
