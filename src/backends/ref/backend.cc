#include "backends/ref/backend.h"

#include "eval/evaluate.h"

namespace dunnock::ref {
namespace {

class EvaluatorKernel final : public Kernel {
 public:
  explicit EvaluatorKernel(const Node& node)
      : op_(node.shared_op()), evaluate_(find_evaluator(*op_)), input_count_(node.inputs().size()) {
    for (const Value value : node.inputs()) types_.push_back(value.type());
    for (const Value value : node.outputs()) types_.push_back(value.type());
    phases = {{std::string(op_->name())}};
    scratch_bytes = static_cast<int64_t>(types_.size() * sizeof(Array));
  }

  void run(const KernelCall& call) const override {
    const std::span arrays(reinterpret_cast<Array*>(call.scratch), types_.size());
    for (size_t i = 0; i < types_.size(); ++i) {
      arrays[i] = {&types_[i], i < input_count_ ? call.inputs[i].data : call.outputs[i - input_count_].data};
    }
    evaluate_(*op_, arrays.first(input_count_), arrays.subspan(input_count_));
  }

 private:
  OpPtr op_;
  Evaluator evaluate_;
  size_t input_count_;
  Types types_;
};

class RefBackend final : public Backend {
 public:
  std::string_view name() const override { return "ref"; }
  bool has_kernel_for(const Node&) const override { return false; }

  Answer take(const Subgraph& offered, const Terms&) override {
    Answer answer;
    for (Node* node : offered.nodes()) {
      if (find_evaluator(node->op()) != nullptr) {
        answer.untouched.push_back(node);
      } else {
        answer.failed.push_back({node, text("it has no kernel for {}", node->op().name())});
      }
    }
    return answer;
  }

  KernelPtr compile(const Node& node) override { return std::make_shared<EvaluatorKernel>(node); }
};

}  // namespace

std::unique_ptr<Backend> make_backend() {
  return std::make_unique<RefBackend>();
}

}  // namespace dunnock::ref
