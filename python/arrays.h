// Between NumPy arrays and tensors, with no copy where none is needed.
#pragma once

#include <nanobind/nanobind.h>

#include "dunnock/model.h"

namespace dunnock::python {

void import_numpy();

nanobind::object dtype_object(DType dtype);

// Views an array. What is not an array is converted to the type that `wanted` has, and what is not dense, aligned and
// in native byte order is copied. The tensor is valid as long as `keeper` lives.
Tensor borrow_tensor(nanobind::handle value, const TensorInfo& wanted, nanobind::object& keeper);
// The array takes a share in the tensor's memory.
nanobind::object to_array(const Tensor& tensor);

// True if borrow_tensor() would give its own memory, and that may be written.
bool is_writable_array(nanobind::handle value);

}  // namespace dunnock::python
