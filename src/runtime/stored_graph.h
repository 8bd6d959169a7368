// An optimised graph as bytes for the disk cache, which only the same build reads, for the same model.
//
// Constants keep their identities and recipes, and those of the model's files are only referred to.
#pragma once

#include <optional>

#include "formats/model_source.h"
#include "runtime/stage_notes.h"

namespace dunnock {

// Nothing if it has an op with no stored form, or large constants that the model's files do not hold.
std::optional<std::string> store_graph(const Graph& graph, const StageNotes& notes, const ModelFiles& model);
// Fills an empty graph.
StageNotes restore_graph(std::string_view stored, const ModelFiles& model, Graph& graph);

}  // namespace dunnock
