// Sets of the numbers from 0, which can be joined.
#pragma once

#include <numeric>
#include <vector>

namespace dunnock {

class DisjointSets {
 public:
  explicit DisjointSets(int count) : parents_(count) { std::ranges::iota(parents_, 0); }

  // The same for all members of a set.
  int root(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void join(int a, int b) { parents_[root(a)] = root(b); }

 private:
  std::vector<int> parents_;
};

}  // namespace dunnock
