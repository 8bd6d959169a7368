// The predicted memory of a job, for people and as JSON.
#pragma once

#include "dunnock/memory.h"
#include "json.h"

namespace dunnock::cli {

void print_memory(const MemoryReport& memory);
Json json_of_memory(const MemoryReport& memory);

}  // namespace dunnock::cli
