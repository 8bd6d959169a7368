#include "dunnock/builder.h"

#include <mutex>

#include "core/check.h"
#include "formats/model_source.h"

namespace dunnock {
namespace {

class BuiltModel final : public ModelSource {
 public:
  BuiltModel(const Graph& graph, const std::map<std::string, Value>& parameters) : graph_(graph.clone()) {
    is_built = true;
    for (const auto& [name, value] : parameters) parameters_[name] = produced_by<ConstantOp>(value)->constant;
    for (const Node* node : graph_->inputs()) {
      inputs.push_back({node->as<InputOp>()->label, node->output().dtype(), node->output().shape()});
    }
    for (const Node* node : graph_->outputs()) {
      outputs.push_back({node->as<OutputOp>()->label, node->input(0).dtype(), node->input(0).shape()});
    }
  }

  std::vector<std::string> blockers(std::span<const std::string>) const override { return {}; }
  TensorInfo describe(const std::string& name) const override { return outputs[position_of(name)]; }

  std::map<std::string, ConstantPtr> stored_tensors() const override { return parameters_; }

  Values lower(Lowering& lowering, Inputs arguments, std::span<const std::string> wanted) const override {
    const std::lock_guard lock(reading_);
    const Values all = lowering.graph().inline_graph(*graph_, arguments);
    Values results;
    for (const std::string& name : wanted) results.push_back(all[position_of(name)]);
    return results;
  }

 private:
  size_t position_of(const std::string& name) const {
    const auto found = std::ranges::find(outputs, name, &TensorInfo::name);
    require(found != outputs.end(), "there is no output named '{}'", name);
    return found - outputs.begin();
  }

  std::unique_ptr<Graph> graph_;
  std::map<std::string, ConstantPtr> parameters_;
  mutable std::mutex reading_;
};

}  // namespace

Builder::Builder() : graph_(std::make_unique<Graph>()) {}

Builder::~Builder() = default;

Value Builder::input(const std::string& name, const Shape& shape, DType dtype) {
  return graph_->add_input(name, {dtype, shape});
}

Value Builder::constant(const Tensor& tensor) {
  return graph_->add_constant(Tensor::copy_of(tensor.type(), tensor.bytes()));
}

Value Builder::parameter(const std::string& name, const Tensor& first_value) {
  require(first_value.dtype() == DType::f32, "the parameter '{}' must be float32, not {}", name, first_value.dtype());
  require(!name.empty() && !parameters_.contains(name), "two parameters are named '{}'", name);
  return parameters_[name] = constant(first_value);
}

void Builder::output(const std::string& name, Value value, const std::optional<Shape>& declared) {
  if (declared && *declared != value.shape()) {
    fail("the output '{}' is declared as {}, but its shape is {}", name, *declared, value.shape());
  }
  graph_->add_output(name, value);
}

Model Builder::model() const {
  require(!graph_->outputs().empty(), "the model has no outputs");
  return Model(std::make_shared<BuiltModel>(*graph_, parameters_));
}

}  // namespace dunnock
