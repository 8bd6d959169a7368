// Lookups in large tables, such as embeddings, which stay in the model's file.
#pragma once

#include "plan/kernel.h"

namespace dunnock {

// Compiles them. They read the file's mapping, or if `leaves_nothing` is set, copy each row from the file.
void compile_lookups(Graph& graph, bool leaves_nothing);

}  // namespace dunnock
