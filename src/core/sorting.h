// One copy of the code for a stable sort, where each use of the standard one would add several kilobytes.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace dunnock {

// The positions of the keys, in the order in which they rise.
std::vector<size_t> rising_order(const std::vector<double>& keys);

// `key` gives a number for an item, and is asked once. Items with equal keys keep their order.
template <class T, class Key>
void sort_rising(std::vector<T>& items, Key key) {
  std::vector<double> keys(items.size());
  std::ranges::transform(items, keys.begin(),
                         [&](const T& item) { return static_cast<double>(std::invoke(key, item)); });
  std::vector<T> before(items.size());
  before.swap(items);
  std::ranges::transform(rising_order(keys), items.begin(),
                         [&](size_t position) { return std::move(before[position]); });
}

template <class T, class Key>
void sort_falling(std::vector<T>& items, Key key) {
  sort_rising(items, [&](const T& item) { return -static_cast<double>(std::invoke(key, item)); });
}

}  // namespace dunnock
