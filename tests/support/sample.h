// A graph with seeded inputs, and the comparison of its optimised forms with the reference.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <set>

#include "dunnock/error.h"
#include "dunnock/ops.h"
#include "graph/graph.h"

namespace dunnock {

using Names = std::vector<std::string>;

class Sample {
 public:
  explicit Sample(uint32_t seed = 0) : random_(seed) {}

  // From `low` to `high`, both included.
  int64_t pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool chance(int percent) { return pick(0, 99) < percent; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[pick(0, std::ssize(choices) - 1)];
  }
  Shape shape(int rank, int64_t largest);
  Dims permutation(int rank);

  // Uniform from -1 to 1, times `scale`.
  Tensor tensor(const Shape& shape, float scale = 1);
  Value input(const Tensor& tensor);
  Value input(const Shape& shape, float scale = 1) { return input(tensor(shape, scale)); }
  Value constant(const Shape& shape, float scale = 1) { return graph.add_constant(tensor(shape, scale)); }
  // Scaled so that a convolution or a dense layer keeps the size of its input.
  Value weights(const Shape& shape);
  void output(Value value) { graph.add_output(std::to_string(graph.outputs().size()), value); }

  // The results of the graph as it is, from the reference evaluators.
  std::vector<Tensor> expected() const;
  // Optimises a copy, checks that it gives the same results, and returns the sorted names of its operations.
  Names optimized_ops() const;
  // Checks every instruction set against the reference, and that threads, cache size and sharing of memory change no
  // bit. Returns the names of the kernels of all those plans; those of `ref` start with "ref:".
  std::set<std::string> check_on_cpu(double tolerance = 1e-5) const;

  // The same, but each must give the bits of the reference once that has formed the integer operations.
  std::set<std::string> check_exactly_on_cpu() const;

  Graph graph;
  std::vector<Tensor> inputs;
  DType precision = DType::f32;

 private:
  std::set<std::string> compare_on_cpu(const std::vector<Tensor>& wanted, double tolerance) const;

  std::mt19937 random_;
};

// Finite elements differ by at most `tolerance` times the largest of them, and the others are the same.
void expect_close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5);
void expect_values(const Tensor& actual, const std::vector<double>& expected);

// Runs `check` on samples with the seeds from 0, and stops at the first that fails. DUNNOCK_SEEDS scales their number.
// False if that has left some out.
bool for_seeds(int count, const std::function<void(Sample&)>& check);

// The message of the Error that `work` throws.
std::string error_from(const std::function<void()>& work);

#define EXPECT_ERROR(statement, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, error_from([&] { statement; }))

}  // namespace dunnock
