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

// The samples and folders in a folder, sorted. Hidden files, and notes and labels beside the samples, are left out.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);
// The files at any depth.
std::vector<std::filesystem::path> list_samples(const std::filesystem::path& path, int depth = 0);

}  // namespace dunnock::cli
