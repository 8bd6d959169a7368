// Ops that read or write at computed positions.
#include "backends/opencl/operations.h"

namespace dunnock::opencl {
namespace {

Code gather(Renderer& r, const Node& node) {
  const AroundAxis from(node.input().shape(), node.attributes().integer("axis"));
  const Ints to = {from.outer, node.input(1).elements(), from.inner};
  return fill(
      "return $x(($row * $length + $index) * $inner + $column);",
      {{"x", r.reader(node.input())},
       {"row", coordinate("i", to, 0)},
       {"length", from.length},
       {"index", r.checked(fmt::format("{}({})", r.reader(node.input(1)), coordinate("i", to, 1)), from.length)},
       {"inner", from.inner},
       {"column", coordinate("i", to, 2)}});
}

Code flat_index(Renderer& r, const Node& node) {
  const Ints lengths = node.attributes().integers("lengths");
  const Ints strides = node.attributes().integers("strides");
  Code sum = "(long)" + offset_of("i", node.output().shape(), node.attributes().integers("position_strides"));
  for (size_t entry = 0; entry < lengths.size(); ++entry) {
    const Code index = fmt::format("{}(i * {} + {})", r.reader(node.input()), lengths.size(), entry);
    sum += fmt::format(" + {} * {}L", r.checked(index, lengths[entry]), strides[entry]);
  }
  return fmt::format("return {};", sum);
}

const char* refuse_flat_index(const Node& node) {
  const Ints lengths = node.attributes().integers("lengths");
  return std::ranges::contains(lengths, 0) ? "it takes no empty tensors" : nullptr;
}

// A work-item takes one column through all updates, which keeps their order.
void scatter(Group& group, const Node& node) {
  const Value x = node.input();
  Renderer copy(group);
  copy.for_each(x.elements(), fill("$y[i] = $x(i);", {{"y", copy.output()}, {"x", copy.reader(x)}}));
  constexpr std::string_view kKinds[] = {"add", "sub", "mul", "div", "min", "max"};
  const bool replaces = node.attributes().integer("replaces") != 0;
  Renderer r(group);
  r.for_each(x.dim(1),
             fill(R"(for (uint j = 0; j < $count; ++j) {
  const uint at = $row * $columns + i;
  const $type a = $y[at], b = $update(j * $columns + i);
  $y[at] = $joined;
})",
                  {{"count", node.input(1).elements()},
                   {"row", r.checked(r.reader(node.input(1)) + "(j)", x.dim(0))},
                   {"columns", x.dim(1)},
                   {"type", type_name(x.dtype())},
                   {"y", r.output()},
                   {"update", r.reader(node.input(2))},
                   {"joined", replaces ? "b" : combination(kKinds[node.attributes().integer("kind")], x.dtype())}}));
}

// Each element counts those that come before it.
void arg_sort(Group& group, const Node& node) {
  Renderer r(group);
  r.for_each(node.input().elements(), fill(R"(const uint own = i % $length;
const $type a = $x(i);
uint rank = 0;
for (uint j = 0; j < $length; ++j) {
  const $type b = $x(i - own + j);
  const bool is_tie = a == b || (a != a && b != b);
  rank += is_tie ? j < own : (b > a || b != b) == $descending;
}
if (rank < $count) $y(i / $length * $count + rank, own);)",
                                           {{"length", node.input().dim(-1)},
                                            {"type", type_name(node.input().dtype())},
                                            {"x", r.reader(node.input())},
                                            {"descending", node.attributes().integer("descending")},
                                            {"count", node.attributes().integer("count")},
                                            {"y", r.writer()}}));
}

const char* refuse_sort(const Node& node) {
  return node.input().dim(-1) > 8192 ? "it sorts up to 8,192 entries" : nullptr;
}

}  // namespace

Operations indexing_operations() {
  return {{"gather", Reads::repeatedly, gather},
          {.name = "flat_index", .reads = Reads::once, .element = flat_index, .refusal = refuse_flat_index},
          {"scatter", Reads::from_memory, nullptr, scatter, false, true, Operation::kNumbers},
          {"arg_sort", Reads::from_memory, nullptr, arg_sort, false, false, Operation::kNumbers, refuse_sort}};
}

}  // namespace dunnock::opencl
