// Loads plug-ins, from the install folder or from a path that the user gives and from nowhere else.
#pragma once

#include <string>
#include <vector>

#include "dunnock/plugin.h"

namespace dunnock::hosting {

// Loads the installed plug-in of this name if need be. Null if there is none.
const dnk_backend* find_backend(std::string_view name);
// Those that are loaded or installed.
std::vector<std::string> backend_names();

}  // namespace dunnock::hosting
