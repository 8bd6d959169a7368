// TFLite's sparse weights. The axes, and the axes of blocks, are traversed in a stated order, and each level is dense
// or is compressed like the rows of a CSR matrix.
#pragma once

#include "formats/tflite/file.h"

namespace dunnock::tflite {

// `values` and `sparsity` lie in `file`. The tensor is made dense when it is read, and faults show then.
ConstantPtr sparse_constant(const TensorType& type, const schema::SparsityParameters& sparsity, const FileBytes& file,
                            std::string_view values);

}  // namespace dunnock::tflite
