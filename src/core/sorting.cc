#include "core/sorting.h"

#include <numeric>

namespace dunnock {

std::vector<size_t> rising_order(const std::vector<double>& keys) {
  std::vector<size_t> order(keys.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return keys[a] < keys[b]; });
  return order;
}

}  // namespace dunnock
