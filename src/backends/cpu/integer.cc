// The common element-wise operations on integers and booleans, which index arithmetic and masks are made of.
// They are plain loops that the compiler vectorises.
#include "backends/cpu/broadcast.h"
#include "backends/cpu/kernels.h"
#include "ops/elementwise.h"

namespace dunnock::cpu {
namespace {

// One row. A step is 1, or 0 for an operand that repeats.
using RowFunction = void (*)(const std::byte* const* in, const int64_t* steps, std::byte* out, int64_t count);

template <class T, class Function>
void binary_row(const std::byte* const* in, const int64_t* steps, std::byte* out, int64_t count) {
  const auto* a = reinterpret_cast<const T*>(in[0]);
  const auto* b = reinterpret_cast<const T*>(in[1]);
  using Result = std::conditional_t<std::is_same_v<decltype(Function()(*a, *b)), bool>, uint8_t, T>;
  auto* y = reinterpret_cast<Result*>(out);
  if (steps[0] != 0 && steps[1] != 0) {
    std::transform(a, a + count, b, y, Function());
  } else if (steps[0] != 0) {
    std::transform(a, a + count, y, [other = *b](T x) { return Function()(x, other); });
  } else if (steps[1] != 0) {
    std::transform(b, b + count, y, [other = *a](T x) { return Function()(other, x); });
  } else {
    std::fill_n(y, count, Function()(*a, *b));
  }
}

template <class T>
void select_row(const std::byte* const* in, const int64_t* steps, std::byte* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const int chosen = in[0][i * steps[0]] != std::byte{0} ? 1 : 2;
    reinterpret_cast<T*>(out)[i] = reinterpret_cast<const T*>(in[chosen])[i * steps[chosen]];
  }
}

// Unsigned arithmetic wraps, and gives the same bits as signed.
template <class T>
RowFunction integer_function(BinaryKind kind) {
  using Bits = std::make_unsigned_t<T>;
  switch (kind) {
    case BinaryKind::add: return binary_row<Bits, std::plus<>>;
    case BinaryKind::sub: return binary_row<Bits, std::minus<>>;
    case BinaryKind::mul: return binary_row<Bits, std::multiplies<>>;
    case BinaryKind::min: return binary_row<T, decltype([](T a, T b) { return std::min(a, b); })>;
    case BinaryKind::max: return binary_row<T, decltype([](T a, T b) { return std::max(a, b); })>;
    case BinaryKind::equal: return binary_row<T, std::equal_to<>>;
    case BinaryKind::less: return binary_row<T, std::less<>>;
    case BinaryKind::less_equal: return binary_row<T, std::less_equal<>>;
    default: return nullptr;
  }
}

RowFunction boolean_function(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::bit_and: return binary_row<uint8_t, std::logical_and<>>;
    case BinaryKind::bit_or: return binary_row<uint8_t, std::logical_or<>>;
    case BinaryKind::bit_xor:
      return binary_row<uint8_t, decltype([](uint8_t a, uint8_t b) { return (a != 0) != (b != 0); })>;
    case BinaryKind::equal:
      return binary_row<uint8_t, decltype([](uint8_t a, uint8_t b) { return (a != 0) == (b != 0); })>;
    default: return nullptr;
  }
}

RowFunction row_function(const Node& node) {
  const DType dtype = node.inputs().back().dtype();
  if (node.as<Select>()) {
    const size_t size = size_of(dtype);
    return size == 1   ? select_row<uint8_t>
           : size == 2 ? select_row<uint16_t>
           : size == 4 ? select_row<uint32_t>
                       : select_row<uint64_t>;
  }
  if (const auto* op = node.as<Unary>(); op != nullptr && op->kind == UnaryKind::bit_not && dtype == DType::boolean) {
    return [](const std::byte* const* in, const int64_t*, std::byte* out, int64_t count) {
      std::transform(in[0], in[0] + count, out, [](std::byte x) { return static_cast<std::byte>(x == std::byte{0}); });
    };
  }
  const auto* op = node.as<Binary>();
  if (op == nullptr) return nullptr;
  if (dtype == DType::boolean) return boolean_function(op->kind);
  return dtype == DType::i32   ? integer_function<int32_t>(op->kind)
         : dtype == DType::i64 ? integer_function<int64_t>(op->kind)
                               : nullptr;
}

class IntegerKernel final : public Kernel {
 public:
  IntegerKernel(const Target& target, const Node& node, RowFunction function)
      : function_(function),
        loops_(node.output().shape(), node.inputs()),
        out_size_(static_cast<int64_t>(size_of(node.output().dtype()))) {
    for (const Value input : node.inputs()) sizes_.push_back(static_cast<int64_t>(size_of(input.dtype())));
    tasks_ = target.tasks_for(static_cast<double>(node.output().elements()) / 2, loops_.rows());
    phases = {{std::string(node.op().name())}};
  }

  void run(const KernelCall& call) const override {
    const int64_t columns = loops_.shape.back();
    const Shape outer = loops_.shape.with(loops_.shape.size() - 1, 1);
    call.in_parallel(tasks_, [&](int task) {
      const Range rows = share_of(loops_.rows(), task, tasks_);
      Dims index = index_at(rows.begin, outer);
      for (int64_t row = rows.begin; row < rows.end; ++row, next_index(index, outer)) {
        const std::byte* in[3] = {};
        int64_t steps[3] = {};
        for (int i = 0; i < sizes_.size(); ++i) {
          in[i] = call.inputs[i].data + offset_of(index, loops_.strides[i]) * sizes_[i];
          steps[i] = loops_.strides[i].back();
        }
        function_(in, steps, call.outputs[0].data + row * columns * out_size_, columns);
      }
    });
  }

 private:
  RowFunction function_;
  BroadcastLoops loops_;
  int64_t out_size_;
  Dims sizes_;
  int tasks_;
};

}  // namespace

KernelPtr integer_kernel(const Target& target, const Node& node) {
  const RowFunction function = is_elementwise(node) ? row_function(node) : nullptr;
  return function != nullptr ? std::make_shared<IntegerKernel>(target, node, function) : nullptr;
}

}  // namespace dunnock::cpu
