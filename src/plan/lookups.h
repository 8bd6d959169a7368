// Lookups in large tables, such as embeddings, which stay in the model's file.
#pragma once

#include "plan/kernel.h"

namespace dunnock {

// Compiles them. If it `is_frugal`, none of a table ever stays in memory.
void compile_lookups(Graph& graph, bool is_frugal);

}  // namespace dunnock
