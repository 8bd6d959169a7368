#include "train/parameters.h"

#include <cstring>

#include "core/axes.h"
#include "core/check.h"
#include "core/settings.h"
#include "dunnock/builder.h"
#include "dunnock/session.h"
#include "train/state_memory.h"

namespace dunnock {
namespace {

using Role = Weight::Role;

void transpose_into(const Tensor& from, const Dims& order, const Tensor& to) {
  if (!moves_data(from.shape(), order)) return void(std::memcpy(to.data(), from.data(), to.bytes().size()));
  Builder builder;
  builder.output("y", transpose(builder.input("x", from.shape()), order));
  Session(builder.model(), {.threads = 1}).run({&from, 1}, {&to, 1});
}

// Adds the weights that a glob names to `chosen`, or takes them out.
void apply_glob(const std::string& pattern, const std::vector<Weight>& weights, bool biases_only,
                std::set<std::string>& chosen) {
  const bool removes = pattern.starts_with('!');
  const std::string glob = pattern.substr(removes ? 1 : 0);
  bool is_used = false;
  const char* hint = "";
  std::vector<std::string> names;
  for (const Weight& weight : weights) {
    names.push_back(weight.name);
    if (!weight.matches(glob)) continue;
    const bool can_train = weight.role == Role::bias || weight.is_new || weight.name == glob
                               ? weight.role <= Role::scalar
                               : weight.role == Role::weight && !biases_only;
    if (weight.role == Role::quantized) hint = "; quantised weights stay frozen, so train a new head or LoRA";
    if (can_train) removes ? void(chosen.erase(weight.name)) : void(chosen.insert(weight.name));
    is_used |= can_train;
  }
  if (is_used) return;
  fail("trainable: '{}' matches no {} that can be trained{}{} (`dunnock inspect --weights` lists them)", pattern,
       biases_only ? "bias" : "weight", hint, *hint == 0 ? suggestion(glob, names) : "");
}

std::set<std::string> trained_names(const std::vector<Weight>& weights, const TrainerOptions& options) {
  std::set<std::string> chosen;
  for (const Weight& weight : weights) {
    if (weight.is_new) chosen.insert(weight.name);
  }
  std::vector<std::string> globs = options.trainable.value_or(std::vector<std::string>());
  const bool starts_with_all =
      options.trainable ? !globs.empty() && globs[0].starts_with('!') : chosen.empty() || options.biases_only;
  if (starts_with_all) globs.insert(globs.begin(), "*");
  for (const std::string& glob : globs) apply_glob(glob, weights, options.biases_only, chosen);
  require(!chosen.empty(), "trainable: no weight is left to train");
  return chosen;
}

}  // namespace

ConstantPtr Parameter::to_file(const Tensor& stored) const {
  const TensorType type = {DType::f32, shape};
  return std::make_shared<Constant>(type, Digest::unique(), [=, this] {
    Tensor copy(type);
    memory->wake(stored);
    transpose_into(stored, inverse_permutation(order), copy);
    memory->rest(stored);
    return copy;
  });
}

void Parameter::from_file(const Tensor& given, const Tensor& stored) const {
  memory->wake(stored);
  transpose_into(given, order, stored);
  memory->rest(stored);
}

std::vector<Tensor*> Parameter::tensors() {
  std::vector<Tensor*> all = {&value};
  for (Tensor& moment : moments) all.push_back(&moment);
  for (std::optional<Tensor>* extra : {&gradient_sum, &best}) {
    if (*extra) all.push_back(&**extra);
  }
  return all;
}

std::vector<Parameter> choose_parameters(const Tunable& model, const TrainerOptions& options, bool has_live_batch_norm,
                                         size_t moments) {
  const std::set<std::string> trained = trained_names(model.weights(), options);
  std::vector<Parameter> all;
  for (const Weight& weight : model.weights()) {
    const bool is_trained = trained.contains(weight.name);
    if (!is_trained && !(has_live_batch_norm && weight.role == Role::statistic)) continue;
    const Shape& shape = weight.value->type().shape;
    const Dims order = weight.stored_order.empty() ? Dims::iota(shape.size()) : weight.stored_order;
    const TensorType type = {DType::f32, permute(shape, order)};
    Parameter& parameter = all.emplace_back(Parameter{weight.name, shape, order, {type, nullptr}, is_trained});
    if (is_trained) parameter.moments.assign(moments, parameter.value);
    if (is_trained && options.accumulate > 1) parameter.gradient_sum = parameter.value;
  }
  return all;
}

}  // namespace dunnock
