// The reference backend: it runs the evaluators of src/eval/, and is the oracle for the others.
#pragma once

#include "plan/backend.h"

namespace dunnock::ref {

std::unique_ptr<Backend> make_backend();

}  // namespace dunnock::ref
