// Depthwise convolution, pools and resizing.
#include "backends/opencl/windows.h"

#include "backends/opencl/operations.h"

namespace dunnock::opencl {
namespace {

using plugin::Window;

// Neighbours along a row share the weights, and most of their inputs.
constexpr int64_t kDepthwisePixels = 4;

Ints pixels_of(Ints shape) {
  shape.pop_back();
  return shape;
}

// Runs `body` for the taps of pixel `output`, with the position of their first channel in `at`.
Code for_taps(const Node& node, const Value& image, const Value& result, const Code& output, const Code& body,
              bool is_spread = false) {
  const Window window(node.attributes());
  return fill("for (uint tap = 0; tap < $taps; ++tap) {\n$find\nconst uint at = pixel * $channels;\n$body\n}\n",
              {{"taps", product(window.size)},
               {"find", find_pixel(window, image.shape(), result.shape(), output, "tap", is_spread)},
               {"channels", image.dim(-1)},
               {"body", body}});
}

Code pool(Renderer& r, const Node& node) {
  const Value x = node.input();
  const Window window(node.attributes());
  const bool is_max = node.op() == "max_pool";
  const Code output = fmt::format("i / {}", x.dim(-1));
  Code counts = "is_inside";
  if (node.op() == "padded_average_pool") {
    counts = "true";
    for (size_t axis = 0; axis < window.size.size(); ++axis)
      counts += fmt::format(" && at{} < {}", axis, x.shape()[axis + 1] + window.pad_after[axis]);
  }
  const Code step =
      fill("count += $counts;\nif (is_inside) {\nconst float b = $x(at + i % $channels);\na = $joined;\n}",
           {{"counts", counts},
            {"x", r.reader(x)},
            {"channels", x.dim(-1)},
            {"joined", combination(is_max ? "max" : "add", DNK_FLOAT32)}});
  return fmt::format("float a = {};\nuint count = 0;\n{}return {};", is_max ? "-INFINITY" : "0",
                     for_taps(node, x, node.output(), output, step),
                     node.op().ends_with("average_pool") ? "a / count" : "a");
}

// Each element looks at the windows that it lies in, so no two work-items write to one place.
Code max_pool_gradient(Renderer& r, const Node& node) {
  const Value x = node.input();
  const Value dy = node.input(1);
  const Code winner = r.function(
      "uint", "output, channel",
      fmt::format(
          "uint best = UINT_MAX;\n{}return best;",
          for_taps(node, x, dy, "output",
                   fill("if (is_inside && (best == UINT_MAX || $x(at + channel) > $x(best))) best = at + channel;",
                        {{"x", r.reader(x)}}))));
  const Code step = fill("if (is_inside && $winner(pixel, i % $channels) == i) sum += $dy(at + i % $channels);",
                         {{"winner", winner}, {"channels", x.dim(-1)}, {"dy", r.reader(dy)}});
  return fmt::format("float sum = 0;\n{}return sum;",
                     for_taps(node, dy, x, fmt::format("i / {}", x.dim(-1)), step, true));
}

Code resize(Renderer& r, const Node& node) {
  const Ints taps = node.attributes().integers("taps");
  const Ints indices = node.attributes().integers("indices");
  const std::vector<double> weights = node.attributes().reals("weights");
  const Code index_table = r.table(std::vector<uint32_t>(indices.begin(), indices.end()));
  const Code weight_table = weights.empty() ? "" : r.table(std::vector<float>(weights.begin(), weights.end()));
  const Ints shape = node.output().shape();
  const Ints strides = strides_of(node.input().shape());
  Code loops;
  Code source = "0";
  Code weight = "1";
  int64_t first_index = 0;
  int64_t first_weight = 0;
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    Code at = coordinate("i", shape, axis);
    if (taps[axis] > 1) {
      loops += fmt::format("for (uint j{0} = 0; j{0} < {1}; ++j{0})\n", axis, taps[axis]);
      at = fmt::format("{} * {} + j{}", at, taps[axis], axis);
      weight += fmt::format(" * {}[{} + {}]", weight_table, first_weight, at);
      first_weight += taps[axis] * shape[axis];
    }
    if (taps[axis] > 0) at = fmt::format("{}[{} + {}]", index_table, first_index, at);
    first_index += taps[axis] * shape[axis];
    source += fmt::format(" + {} * {}", at, strides[axis]);
  }
  const Code element = fmt::format("{}({})", r.reader(node.input()), source);
  return weights.empty() ? fmt::format("return {};", element)
                         : fmt::format("float sum = 0;\n{}sum += {} * {};\nreturn sum;", loops, weight, element);
}

const char* refuse_resize(const Node& node) {
  const bool blends = std::ranges::max(node.attributes().integers("taps")) > 1;
  return blends && node.input().dtype() != DNK_FLOAT32 ? "it interpolates float32 only" : nullptr;
}

}  // namespace

