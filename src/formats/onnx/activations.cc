#include "formats/onnx/activations.h"

#include <cmath>

#include "ops/activation.h"

namespace dunnock::onnx {
namespace {

struct Named {
  std::string_view name;
  Value (*function)(Value x, float alpha, float beta);
  std::vector<float> defaults = {};
};

}  // namespace

std::function<Value(Value)> named_activation(std::string_view name, const std::function<float(int, float)>& parameter) {
  static const Named all[] = {
      {"Affine", [](Value x, float a, float b) { return x * a + b; }, {1, 0}},
      {"Clip", [](Value x, float a, float b) { return clamp(x, a, b); }, {-INFINITY, INFINITY}},
      {"Elu", [](Value x, float a, float) { return elu(x, a); }, {1}},
      {"HardSigmoid", [](Value x, float a, float b) { return hard_sigmoid(x, a, b); }, {0.2f, 0.5f}},
      {"LeakyRelu", [](Value x, float a, float) { return prelu(x, scalar_like(x, a)); }, {0.01f}},
      {"Relu", [](Value x, float, float) { return relu(x); }},
      {"ScaledTanh", [](Value x, float a, float b) { return tanh(x * b) * a; }, {1, 1}},
      {"Sigmoid", [](Value x, float, float) { return sigmoid(x); }},
      {"Softplus", [](Value x, float, float) { return softplus(x); }},
      {"Softsign", [](Value x, float, float) { return softsign(x); }},
      {"Tanh", [](Value x, float, float) { return tanh(x); }},
      {"ThresholdedRelu", [](Value x, float a, float) { return thresholded_relu(x, a); }, {1}},
  };
  const auto is_named = [&](const Named& row) {
    return std::ranges::equal(row.name, name, [](char a, char b) { return (a | 32) == (b | 32); });
  };
  const Named* found = std::ranges::find_if(all, is_named);
  if (found == std::end(all)) unsupported("the activation '{}' is not supported", name);
  std::array<float, 2> values{};
  for (int i = 0; i < std::ssize(found->defaults); ++i) values[i] = parameter(i, found->defaults[i]);
  return [found, values](Value x) { return found->function(x, values[0], values[1]); };
}

}  // namespace dunnock::onnx
