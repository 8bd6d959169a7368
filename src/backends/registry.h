// The backends by name.
#pragma once

#include "plan/backend.h"

namespace dunnock {

// Takes whatever the backends before it decline.
constexpr std::string_view kLastResortBackend = "ref";

// Throws, with the names that exist, if there is none of this name.
std::unique_ptr<Backend> make_backend(std::string_view name, int threads, DType precision);

}  // namespace dunnock