Code find_pixel(const Window& window, const Ints& image, const Ints& result, const Code& output, const Code& tap,
                bool is_spread) {
  const Ints pixels = pixels_of(result);
  Code code = fmt::format("uint pixel = {};\nbool is_inside = true;\n", coordinate(output, pixels, 0));
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    code += fill(is_spread ? "const int at$axis = (int)$output + $pad - (int)$tap * $dilation;\n"
                             "is_inside &= (uint)at$axis % $stride == 0 && (uint)at$axis < $length * $stride;\n"
                             "pixel = pixel * $length + (uint)at$axis / $stride;\n"
                           : "const int at$axis = (int)($output * $stride + $tap * $dilation) - $pad;\n"
                             "is_inside &= (uint)at$axis < $length;\n"
                             "pixel = pixel * $length + at$axis;\n",
                 {{"axis", static_cast<int64_t>(axis)},
                  {"output", coordinate(output, pixels, axis + 1)},
                  {"tap", coordinate(tap, window.size, axis)},
                  {"stride", window.stride[axis]},
                  {"dilation", window.dilation[axis]},
                  {"pad", window.pad_before[axis]},
                  {"length", image[axis + 1]}});
  }
  return code;
}

void depthwise(Group& group, const Node& node) {
  Renderer r(group);
  const Value x = node.input();
  const Value filters = node.input(1);
  const Value y = node.output();
  const Window window(node.attributes());
  const int64_t taps = product(window.size);
  const int64_t width = y.dim(-2);
  const int64_t pixels = std::min(kDepthwisePixels, width);
  const Code weight = filters.is_constant()
                          ? fmt::format("{}(tap * {} + filter)", r.weights(filters, {y.dim(-1), taps, true}), y.dim(-1))
                          : fmt::format("{}(filter * {} + tap)", r.reader(filters), taps);
  const Code tapped =
      r.function("float", "output, tap, channel",
                 fmt::format("{}return is_inside ? {}(pixel * {} + channel) : 0;",
                             find_pixel(window, x.shape(), y.shape(), "output", "tap", node.op() == "conv_transpose"),
                             r.reader(x), x.dim(-1)));
  r.for_each(y.elements() / width * ceil_div(width, pixels),
             fill(R"(const uint filter = i % $filters, run = i / $filters;
const uint row = run / $runs * $width, column = run % $runs * $pixels;
float sums[$pixels] = {0};
for (uint tap = 0; tap < $taps; ++tap) {
  const float weight = $weight;
  #pragma unroll
  for (uint j = 0; j < $pixels; ++j)
    sums[j] = fma($x(row + min(column + j, $width - 1u), tap, filter / $multiplier), weight, sums[j]);
}
#pragma unroll
for (uint j = 0; j < $pixels; ++j) {
  if (column + j < $width) $y((row + column + j) * $filters + filter, sums[j]$bias);
})",
                  {{"filters", y.dim(-1)},
                   {"runs", ceil_div(width, pixels)},
                   {"width", width},
                   {"pixels", pixels},
                   {"taps", taps},
                   {"weight", weight},
                   {"x", tapped},
                   {"multiplier", y.dim(-1) / x.dim(-1)},
                   {"y", r.writer()},
                   {"bias", node.input_count() > 2 ? fmt::format(" + {}(filter)", r.reader(node.input(2))) : ""}}));
}

Operations window_operations() {
  Operations all = {{.name = "resize", .reads = Reads::repeatedly, .element = resize, .refusal = refuse_resize},
                    {.name = "max_pool_gradient",
                     .reads = Reads::from_memory,
                     .element = max_pool_gradient,
                     .types = Operation::kFloat}};
  for (const char* name : {"max_pool", "sum_pool", "average_pool", "padded_average_pool"})
    all.push_back({.name = name, .reads = Reads::repeatedly, .element = pool, .types = Operation::kFloat});
  return all;
}

}  // namespace dunnock::opencl
