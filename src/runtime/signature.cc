#include "runtime/signature.h"

#include "core/check.h"

namespace dunnock {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.data() == nullptr || b.data() == nullptr) return false;  // It lies on a device.
  return std::max(a.data(), b.data()) < std::min(a.data() + a.bytes().size(), b.data() + b.bytes().size());
}

}  // namespace

std::string to_string(const TensorInfo& info) {
  const auto show = [](int64_t size) { return size < 0 ? "?" : std::to_string(size); };
  return text("{}[{}]", info.dtype, info.has_shape ? join(info.shape, ",", show) : "...");
}

bool TensorInfo::is_concrete() const {
  return has_shape && std::ranges::none_of(shape, [](int64_t size) { return size < 0; });
}

std::string quoted_names(const std::vector<TensorInfo>& tensors) {
  return join(tensors, ", ", [](const TensorInfo& info) { return text("'{}'", info.name); });
}

size_t position_of_input(const std::vector<TensorInfo>& declared, std::string_view name) {
  const auto found = std::ranges::find(declared, name, &TensorInfo::name);
  if (found == declared.end()) fail("there is no input named '{}'; the inputs are {}", name, quoted_names(declared));
  return found - declared.begin();
}

void check_input_count(const std::vector<TensorInfo>& declared, size_t given) {
  if (given != declared.size())
    fail("it takes {} input(s), {}, but got {}", declared.size(), quoted_names(declared), given);
}

void check_input(const TensorInfo& declared, const TensorType& given) {
  require(given.dtype == declared.dtype, "input '{}' has the wrong type: it takes {}, but got {}; convert it to {}",
          declared.name, declared, given, declared.dtype);
  const auto fits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  require(!declared.has_shape || std::ranges::equal(declared.shape, given.shape, fits),
          "input '{}' has the wrong shape: it takes {}, but got {}", declared.name, declared, given);
}

void check_bound_outputs(const std::vector<TensorInfo>& declared, std::span<const TensorType> types,
                         std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  require(outputs.size() == types.size(), "it has {} output(s), but {} were bound", types.size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    require(output.type() == types[i], "output '{}' is {}, but the bound tensor is {}", declared[i].name, types[i],
            output.type());
    const auto overlaps = [&](const Tensor& other) { return overlap(output, other); };
    require(std::ranges::none_of(inputs, overlaps) && std::ranges::none_of(outputs.first(i), overlaps),
            "the tensor bound to output '{}' shares memory with another argument", declared[i].name);
  }
}

}  // namespace dunnock
