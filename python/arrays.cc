#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include "core/check.h"

namespace dunnock::python {
namespace {

namespace nb = nanobind;

// Indexed by DType. bfloat16 is not built into NumPy.
constexpr int kTypeNumbers[] = {NPY_FLOAT32, NPY_FLOAT64, NPY_FLOAT16, NPY_NOTYPE, NPY_INT8,   NPY_INT16, NPY_INT32,
                                NPY_INT64,   NPY_UINT8,   NPY_UINT16,  NPY_UINT32, NPY_UINT64, NPY_BOOL};

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// A new reference, since most of NumPy's functions steal one.
PyArray_Descr* new_descriptor(DType dtype) {
  return reinterpret_cast<PyArray_Descr*>(dtype_object(dtype).release().ptr());
}

DType element_type(PyArrayObject* array, const TensorInfo& wanted) {
  const int number = PyArray_TYPE(array) == NPY_LONGLONG    ? NPY_INT64
                     : PyArray_TYPE(array) == NPY_ULONGLONG ? NPY_UINT64
                                                            : PyArray_TYPE(array);
  if (const int* found = std::ranges::find(kTypeNumbers, number); found != std::end(kTypeNumbers)) {
    return static_cast<DType>(found - kTypeNumbers);
  }
  const std::string name = nb::str(nb::handle(reinterpret_cast<PyObject*>(PyArray_DESCR(array)))).c_str();
  require(name == "bfloat16", "input '{}' has the wrong type: it takes {}, but got an array of {}", wanted.name, wanted,
          name);
  return DType::bf16;
}

// Lists and numbers have no type of their own, so they take the wanted one, unless that would lose their fractions.
nb::object as_array(nb::handle value, const TensorInfo& wanted) {
  const bool is_plain = PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()) || PyFloat_CheckExact(value.ptr()) ||
                        PyLong_Check(value.ptr());
  try {
    if (nb::hasattr(value, "__dlpack__")) return nb::module_::import_("numpy").attr("from_dlpack")(value);
    nb::object array = checked(PyArray_FromAny(value.ptr(), nullptr, 0, 0, 0, nullptr));
    auto* found = reinterpret_cast<PyArrayObject*>(array.ptr());
    if (!is_plain || !(PyArray_ISINTEGER(found) || (PyArray_ISFLOAT(found) && is_float(wanted.dtype)))) return array;
    return checked(PyArray_FromAny(value.ptr(), new_descriptor(wanted.dtype), 0, 0, 0, nullptr));
  } catch (const nb::python_error& error) {
    fail("input '{}' cannot be made an array: {}", wanted.name, nb::str(error.value()).c_str());
  }
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::object dtype_object(DType dtype) {
  if (dtype == DType::bf16)
    return nb::module_::import_("numpy").attr("dtype")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  return checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(kTypeNumbers[static_cast<int>(dtype)])));
}

Tensor borrow_tensor(nb::handle value, const TensorInfo& wanted, nb::object& keeper) {
  keeper = PyArray_Check(value.ptr()) ? nb::borrow(value) : as_array(value, wanted);
  auto* array = reinterpret_cast<PyArrayObject*>(keeper.ptr());
  const DType dtype = element_type(array, wanted);
  if (!PyArray_ISCARRAY_RO(array)) {
    keeper = checked(PyArray_FromArray(array, new_descriptor(dtype), NPY_ARRAY_CARRAY_RO));
    array = reinterpret_cast<PyArrayObject*>(keeper.ptr());
  }
  return {{dtype, Shape(std::span<const int64_t>(PyArray_DIMS(array), PyArray_NDIM(array)))}, PyArray_DATA(array)};
}

bool is_writable_array(nb::handle value) {
  return PyArray_Check(value.ptr()) && PyArray_ISCARRAY(reinterpret_cast<PyArrayObject*>(value.ptr()));
}

nb::object to_array(const Tensor& tensor) {
  nb::capsule owner(new std::shared_ptr<const void>(tensor.owner()),
                    [](void* held) noexcept { delete static_cast<std::shared_ptr<const void>*>(held); });
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, new_descriptor(tensor.dtype()), tensor.shape().size(),
                                   tensor.shape().begin(), nullptr, tensor.data(), NPY_ARRAY_CARRAY, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr()) < 0)
    throw nb::python_error();
  return array;
}

}  // namespace dunnock::python
