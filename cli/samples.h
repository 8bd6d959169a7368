// Turns --data into samples.
#pragma once

#include "commands.h"

namespace dunnock::cli {

struct Samples {
  int64_t count;
  SampleSource next;
};

// The path is a folder with a file or a folder for each sample, or one file. In a sample's folder, each input has a
// file of its name. A .npy file may hold many samples, along a first axis.
Samples open_samples(const std::vector<TensorInfo>& declared, const Arguments& arguments);

}  // namespace dunnock::cli
