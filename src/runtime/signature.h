// Checks what a caller passes against what the model declares.
#pragma once

#include "dunnock/model.h"

namespace dunnock {

// Throws, naming the input, unless a tensor of type `given` fits it.
void check_input(const TensorInfo& declared, const TensorType& given);
// Throws, with the names that exist, if there is none of this name.
size_t position_of_input(const std::vector<TensorInfo>& declared, std::string_view name);
void check_input_count(const std::vector<TensorInfo>& declared, size_t given);
// Throws unless the outputs have these types, and each has memory that no other argument shares.
void check_bound_outputs(const std::vector<TensorInfo>& declared, std::span<const TensorType> types,
                         std::span<const Tensor> inputs, std::span<const Tensor> outputs);
// "'a', 'b'".
std::string quoted_names(const std::vector<TensorInfo>& tensors);

}  // namespace dunnock
