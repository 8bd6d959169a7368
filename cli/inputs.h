// Turns -i and --shape into tensors.
#pragma once

#include "commands.h"

namespace dunnock::cli {

// A picture or a sound is fitted to the input.
media::Prepared load_file(const std::string& path, const TensorInfo& wanted, const media::ImageOptions& options);

std::string lower_case(std::string word);

// A name from the model as the name of one file, whatever characters it has.
std::string file_stem_for(const std::string& name);

// The model's inputs, with the shapes that --shape gives.
std::vector<TensorInfo> shaped_inputs(const std::vector<TensorInfo>& declared, const Arguments& arguments);
// The type with an open first dimension taken as 1, or nothing if another one is open.
std::optional<TensorType> concrete_type(const TensorInfo& input);

// Says on standard error what was done to pictures and sounds. With `may_invent`, inputs that have no file get seeded
// values: floats from 0 to 1, and ones for the rest.
std::vector<Tensor> load_inputs(const std::vector<TensorInfo>& declared, const Arguments& arguments, bool may_invent);

}  // namespace dunnock::cli
