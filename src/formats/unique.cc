#include "formats/unique.h"

#include <numeric>

#include "core/element.h"
#include "ops/constants.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// Sorts the rows of a matrix, and returns the positions of each distinct row.
template <class T>
std::vector<std::vector<int64_t>> equal_rows(const Tensor& matrix) {
  const std::vector<T> values = to_vector<T>(matrix);
  const int64_t length = matrix.shape()[1];
  const auto precedes = [&](int64_t a, int64_t b) {
    const auto is_less = [](T x, T y) { return x < y || (!std::isnan(x) && std::isnan(y)); };
    return std::ranges::lexicographical_compare(std::span(values).subspan(a * length, length),
                                                std::span(values).subspan(b * length, length), is_less);
  };
  std::vector<int64_t> order(matrix.shape()[0]);
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, precedes);
  std::vector<std::vector<int64_t>> groups;
  for (const int64_t row : order) {
    if (groups.empty() || precedes(groups.back()[0], row)) groups.emplace_back();
    groups.back().push_back(row);
  }
  return groups;
}

}  // namespace

Values unique(Lowering& lowering, Value x, int64_t axis, bool sorted) {
  const Value rows = move_axis(x, axis, 0);
  const Tensor matrix = lowering.known(reshape(rows, {rows.dim(0), rows.shape().product(1, rows.rank())}));
  auto groups = is_float(x.dtype()) ? equal_rows<double>(matrix) : equal_rows<int64_t>(matrix);
  if (!sorted) std::ranges::sort(groups);
  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  std::vector<int64_t> inverse(rows.dim(0));
  for (const std::vector<int64_t>& group : groups) {
    for (const int64_t row : group) inverse[row] = std::ssize(firsts);
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  const Value kept = index_vector(x.graph(), firsts);
  return {gather(x, kept, axis), kept, index_vector(x.graph(), inverse), index_vector(x.graph(), counts)};
}

}  // namespace dunnock
