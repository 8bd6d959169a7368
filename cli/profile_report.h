// The times of a job's kernels, as a table, as JSON, as a trace and as a page.
#pragma once

#include "commands.h"

namespace dunnock::cli {

struct Profile {
  double seconds() const;

  std::string title;
  int threads;
  std::vector<KernelRecord> kernels;
  std::vector<EdgeRecord> edges = {};
  double peak_flops = 0;  // Of all threads.
};

// Of a training step.
Profile profile_recipe(const Arguments& arguments);

// Prints it, and writes the files that the arguments ask for.
void report_profile(Profile profile, const Arguments& arguments);

// It needs no other file, and runs no script. `bandwidth` is in bytes a second.
std::string profile_page(const Profile& profile, double bandwidth);

// Shortened to fit a column.
std::string node_list(const std::vector<std::string>& nodes);

}  // namespace dunnock::cli
