#include "train/step_plan.h"

#include "core/axes.h"
#include "core/check.h"
#include "formats/model_source.h"
#include "ops/constants.h"
#include "passes/autodiff.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "train/losses.h"

namespace dunnock {
namespace {

class StepBuilder {
 public:
  StepBuilder(Graph& graph, const StepRecipe& recipe, Purpose purpose, const Batch& batch, int64_t parts)
      : graph(graph), recipe_(recipe), options_(recipe.options), purpose_(purpose), parts_(parts) {
    for (const Tensor& input : batch.inputs) forward_inputs_.push_back(bind({input.type(), nullptr}));
    for (const Tensor& label : batch.labels) labels_.push_back(bind({label.type(), nullptr}));
    for (const Parameter& parameter : recipe.parameters) stored_.push_back(bind(parameter.value, true));
    forward_inputs_.append_range(stored_);
    forward_inputs_.push_back(bind(recipe.controls.random_step));
  }

  void build(const Model& model, const std::vector<std::string>& names) {
    std::vector<std::string> wanted;
    for (const Loss& loss : options_.losses) wanted.push_back(loss.output);
    if (purpose_ == Purpose::predict) wanted.clear();
    for (const TensorInfo& output : purpose_ == Purpose::predict ? model.outputs() : std::vector<TensorInfo>())
      wanted.push_back(output.name);
    wanted.append_range(names);
    const Values results = graph.inline_graph(*forward(model, wanted), forward_inputs_);
    if (purpose_ == Purpose::predict)
      return void(std::ranges::for_each(results, [&](Value result) { output(result); }));
    const Value loss = add_losses(results);
    const Inputs rest = Inputs(results).subspan(options_.losses.size());
    if (purpose_ == Purpose::step) return add_updates(loss, rest);
    output(scalar_like(loss, 0));
    const Value seed = scalar_like(loss, 1);
    const Values gradients = differentiate({&loss, 1}, {&seed, 1}, rest.first(names.size()));
    for (size_t i = 0; i < names.size(); ++i)
      output(gradients[i] ? gradients[i] : full(graph, DType::f32, rest[i].shape(), 0));
  }

  Graph& graph;
  std::vector<Tensor> arguments;
  std::vector<int64_t> classes;

 private:
  Value bind(const Tensor& tensor, bool is_parameter = false) {
    arguments.push_back(tensor);
    return graph.add_input(std::to_string(arguments.size()), tensor.type(), is_parameter);
  }

  void output(Value value) { graph.add_output(std::to_string(graph.outputs().size()), value); }

  // Its outputs are the wanted tensors, and then the next values of the running statistics. It is optimised before it
  // is differentiated, so that the backward pass has the same layouts and composites.
  std::unique_ptr<Graph> forward(const Model& model, const std::vector<std::string>& wanted) {
    auto own = std::make_unique<Graph>();
    Values inputs;
    for (const Value input : forward_inputs_)
      inputs.push_back(own->add_input(std::to_string(inputs.size()), input.type(), is_weight(input)));
    const size_t first = inputs.size() - stored_.size() - 1;
    for (size_t i = 0; i < stored_.size(); ++i)
      inputs[first + i] = transpose(inputs[first + i], inverse_permutation(recipe_.parameters[i].order));
    const bool learns = purpose_ >= Purpose::gradients;
    TrainingMode mode = {learns ? inputs.back() : Value(), learns && recipe_.has_live_batch_norm};
    Values results;
    try {
      Lowering lowering(*own, {}, &mode);
      results = model.source().lower(lowering, inputs, wanted);
    } catch (const NeedsValue&) {
      unsupported("a shape or a branch depends on its data, so it cannot be trained");
    }
    results.resize(wanted.size());
    for (size_t i = 0; purpose_ != Purpose::predict && i < options_.losses.size(); ++i)
      results[i] = with_context([&] { return text("output '{}'", wanted[i]); },
                                [&] { return scores_for(options_.losses[i], results[i]); });
    for (auto [statistic, next] : mode.statistics) {
      if (produced_by<Cast>(statistic)) statistic = operand(statistic);
      const auto found = std::ranges::find(inputs, statistic);
      if (found == inputs.end()) continue;
      statistics_.push_back(forward_inputs_[found - inputs.begin()]);
      results.push_back(next);
    }
    for (const Value result : results) own->add_output(std::to_string(own->outputs().size()), result);
    remove_dead_code(*own);
    relax_quantization(*own);
    // A rewrite could lead the loss past a tensor whose gradient is wanted.
    optimize(*own, purpose_ != Purpose::gradients);
    if (purpose_ == Purpose::step) pool_before_clamp(*own);
    return own;
  }

