// Matmul, convolution and the gradient of their weights, each as the operands of one matrix product.
#include <CL/cl_half.h>

#include <bit>

#include "backends/opencl/gemm.h"
#include "backends/opencl/operations.h"
#include "backends/opencl/rows.h"
#include "backends/opencl/windows.h"

namespace dunnock::opencl {
namespace {

Code with_bias(Renderer& r, const Node& node, const Code& row, const Code& column) {
  return fmt::format("{}(({}) * {} + {}, sum{});", r.writer(), row, node.output().dim(-1), column,
                     node.input_count() > 2 ? fmt::format(" + {}({})", r.reader(node.input(2)), column) : "");
}

// Entry `k` of a column, for weights that are one matrix. A constant is stored with its rows along k.
Code weight(Renderer& r, Value weights, int64_t columns, bool is_transposed, const Code& column) {
  const int64_t depth = weights.elements() / columns;
  const Form form = {is_transposed ? columns : depth, is_transposed ? depth : columns, is_transposed,
                     r.target().precision};
  if (weights.is_constant()) return fmt::format("return {}(k * {} + {});", r.weights(weights, form), columns, column);
  return fill(is_transposed ? "return $w(($column) * $depth + k);" : "return $w(k * $columns + $column);",
              {{"w", r.reader(weights)}, {"column", column}, {"depth", depth}, {"columns", columns}});
}

bool is_half(const Group& group, Value weights) {
  return weights.is_constant() && group.target->precision == DNK_FLOAT16;
}

void matmul(Group& group, const Node& node) {
  const Value a = node.input();
  const Value b = node.input(1);
  const Value y = node.output();
  const bool is_transposed = node.attributes().integer("transpose_b") != 0;
  const int64_t depth = a.dim(-1);
  const int64_t columns = y.dim(-1);
  const bool is_one_matrix = b.elements() == depth * columns;
  const int64_t rows = is_one_matrix ? y.elements() / columns : y.dim(-2);
  const auto matrix_of = [&](Value x) {
    const Ints batches = y.shape();
    return is_one_matrix ? "0" : offset_of("batch", {batches.begin(), batches.end() - 2}, broadcast_strides(x.shape()));
  };
  multiply(group,
           {y.elements() / rows / columns, rows, columns, depth, true,
            is_transposed && !(is_one_matrix && b.is_constant()), is_one_matrix && is_half(group, b),
            [&](Renderer& r) { return fmt::format("return {}({} + m * {} + k);", r.reader(a), matrix_of(a), depth); },
            [&](Renderer& r) {
              if (is_one_matrix) return weight(r, b, columns, is_transposed, "n");
              return fmt::format("return {}({} + n * {} + k * {});", r.reader(b), matrix_of(b),
                                 is_transposed ? depth : 1, is_transposed ? 1 : columns);
            },
            [&](Renderer& r) { return with_bias(r, node, fmt::format("batch * {} + m", rows), "n"); }});
}

// What an output pixel reads at one entry of its filter, in the group `batch`.
Code patch(Renderer& r, const Node& node, Value result, const Code& output, const Code& entry) {
  const Value x = node.input();
  const int64_t channels = x.dim(-1) / node.attributes().integer("groups");
  return fill("$find return is_inside ? $x(pixel * $all + batch * $channels + $entry % $channels) : 0;",
              {{"find", find_pixel(plugin::Window(node.attributes()), x.shape(), result.shape(), output,
                                   fmt::format("{} / {}", entry, channels), node.op() == "conv_transpose")},
               {"x", r.reader(x)},
               {"all", x.dim(-1)},
               {"channels", channels},
               {"entry", entry}});
}

void convolution(Group& group, const Node& node) {
  const Value filters = node.input(1);
  const Value y = node.output();
  const int64_t groups = node.attributes().integer("groups");
  if (groups > 1 && filters.dim(-1) == 1) return depthwise(group, node);
  const int64_t columns = y.dim(-1) / groups;
  const Code column = fmt::format("batch * {} + n", columns);
  multiply(group,
           {groups, y.elements() / y.dim(-1), columns, filters.elements() / y.dim(-1), true, !filters.is_constant(),
            is_half(group, filters), [&](Renderer& r) { return patch(r, node, y, "m", "k"); },
            [&](Renderer& r) { return weight(r, filters, y.dim(-1), true, column); },
            [&](Renderer& r) { return with_bias(r, node, "m", column); }});
}

void weight_gradient(Group& group, const Node& node) {
  const Value dy = node.input(1);
  const int64_t filters = dy.dim(-1);
  const int64_t pixels = dy.elements() / filters;
  const int64_t groups = node.attributes().integer("groups");
  const int64_t entries = node.output().elements() / filters;
  const auto sum_pixels = [&](int64_t rows, size_t output, const std::function<Code(Renderer&)>& term) {
    reduce_rows(group, {rows, pixels, false, DNK_FLOAT32, "add", term,
                        [&](Renderer& r) { return r.output(output) + "[row] = total;"; }});
  };
  const auto slope = [&](Renderer& r) { return fmt::format("{0}(j * {1} + row % {1})", r.reader(dy), filters); };
  if (groups > 1 && node.output().dim(-2) == 1) {
    sum_pixels(entries * filters, 0, [&](Renderer& r) {
      return fmt::format("{0}(row % {1} / {2}, row / {1}, j) * {3}",
                         r.function("float", "batch, m, k", patch(r, node, dy, "k", "m")), filters, filters / groups,
                         slope(r));
    });
  } else {
    const Code column = fmt::format("batch * {} + n", filters / groups);
    multiply(group, {groups, entries, filters / groups, pixels, false, false, false,
                     [&](Renderer& r) { return patch(r, node, dy, "k", "m"); },
                     [&](Renderer& r) { return fmt::format("return {}(k * {} + {});", r.reader(dy), filters, column); },
                     [&](Renderer& r) { return fmt::format("{}[m * {} + {}] = sum;", r.output(), filters, column); }});
  }
  if (!node.output(1).readers().empty()) sum_pixels(filters, 1, slope);
}

}  // namespace

void Form::prepare(const float* stored, void* prepared) const {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const float x = stored[row * columns + column];
      const int64_t at = is_transposed ? column * rows + row : row * columns + column;
      const auto bits = std::bit_cast<uint32_t>(x);
      if (dtype == DNK_FLOAT32) {
        static_cast<float*>(prepared)[at] = x;
      } else {
        static_cast<uint16_t*>(prepared)[at] = dtype == DNK_FLOAT16 ? cl_half_from_float(x, CL_HALF_RTE)
                                               : std::isnan(x)      ? 0x7fc0
                                                                    : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
      }
    }
  }
}

Operations product_operations() {
  return {{"matmul", Reads::from_memory, nullptr, matmul, false, false, Operation::kFloat},
          {"conv", Reads::from_memory, nullptr, convolution, false, false, Operation::kFloat},
          {"conv_transpose", Reads::from_memory, nullptr, convolution, false, false, Operation::kFloat},
          {"weight_gradient", Reads::from_memory, nullptr, weight_gradient, false, true, Operation::kFloat}};
}

}  // namespace dunnock::opencl
