// Resizing. Every method and coordinate convention comes down to a table of taps for each axis.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace dunnock {

// Output i is the sum, over t < per_output, of weights[i * per_output + t] * input[indices[i * per_output + t]].
// With one tap per output there are no weights, and elements are copied.
struct Taps {
  int64_t per_output = 1;
  std::vector<int32_t> indices;
  std::vector<float> weights;

  int64_t outputs() const { return std::ssize(indices) / per_output; }
};

// Where output i lies, in units of input indices.
using Coordinate = std::function<double(int64_t)>;

struct Filter {
  bool cubic = false;  // Linear otherwise.
  double cubic_a = -0.75;
  double stretch = 1;            // Above 1 it widens the filter, against aliasing.
  bool exclude_outside = false;  // Drops the taps outside the input, rather than repeating its edge.
};

// `index` gives whole numbers.
Taps nearest_taps(int64_t inputs, int64_t outputs, const Coordinate& index);
Taps filter_taps(int64_t inputs, int64_t outputs, const Coordinate& coordinate, const Filter& filter = {});

struct Resize final : Op {
  // One entry for each axis; null leaves the axis as it is.
  using AxisTaps = std::vector<std::shared_ptr<const Taps>>;
  using Attributes = AxisTaps;

  explicit Resize(AxisTaps taps) : taps(std::move(taps)) {}
  std::string_view name() const override { return "resize"; }
  std::vector<Attribute> list_attributes() const override;
  Digest identity() const override;
  Types infer(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;

  AxisTaps taps;
};

// Resizes the listed axes. Those whose taps change nothing are left out.
Value resize(Value x, const std::vector<std::pair<int, Taps>>& axes);

}  // namespace dunnock
