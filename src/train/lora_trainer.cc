#include "dunnock/lora_trainer.h"

#include <bit>
#include <mutex>

#include "core/check.h"
#include "core/float_mode.h"
#include "core/interruption.h"
#include "passes/passes.h"
#include "runtime/planner.h"
#include "runtime/profile.h"
#include "train/language_step.h"
#include "train/lora_factors.h"
#include "train/optimizer.h"

namespace dunnock {
namespace {

constexpr int64_t kLargestRank = 4096;

std::vector<const Linear*> choose_targets(const LanguageModel& model, const Lora& lora) {
  require(lora.rank > 0 && lora.rank <= kLargestRank && std::isfinite(lora.alpha),
          "LoRA needs a rank from 1 to {}, and a finite alpha", kLargestRank);
  const auto matches = [](const Linear* linear, const std::string& glob) {
    return matches_glob(linear->name, glob) || matches_glob(linear->name, "*." + glob);
  };
  std::vector<const Linear*> targets;
  for (const DecoderLayer& layer : model.layers) {
    for (const Linear& linear : layer.linears) {
      if (std::ranges::any_of(lora.targets, [&](const std::string& glob) { return matches(&linear, glob); }))
        targets.push_back(&linear);
    }
  }
  for (const std::string& glob : lora.targets) {
    require(std::ranges::any_of(targets, [&](const Linear* linear) { return matches(linear, glob); }),
            "no layer matches '{}'; their names are like {}", glob,
            join(model.layers[0].linears, ", ", [](const Linear& linear) { return linear.name; }));
  }
  require(!targets.empty(), "LoRA has no targets");
  return targets;
}

// The tokens that count, from the second on.
int64_t count_labels(const Example& example) {
  return std::max<int64_t>(example.labels.empty()
                               ? std::ssize(example.ids) - 1
                               : std::ssize(example.labels) - 1 -
                                     std::count(example.labels.begin() + 1, example.labels.end(), Example::kIgnored),
                           0);
}

// Four sizes to an octave.
int64_t padded(int64_t rows) {
  return round_up(rows, std::max<int64_t>(static_cast<int64_t>(std::bit_floor<uint64_t>(rows)) / 4, 16));
}

}  // namespace

class LoraTrainer::Core {
 public:
  Core(const std::filesystem::path& path, const LoraTrainerOptions& given)
      : options(given),
        model(LanguageModel::load(path, given.quantize)),
        targets(with_context([&] { return model->label; }, [&] { return choose_targets(*model, given.lora); })),
        factors(targets, factor_types(), given.lora, update_for(given.optimizer), given.seed),
        update_(update_for(given.optimizer)),
        planner_(model, {.threads = given.threads, .memory_budget = given.memory_budget, .swap_dir = given.swap_dir}),
        stored_row_({DType::u8, {std::max(model->embedding.row_bytes(), model->head.row_bytes())}}) {
    validate(given.schedule);
    require(!needs_length(given.schedule), "the schedule '{}' needs its number of steps", given.schedule.kind);
    require(given.clip_norm >= 0, "clip_norm cannot be negative");
    plan_update();
  }

  template <class Work>
  auto guarded(Work work) {
    const std::lock_guard lock(mutex_);
    return with_context([&] { return model->label; }, work);
  }

  double mean_loss(const std::vector<Example>& examples, bool learns) {
    int64_t labels = 0;
    for (size_t i = 0; i < examples.size(); ++i)
      labels += with_context([&] { return text("example {}", i); }, [&] { return check(examples[i]); });
    require(labels > 0, "no token counts towards the loss; an example needs two or more");
    if (learns) std::ranges::fill(factors.parts()[kSums].values<float>(), 0);
    double loss = 0;
    for (const Example& example : examples)
      loss += count_labels(example) > 0 ? run(example, 1 / static_cast<float>(labels), learns) : 0;
    return loss;
  }

  double step(const std::vector<Example>& batch) {
    const double loss = mean_loss(batch, true);
    std::vector<Tensor> arguments = factors.parts();
    write_rates(arguments.emplace_back(TensorType{DType::f32, {Update::kRates}}), update_, learning_rate(),
                factors.steps);
    const std::vector<Tensor> results = {update_plan_->output_types().begin(), update_plan_->output_types().end()};
    RunContext context(planner_.threads);
    const RunFloatMode mode;
    update_plan_->run(arguments, results, planner_.workspace, context);
    require(std::isfinite(results[0].values<float>()[0]),
            "the gradients of step {} are not finite, so it changed nothing; try a lower learning rate",
            factors.steps + 1);
    ++factors.steps;
    return loss;
  }

