#include "backends/opencl/text.h"

#include <bit>

namespace dunnock::opencl {

Code fill(std::string_view pattern, std::initializer_list<Field> fields) {
  Code code;
  for (size_t mark; (mark = pattern.find('$')) != std::string_view::npos;) {
    const size_t end = std::min(pattern.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", mark + 1), pattern.size());
    const std::string_view name = pattern.substr(mark + 1, end - mark - 1);
    const Field* field = std::ranges::find(fields, name, &Field::name);
    if (field == fields.end()) throw std::logic_error(fmt::format("a kernel's source lacks '{}'", name));
    code.append(pattern.substr(0, mark)).append(field->code);
    pattern.remove_prefix(end);
  }
  return code.append(pattern);
}

Code type_name(dnk_dtype dtype) {
  constexpr const char* kNames[] = {"float", "double", "ushort", "ushort", "char",  "short", "int",
                                    "long",  "uchar",  "ushort", "uint",   "ulong", "uchar"};
  return kNames[dtype];
}

Code literal(float value) {
  return fmt::format("as_float({:#x}u)", std::bit_cast<uint32_t>(value));
}

Ints strides_of(const Ints& shape) {
  Ints strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1}, std::multiplies());
  return strides;
}

Ints broadcast_strides(const Ints& shape) {
  Ints strides = strides_of(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) strides[axis] *= shape[axis] > 1 ? 1 : 0;
  return strides;
}

Code coordinate(const Code& position, const Ints& shape, size_t axis) {
  const AroundAxis around(shape, axis);
  if (around.length == 1) return "0u";
  return fmt::format("(({}) / {}u{})", position, around.inner,
                     around.outer > 1 ? fmt::format(" % {}u", around.length) : "");
}

Code offset_of(const Code& position, const Ints& shape, const Ints& strides) {
  Ints counts;
  Ints steps;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!counts.empty() && steps.back() == strides[axis] * shape[axis]) {
      counts.back() *= shape[axis];
      steps.back() = strides[axis];
    } else {
      counts.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
  }
  Code sum = "(0u";
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    if (steps[axis] != 0)
      sum += fmt::format(" + {} * {}u", coordinate(position, counts, axis), static_cast<uint32_t>(steps[axis]));
  }
  return sum + ")";
}

Code AroundAxis::at(const Code& line, const Code& j) const {
  return fmt::format("(({0}) / {2}u * {3}u + ({0}) % {2}u + ({1}) * {2}u)", line, j, inner, length * inner);
}

}  // namespace dunnock::opencl
