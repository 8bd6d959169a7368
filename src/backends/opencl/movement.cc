// Ops that move elements without changing them.
#include "backends/opencl/operations.h"

namespace dunnock::opencl {
namespace {

constexpr size_t kPartsInLaunch = 16;

Code strided(Renderer& r, const Node& node, const Ints& strides, const Code& first = "0") {
  return fmt::format("return {}({} + {});", r.reader(node.input()), first,
                     offset_of("i", node.output().shape(), strides));
}

Code broadcast(Renderer& r, const Node& node) {
  return strided(r, node, broadcast_strides(node.input().shape()));
}

Code transpose(Renderer& r, const Node& node) {
  const Ints dense = strides_of(node.input().shape());
  Ints strides = node.attributes().integers("order");
  for (int64_t& stride : strides) stride = dense[stride];
  return strided(r, node, strides);
}

Code slice(Renderer& r, const Node& node) {
  Ints strides = strides_of(node.input().shape());
  const Ints start = node.attributes().integers("start");
  const int64_t first = std::inner_product(start.begin(), start.end(), strides.begin(), int64_t{0});
  std::ranges::transform(strides, node.attributes().integers("step"), strides.begin(), std::multiplies());
  return strided(r, node, strides, r.number(first));
}

Code pad(Renderer& r, const Node& node) {
  const std::map<std::string, const char*> rules = {
      {"constant", "if (at < 0 || at >= $n) return $fill(0);"},
      {"edge", "at = clamp(at, 0, $n - 1);"},
      {"wrap", "at = (at % $n + $n) % $n;"},
      {"reflect", "at = abs(at) % max(2 * $n - 2, 1);\nat = min(at, 2 * $n - 2 - at);"},
      {"symmetric", "at = (at < 0 ? -1 - at : at) % (2 * $n);\nat = min(at, 2 * $n - 1 - at);"}};
  const Ints from = node.input().shape();
  const Ints to = node.output().shape();
  const Ints before = node.attributes().integers("before");
  const Code filler = r.reader(node.input(1));
  Code body = "uint source = 0;\nint at;\n";
  for (size_t axis = 0; axis < from.size(); ++axis) {
    body += fmt::format("at = (int){} - {};\n", coordinate("i", to, axis), before[axis]);
    if (before[axis] != 0 || from[axis] != to[axis])
      body += fill(rules.at(node.attributes().text("mode")), {{"n", from[axis]}, {"fill", filler}});
    body += fmt::format("\nsource = source * {} + at;\n", from[axis]);
  }
  return body + fmt::format("return {}(source);", r.reader(node.input()));
}

// Each launch writes a range of the axis, from a few parts.
void concat(Group& group, const Node& node) {
  const AroundAxis whole(node.output().shape(), node.attributes().integer("axis"));
  const plugin::Values parts = node.inputs();
  int64_t first = 0;
  for (size_t next = 0; next < parts.size();) {
    Renderer r(group);
    Code choice;
    int64_t width = 0;
    for (const size_t end = std::min(next + kPartsInLaunch, parts.size()); next < end; ++next) {
      const int64_t own = parts[next].elements() / whole.outer;
      choice += fill(
          next + 1 < end ? "column < $end ? $x(row * $own + column - $start) : " : "$x(row * $own + column - $start)",
          {{"x", r.reader(parts[next])}, {"own", own}, {"start", width}, {"end", width + own}});
      width += own;
    }
    r.for_each(whole.outer * width,
               fill("const uint row = i / $width, column = i % $width;\n$y(row * $pitch + $first + column, $choice);",
                    {{"width", width},
                     {"y", r.writer()},
                     {"pitch", whole.length * whole.inner},
                     {"first", r.number(first)},
                     {"choice", choice}}));
    first += width;
  }
}

}  // namespace

Operations movement_operations() {
  return {{"reshape", Reads::in_place, nullptr, nullptr, true},
          {"broadcast", Reads::repeatedly, broadcast, nullptr, true},
          {"transpose", Reads::once, transpose, nullptr, true},
          {"slice", Reads::once, slice, nullptr, true},
          {"pad", Reads::once, pad},
          {"concat", Reads::once, nullptr, concat}};
}

}  // namespace dunnock::opencl
