// dunnock train, for a recipe whose model is a language model.
#pragma once

#include "commands.h"
#include "recipe.h"

namespace dunnock::cli {

void run_language_job(const Arguments& arguments, const Recipe& recipe);
MemoryReport language_job_memory(const Arguments& arguments, const Recipe& recipe);
std::vector<KernelRecord> profile_language_job(const Arguments& arguments, const Recipe& recipe, int repeats);

}  // namespace dunnock::cli