  double learning_rate() const { return dunnock::learning_rate(options.optimizer, options.schedule, factors.steps); }

  MemoryReport memory(int64_t length) {
    check({TokenIds(std::clamp<int64_t>(length, 0, model->context + 1))});
    Graph graph;
    return planner_.predict(request_for(rows_for(length), true), graph).memory;
  }

  std::vector<KernelRecord> profile(int64_t length, int repeats) {
    const Example example = {TokenIds(std::clamp<int64_t>(length, 0, model->context + 1))};
    mean_loss({example}, true);
    return median_times(plan_for(rows_for(length), true).plan, repeats,
                        [&](double* seconds) { run(example, 1, true, seconds); });
  }

  const LoraTrainerOptions options;
  const std::shared_ptr<const LanguageModel> model;
  const std::vector<const Linear*> targets;
  LoraFactors factors;

 private:
  using enum LoraFactors::Part;

  Types factor_types() const {
    const Types types = step_for(1, false).inputs();
    return {types.begin() + LanguageStep::kFirstFactor, types.end()};
  }

  void plan_update() {
    Graph graph;
    Values operands;
    for (const Tensor& tensor : factors.parts())
      operands.push_back(graph.add_input(std::to_string(operands.size()), tensor.type()));
    const Value sums = operands[kSums];
    operands.erase(operands.begin() + kSums);
    const Value norm = gradient_norm({&sums, 1});
    operands.insert(operands.end(), {sums, clipped(scalar_like(norm, 1), norm, options.clip_norm),
                                     graph.add_input("rates", {DType::f32, {Update::kRates}})});
    graph.add_output("norm", norm);
    graph.add_output("update", add_node(std::make_shared<Update>(update_), operands).output());
    optimize(graph);
    update_plan_ = std::make_unique<Plan>(graph, planner_.backends().all());
  }

  int64_t check(const Example& example) const {
    require(std::ssize(example.ids) <= model->context, "it has more tokens than the context of {}", model->context);
    require(example.labels.empty() || example.labels.size() == example.ids.size(), "it has {} ids, but {} labels",
            example.ids.size(), example.labels.size());
    model->check(example.ids);
    for (const int64_t label : example.labels) {
      if (label != Example::kIgnored) model->check({&label, 1});
    }
    return count_labels(example);
  }

  // Under a budget, plans for several lengths may not fit together, so the longest so far serves all.
  int64_t rows_for(int64_t length) const {
    return std::max(padded(std::max<int64_t>(length - 1, 1)), planner_.budget() ? longest_ : 0);
  }

  LanguageStep step_for(int64_t rows, bool learns) const {
    return {*model, targets, options.lora.rank, options.lora.alpha / static_cast<double>(options.lora.rank),
            rows,   learns};
  }

  PlanRequest request_for(int64_t rows, bool learns) {
    const auto build = [this, step = step_for(rows, learns)](Graph& graph, int64_t) {
      step.build(graph);
      // One more vector is for the update, or for a file that is read.
      return Holdings{.data = (std::ssize(factors.parts()) + 1) * factors.parts()[0].type().bytes() +
                              step.rows * model->width() * 12};
    };
    return {.build = build, .has_gradients = learns, .drop_plans = [this] { plans_.clear(); }};
  }

  const FittedPlan& plan_for(int64_t rows, bool learns) {
    if (const auto found = plans_.find({rows, learns}); found != plans_.end()) return found->second;
    FittedPlan fitted = planner_.plan(request_for(rows, learns));
    longest_ = std::max(longest_, rows);
    return plans_.emplace(std::pair(rows, learns), std::move(fitted)).first->second;
  }

