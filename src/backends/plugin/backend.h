// A plug-in's backend, as the core sees it.
#pragma once

#include "backends/registry.h"

namespace dunnock::hosting {

// Throws Unavailable if the machine lacks its device.
std::unique_ptr<Backend> open_backend(const dnk_backend& table, const BackendSettings& settings);

}  // namespace dunnock::hosting