  Value add_losses(const Values& scores) {
    Value sum;
    LossTerm first;
    for (size_t i = 0; i < options_.losses.size(); ++i) {
      const Loss& loss = options_.losses[i];
      const LossTerm term = with_context(
          [&] { return text("output '{}'", loss.output); },
          [&] { return add_loss(loss, scores[i], takes_label(loss) ? labels_[classes.size()] : Value()); });
      if (takes_label(loss)) classes.push_back(term.classes);
      if (i == 0) first = term;
      const Value share = (parts_ > 1 ? term.value * bind(recipe_.controls.shares[i]) : term.value) * loss.weight;
      sum = i == 0 ? share : sum + share;
    }
    for (const Value scalar : {sum, first.correct, first.counted}) output(scalar ? scalar : scalar_like(sum, 0));
    return sum;
  }

  // The trained parameters with their gradients, in the order in which the backward pass completes them.
  std::vector<std::pair<size_t, Value>> backward(Value loss) {
    std::vector<size_t> trained;
    Values sources;
    for (size_t i = 0; i < stored_.size(); ++i) {
      if (recipe_.parameters[i].is_trained) sources.push_back(stored_[trained.emplace_back(i)]);
    }
    const Value seed = options_.precision == "fp16" ? bind(recipe_.controls.loss_scale) : scalar_like(loss, 1);
    const Values gradients = differentiate({&loss, 1}, {&seed, 1}, sources);
    std::vector<std::pair<size_t, Value>> found;
    for (size_t i = trained.size(); i-- > 0;) {
      if (gradients[i]) found.emplace_back(trained[i], gradients[i]);
    }
    require(!found.empty(), "the loss depends on none of the trainable weights");
    return found;
  }

  void add_updates(Value loss, Inputs next_statistics) {
    std::vector<std::pair<size_t, Value>> gradients = backward(loss);
    Values changes;
    const Value keeps_sums =
        options_.accumulate > 1 || parts_ > 1 ? cast(bind(recipe_.controls.keeps_sums), DType::boolean) : Value();
    for (auto& [index, gradient] : gradients) {
      if (!keeps_sums) break;
      const Value sum = bind(recipe_.parameters[index].gradient_sum.value_or(Tensor(gradient.type(), nullptr)));
      gradient = select(keeps_sums, sum, scalar_like(sum, 0)) + gradient;
      changes.push_back(assign(sum, options_.accumulate > 1 ? if_finite(loss, gradient, sum) : gradient));
    }
    // A loss or a norm that is not finite makes the factor NaN, and then no weight changes.
    Value factor = bind(recipe_.controls.gradient_factor) + (loss - loss);
    Values all;
    for (const auto& [index, gradient] : gradients) all.push_back(gradient);
    const bool needs_norm = options_.clip_norm > 0 || options_.precision != "fp32";
    const Value norm = needs_norm ? gradient_norm(all) : scalar_like(loss, 0);
    if (needs_norm) factor = clipped(factor, norm, options_.clip_norm);
    output(norm);
    Value faults = scalar_like(loss, 0);
    const Value rates = bind(recipe_.controls.rates);
    for (size_t i = 0; i < gradients.size(); ++i) {
      const auto [index, gradient] = gradients[i];
      Values operands = {stored_[index]};
      for (const Tensor& moment : recipe_.parameters[index].moments) operands.push_back(bind(moment));
      // Waiting for the norm would keep all gradients alive, so without it each is checked alone.
      const Value sum = needs_norm ? norm : total(gradient);
      faults = faults + (sum - sum);
      operands.insert(operands.end(), {gradient, needs_norm ? factor : factor + (sum - sum), rates});
      Node& update = add_node(std::make_shared<Update>(recipe_.update), operands);
      update.origins = {recipe_.parameters[index].name};
      output(update.output());
      if (keeps_sums) output(changes[i]);
    }
    for (size_t i = 0; i < statistics_.size(); ++i)
      output(
          assign(statistics_[i], if_finite(loss, reshape(next_statistics[i], statistics_[i].shape()), statistics_[i])));
    output(faults);
  }

  const StepRecipe& recipe_;
  const TrainerOptions& options_;
  Purpose purpose_;
  int64_t parts_;
  Values forward_inputs_;
  Values labels_;
  Values stored_;
  Values statistics_;
};

}  // namespace

StepBinding StepBinding::build(Graph& graph, const StepRecipe& recipe, const Model& model, Purpose purpose,
                               const Batch& batch, int64_t parts, const std::vector<std::string>& names) {
  StepBuilder builder(graph, recipe, purpose, batch, parts);
  builder.build(model, names);
  optimize(graph);
  return {std::move(builder.arguments), std::move(builder.classes)};
}

}  // namespace dunnock