  double run(const Example& example, float share, bool learns, double* seconds = nullptr) {
    using enum LanguageStep::Input;
    poll_interruption();
    const int64_t count = std::ssize(example.ids) - 1;
    const int64_t rows = rows_for(count + 1);
    const Plan& plan = plan_for(rows, learns).plan;
    std::vector<Tensor> arguments;
    std::ranges::transform(std::span<const TensorType>(step_for(rows, false).inputs()).first(kFirstFactor),
                           std::back_inserter(arguments), Tensor::zeros);
    for (size_t state = kValues; state <= (learns ? kSums : kValues); ++state)
      arguments.append_range(factors.views_of(state));
    model->embed(std::span(example.ids).first(count), arguments[kEmbeddings].values<float>().data(),
                 stored_row_.data());
    model->write_turns({0, count}, arguments[kTurns].values<float>().data());
    for (int64_t row = 0; row < count; ++row) {
      const int64_t label = (example.labels.empty() ? example.ids : example.labels)[row + 1];
      if (label == Example::kIgnored) continue;
      model->head.decode(label, &arguments[kWanted].values<float>()[row * model->width()], stored_row_.data());
      arguments[kShares].values<float>()[row] = share;
    }
    const std::vector<Tensor> results = {plan.output_types().begin(), plan.output_types().end()};
    RunContext context(planner_.threads);
    const RunFloatMode mode;
    plan.run(arguments, results, planner_.workspace, context, seconds);
    return results[0].values<float>()[0];
  }

  std::mutex mutex_;
  UpdateAttributes update_;
  Planner planner_;
  Tensor stored_row_;
  std::unique_ptr<Plan> update_plan_;
  std::map<std::pair<int64_t, bool>, FittedPlan> plans_;
  int64_t longest_ = 0;
};

LoraTrainer::LoraTrainer(const std::filesystem::path& path, const LoraTrainerOptions& options)
    : core_(std::make_unique<Core>(path, options)) {}
LoraTrainer::LoraTrainer(LoraTrainer&&) noexcept = default;
LoraTrainer& LoraTrainer::operator=(LoraTrainer&&) noexcept = default;
LoraTrainer::~LoraTrainer() = default;

double LoraTrainer::step(const std::vector<Example>& batch) {
  return core_->guarded([&] { return core_->step(batch); });
}

double LoraTrainer::evaluate(const std::vector<Example>& examples) {
  return core_->guarded([&] { return core_->mean_loss(examples, false); });
}

int64_t LoraTrainer::steps() const {
  return core_->guarded([&] { return core_->factors.steps; });
}

double LoraTrainer::learning_rate() const {
  return core_->guarded([&] { return core_->learning_rate(); });
}

int64_t LoraTrainer::context() const {
  return core_->model->context;
}

std::vector<std::string> LoraTrainer::targets() const {
  std::vector<std::string> names;
  std::ranges::transform(core_->targets, std::back_inserter(names), &Linear::name);
  return names;
}

MemoryReport LoraTrainer::memory(int64_t length) {
  return core_->guarded([&] { return core_->memory(length); });
}

std::vector<KernelRecord> LoraTrainer::profile(int64_t length, int repeats) {
  return core_->guarded([&] { return core_->profile(length, repeats); });
}

NamedTensors LoraTrainer::weights() const {
  return core_->guarded([&] {
    NamedTensors copies = core_->factors.named_views();
    for (auto& [name, tensor] : copies) tensor = Tensor::copy_of(tensor.type(), tensor.bytes());
    return copies;
  });
}

void LoraTrainer::set_weights(const NamedTensors& weights) {
  core_->guarded([&] {
    const NamedTensors own = core_->factors.named_views();
    for (const auto& [name, tensor] : weights)
      require(own.contains(name) && own.at(name).type() == tensor.type(), "it has no factor '{}' of {}", name,
              tensor.type());
    for (const auto& [name, tensor] : weights) std::ranges::copy(tensor.bytes(), own.at(name).data());
  });
}

void LoraTrainer::save_adapter(const std::filesystem::path& folder) const {
  core_->guarded([&] { core_->factors.adapter().save(folder, *core_->model); });
}

void LoraTrainer::save(const std::filesystem::path& path, const std::string& note) const {
  core_->guarded([&] {
    core_->model->check_target(path);
    core_->factors.save(path, note);
  });
}

std::string LoraTrainer::load(const std::filesystem::path& path) {
  return core_->guarded([&] { return core_->factors.load(path, *core_->model); });
}

}  // namespace dunnock
