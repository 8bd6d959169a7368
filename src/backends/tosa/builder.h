// TOSA's operators as functions that infer their results. Views of constants are folded, since NPU tools expect
// weights that are constants themselves.
#pragma once

#include "backends/tosa/program.h"

namespace dunnock::tosa {

// Throws `what` as the reason for a refusal.
void need(bool holds, const char* what);

class Builder : public Program {
 public:
  Tensor numbers(Type type, const Ints& shape, const std::vector<double>& values);
  // With the type and the rank of `like`.
  Tensor scalar(const Tensor& like, double value);
  Tensor zero_point(Type type, int64_t value = 0) { return numbers(type, {1}, {static_cast<double>(value)}); }

  Tensor unary(Op op, const Tensor& x) { return add(op, {x}, x.type, x.shape); }
  Tensor binary(Op op, const Tensor& a, const Tensor& b);
  Tensor binary(Op op, const Tensor& a, double b) { return binary(op, a, scalar(a, b)); }
  Tensor select(const Tensor& condition, const Tensor& a, const Tensor& b);
  Tensor cast(const Tensor& x, Type type) { return x.type == type ? x : add(Op::cast, {x}, type, x.shape); }
  Tensor clamp(const Tensor& x, double low, double high);
  Tensor reduce(Op op, Tensor x, const Ints& axes);

  Tensor reshape(const Tensor& x, const Ints& shape);
  Tensor transpose(const Tensor& x, const Ints& order);
  Tensor slice(const Tensor& x, const Ints& start, const Ints& shape);
  Tensor slice(const Tensor& x, int axis, int64_t start, int64_t count);
  Tensor broadcast(const Tensor& x, const Ints& shape);
  Tensor concat(std::vector<Tensor> parts, int axis);
  Tensor pad(const Tensor& x, const Ints& before, const Ints& after, const Tensor& fill);
  // `indices` is an int32 vector within the axis.
  Tensor gather(const Tensor& x, int axis, const Tensor& indices);
  Tensor gather(const Tensor& x, int axis, const Ints& indices);

  struct Rescaling {
    Type to;
    std::vector<double> factors = {1};  // One, or one for each channel.
    int64_t input_zero = 0;
    int64_t output_zero = 0;
    bool input_unsigned = false;
    bool output_unsigned = false;
  };
  Tensor rescale(const Tensor& x, const Rescaling& how);

 private:
  // Element i of the result is at `first` plus i's coordinates times the strides.
  Tensor folded(const Tensor& x, const Ints& shape, int64_t first, const Ints& strides);
};

}  // namespace dunnock::tosa
