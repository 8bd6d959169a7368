// Element-wise chains with any broadcasting, and casts.
#include "ops/elementwise.h"

#include "backends/cpu/broadcast.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/kernels.h"
#include "core/element.h"

namespace dunnock::cpu {
namespace {

// Below this many columns, a chain would spend its time on ragged ends.
constexpr int64_t kNarrowRow = 8;

void convert_elements(DType from, const std::byte* in, DType to, std::byte* out, int64_t count) {
  with_storage_type(from, [&]<class From>(From) {
    with_storage_type(to, [&]<class To>(To) {
      std::transform(reinterpret_cast<const From*>(in), reinterpret_cast<const From*>(in) + count,
                     reinterpret_cast<To*>(out), [](From value) { return convert<To>(value); });
    });
  });
}

// Booleans are widened to floats in scratch memory on the way in, and narrowed on the way out.
class ChainKernel final : public Kernel {
 public:
  ChainKernel(const Target& target, const Nodes& chain, const Values& operands)
      : program_(target, chain, operands),
        result_(stage_if_boolean(chain.back()->output())),
        loops_(chain.back()->output().shape(), operands) {
    const Shape& shape = chain.back()->output().shape();
    for (const Value operand : operands) {
      operands_.push_back(stage_if_boolean(operand));
      inputs.push_back({false, true});
    }

    phases = {{tail_suffix(chain).substr(1)}};
    const int64_t columns = loops_.shape.back();
    const double vectors =
        static_cast<double>(shape.product()) / static_cast<double>(std::min<int64_t>(columns, target.simd().lanes));
    splits_columns_ = shape.product() / columns < target.threads() * kNarrowRow;
    tasks_ = target.tasks_for((program_.cost() + 1) * vectors,
                              splits_columns_ ? ceil_div(columns, kMaxLanes) : shape.product() / columns);
  }

  void run(const KernelCall& call) const override {
    const std::byte* sources[Program::kMaxOperands];
    for (size_t i = 0; i < operands_.size(); ++i) {
      std::byte* staged = operands_[i].locate(call.inputs[i], call.scratch);
      if (staged != call.inputs[i].data)
        convert_elements(DType::boolean, call.inputs[i].data, DType::f32, staged, operands_[i].elements);
      sources[i] = staged;
    }
    std::byte* out = result_.locate(call.outputs[0], call.scratch);
    call.in_parallel(tasks_, [&](int task) { run_share(sources, out, task); });
    if (out != call.outputs[0].data)
      convert_elements(DType::f32, out, DType::boolean, call.outputs[0].data, result_.elements);
  }

 private:
  struct Staged {
    std::byte* locate(const Operand& operand, std::byte* scratch) const {
      return offset >= 0 ? scratch + offset : operand.data;
    }

    int64_t elements;
    int64_t offset;
    int64_t size;  // Of an element, as the program sees it.
  };

  Staged stage_if_boolean(Value value) {
    if (value.dtype() != DType::boolean) return {value.elements(), -1, static_cast<int64_t>(size_of(value.dtype()))};
    const int64_t offset = scratch_bytes;
    scratch_bytes += round_up(value.elements() * kFloatBytes, kCacheLine);
    return {value.elements(), offset, kFloatBytes};
  }

  void run_share(const std::byte* const* sources, std::byte* out, int task) const {
    const int last = loops_.shape.size() - 1;
    const int64_t all_rows = loops_.shape.product(0, last);
    const Range rows = splits_columns_ ? Range{0, all_rows} : share_of(all_rows, task, tasks_);
    const Range columns =
        splits_columns_ ? share_of(loops_.shape[last], task, tasks_, kMaxLanes) : Range{0, loops_.shape[last]};
    for (int64_t row = rows.begin; row < rows.end;) {
      const Dims index = index_at(row * loops_.shape[last] + columns.begin, loops_.shape);
      const int64_t count = std::min(rows.end - row, loops_.shape[last - 1] - index[last - 1]);
      Block blocks[Program::kMaxOperands];
      for (size_t i = 0; i < operands_.size(); ++i) {
        const Dims& strides = loops_.strides[i];
        blocks[i] = {sources[i] + offset_of(index, strides) * operands_[i].size, strides[last - 1], strides[last] == 0};
      }
      program_.run(blocks, out + (row * loops_.shape[last] + columns.begin) * result_.size, loops_.shape[last], count,
                   columns.size());
      row += count;
    }
  }

  Program program_;
  Staged result_;
  BroadcastLoops loops_;
  std::vector<Staged> operands_;
  bool splits_columns_;
  int tasks_;
};

class CastKernel final : public Kernel {
 public:
  CastKernel(const Target& target, const Node& node)
      : from_(node.input(0).dtype()),
        to_(node.output().dtype()),
        count_(node.output().elements()),
        tasks_(target.tasks_for(static_cast<double>(count_), count_)) {
    phases = {{"cast"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      const Range share = share_of(count_, task, tasks_);
      convert_elements(from_, call.inputs[0].data + share.begin * size_of(from_), to_,
                       call.outputs[0].data + share.begin * size_of(to_), share.size());
    });
  }

 private:
  DType from_;
  DType to_;
  int64_t count_;
  int tasks_;
};

}  // namespace

Substitution elementwise_chain(const Target& target, const Nodes& chain) {
  const Values operands = Subgraph(chain).inputs();
  return Substitution::compiled(chain, operands, std::make_shared<ChainKernel>(target, chain, operands));
}

KernelPtr cast_kernel(const Target& target, const Node& node) {
  return node.as<Cast>() ? std::make_shared<CastKernel>(target, node) : nullptr;
}

}  // namespace dunnock::cpu
