// The matrices of a batched product, and their division between tasks.
#pragma once

#include "core/axes.h"
#include "core/integer.h"
#include "graph/graph.h"
#include "ops/matmul.h"

namespace dunnock::cpu {

// Splits the rows of a stack of matrices evenly between tasks, and calls visit(matrix, rows) for this task's share.
template <class Visit>
void for_each_matrix(int64_t matrices, int64_t height, int task, int tasks, Visit visit) {
  const Range share = share_of(matrices * height, task, tasks);
  for (int64_t row = share.begin; row < share.end; row += height - row % height) {
    visit(row / height, Range{row % height, std::min(height, row % height + share.end - row)});
  }
}

// True for one row times a matrix that the run computes, where packing that would cost more than the product.
inline bool reads_matrix_once(const Node& product) {
  const Value b = product.input(1);
  return product.as<MatMul>() && !is_weight(b) && product.input(0).dim(-1) > 1 &&
         product.input(0).shape().product(b.rank() - 2, product.input(0).rank() - 1) == 1;
}

// Against one matrix, all of a is one tall matrix.
class MatrixStack {
 public:
  // Some rows of one product. Rows count through all matrices of an operand.
  struct Share {
    int64_t a_row;
    int64_t b_matrix;
    int64_t c_row;
    int64_t rows;
  };

  explicit MatrixStack(const Node& product) {
    const Shape& a = product.input(0).shape();
    const Shape& b = product.input(1).shape();
    const int leading = b.size() - 2;
    batch_ = product.output().shape().range(0, leading);
    a_strides_ = broadcast_strides(a.range(0, leading));
    b_strides_ = broadcast_strides(b.range(0, leading));
    height_ = a.product(leading, a.size() - 1);
  }

  int64_t rows() const { return batch_.product() * height_; }

  template <class Visit>
  void for_each_matrix(int task, int tasks, Visit visit) const {
    cpu::for_each_matrix(batch_.product(), height_, task, tasks, [&](int64_t matrix, Range rows) {
      const Dims index = index_at(matrix, batch_);
      visit(Share{offset_of(index, a_strides_) * height_ + rows.begin, offset_of(index, b_strides_),
                  matrix * height_ + rows.begin, rows.size()});
    });
  }

 private:
  Shape batch_;
  Dims a_strides_;
  Dims b_strides_;
  int64_t height_;
};

}  // namespace dunnock::cpu
