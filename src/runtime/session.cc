#include "dunnock/session.h"

#include "backends/registry.h"
#include "core/check.h"
#include "core/float_mode.h"
#include "core/machine.h"
#include "formats/model_source.h"
#include "graph/print.h"
#include "passes/passes.h"
#include "runtime/plan_cache.h"
#include "runtime/signature.h"

namespace dunnock {
namespace {

int thread_count(int requested) {
  require(requested >= 0 && requested <= Team::kMaxThreads, "the number of threads must be from 1 to {}, not {}",
          Team::kMaxThreads, requested);
  return requested > 0 ? requested : std::min(available_cores(), Team::kMaxThreads);
}

// Tensors with no elements behind them, for the calls that need only types.
std::vector<Tensor> placeholders(std::span<const TensorType> types) {
  std::vector<Tensor> tensors;
  for (const TensorType& type : types) tensors.emplace_back(type, nullptr);
  return tensors;
}

std::vector<Tensor> allocate_outputs(const Plan& plan) {
  return {plan.output_types().begin(), plan.output_types().end()};
}

}  // namespace

class Session::Engine {
 public:
  Engine(Model model, const SessionOptions& options)
      : model(std::move(model)), threads(thread_count(options.threads)), optimize_(options.optimize) {
    if (options.precision != "fp32") unsupported("the precision '{}' is not supported; use fp32", options.precision);
    require(!options.backends.empty(), "the list of backends is empty");
    std::vector<std::string> names = options.backends;
    names.emplace_back(kLastResortBackend);
    for (const std::string& name : names) owned_backends_.push_back(make_backend(name, threads));
    for (const auto& backend : owned_backends_) backends_.push_back(backend.get());
    if (options.strict) backends_.resize(1);
    in_model([&] { prepare(options.outputs); });
  }

  // Puts the model's name in front of any error.
  template <class Work>
  auto in_model(Work work) const -> decltype(work()) {
    return with_context([&] { return model.source().label; }, work);
  }

  std::shared_ptr<const Plan> plan_for(std::span<const Tensor> inputs) {
    if (auto plan = plans_.find(inputs)) return plan;
    const std::lock_guard lock(planning_);
    if (auto plan = plans_.find(inputs)) return plan;
    Graph graph;
    auto plan = make_plan(graph, inputs);
    plans_.insert(inputs, plan);
    return plan;
  }

  PlanReport inspect(std::span<const Tensor> inputs) {
    const std::lock_guard lock(planning_);
    Graph graph;
    const auto plan = make_plan(graph, inputs);
    return {plan->output_types(), plan->records(), plan->arena_bytes(),
            plan->weight_bytes(), to_text(graph),  to_dot(graph)};
  }

  void execute(const Plan& plan, std::span<const Tensor> inputs, std::span<const Tensor> results,
               double* seconds = nullptr) {
    Team team(threads);
    const RunFloatMode mode;
    // A run that fails drops its workspace.
    Workspace workspace = take_workspace();
    plan.run(inputs, results, workspace, team, seconds);
    const std::lock_guard lock(lending_);
    idle_workspaces_.push_back(std::move(workspace));
  }

  const Model model;
  const int threads;
  std::vector<TensorInfo> outputs;

 private:
  void prepare(const std::vector<std::string>& chosen) {
    if (chosen.empty()) outputs = model.outputs();
    for (const std::string& name : chosen) outputs.push_back(model.source().describe(name));
    for (const TensorInfo& output : outputs) output_names_.push_back(output.name);
    const std::vector<std::string> blockers = model.source().blockers(output_names_);
    if (!blockers.empty()) unsupported("{}{}", blockers.size() > 1 ? "\n  " : "", join(blockers, "\n  "));
    if (!std::ranges::all_of(model.inputs(), &TensorInfo::is_concrete)) return;

    // With every shape known, faults show at once, and the first run is as fast as the rest.
    Types types;
    for (const TensorInfo& input : model.inputs()) types.push_back({input.dtype, input.shape});
    const auto plan = plan_for(placeholders(types));
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = {outputs[i].name, plan->output_types()[i].dtype, plan->output_types()[i].shape};
    }
  }

  std::shared_ptr<const Plan> make_plan(Graph& graph, std::span<const Tensor> inputs) const {
    check_input_count(model.inputs(), inputs.size());
    Values arguments;
    for (size_t i = 0; i < inputs.size(); ++i) {
      check_input(model.inputs()[i], inputs[i].type());
      arguments.push_back(graph.add_input(model.inputs()[i].name, inputs[i].type()));
    }
    lower_into(graph, arguments);
    if (optimize_) optimize(graph);
    return std::make_shared<Plan>(graph, backends_, optimize_);
  }

  void lower_into(Graph& graph, const Values& arguments) const {
    Lowering lowering(graph);
    const Values results = model.source().lower(lowering, arguments, output_names_);
    lowering.set_origin({});
    std::unordered_set<std::string_view> names;
    for (size_t i = 0; i < results.size(); ++i) {
      // A file may list one tensor as two outputs.
      const std::string& name = output_names_[i];
      graph.add_output(names.insert(name).second ? name : text("{}#{}", name, i), results[i]);
    }
  }

  Workspace take_workspace() {
    const std::lock_guard lock(lending_);
    if (idle_workspaces_.empty()) return {};
    Workspace workspace = std::move(idle_workspaces_.back());
    idle_workspaces_.pop_back();
    return workspace;
  }

  bool optimize_;
  std::vector<std::string> output_names_;
  std::vector<std::unique_ptr<Backend>> owned_backends_;
  std::vector<Backend*> backends_;
  std::mutex planning_;
  PlanCache plans_;
  std::mutex lending_;
  std::vector<Workspace> idle_workspaces_;
};

Session::Session(const Model& model, const SessionOptions& options)
    : engine_(std::make_unique<Engine>(model, options)) {}
Session::Session(const std::filesystem::path& path, const SessionOptions& options)
    : Session(Model::load(path), options) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<TensorInfo>& Session::inputs() const {
  return engine_->model.inputs();
}

const std::vector<TensorInfo>& Session::outputs() const {
  return engine_->outputs;
}

int Session::threads() const {
  return engine_->threads;
}

size_t Session::input_index(std::string_view name) const {
  const auto found = std::ranges::find(inputs(), name, &TensorInfo::name);
  if (found == inputs().end()) {
    fail("{}: there is no input named '{}'; the inputs are {}", engine_->model.source().label, name,
         quoted_names(inputs()));
  }
  return found - inputs().begin();
}

std::vector<Tensor> Session::run(std::span<const Tensor> inputs) const {
  return engine_->in_model([&] {
    const auto plan = engine_->plan_for(inputs);
    std::vector<Tensor> results = allocate_outputs(*plan);
    engine_->execute(*plan, inputs, results);
    return results;
  });
}

void Session::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  engine_->in_model([&] {
    const auto plan = engine_->plan_for(inputs);
    check_bound_outputs(engine_->outputs, plan->output_types(), inputs, outputs);
    engine_->execute(*plan, inputs, outputs);
  });
}

std::vector<TensorType> Session::output_types(std::span<const TensorType> inputs) const {
  return engine_->in_model([&] { return engine_->plan_for(placeholders(inputs))->output_types(); });
}

PlanReport Session::inspect(std::span<const TensorType> inputs) const {
  return engine_->in_model([&] { return engine_->inspect(placeholders(inputs)); });
}

std::vector<KernelRecord> Session::profile(std::span<const Tensor> inputs, int repeats) const {
  require(repeats > 0, "the number of repeats must be positive, not {}", repeats);
  return engine_->in_model([&] {
    const auto plan = engine_->plan_for(inputs);
    const std::vector<Tensor> results = allocate_outputs(*plan);
    std::vector<KernelRecord> records = plan->records();
    engine_->execute(*plan, inputs, results);
    std::vector<std::vector<double>> runs(repeats, std::vector<double>(records.size()));
    for (std::vector<double>& seconds : runs) engine_->execute(*plan, inputs, results, seconds.data());
    std::vector<double> samples(repeats);
    for (size_t i = 0; i < records.size(); ++i) {
      std::ranges::transform(runs, samples.begin(), [&](const std::vector<double>& seconds) { return seconds[i]; });
      std::ranges::nth_element(samples, samples.begin() + repeats / 2);
      records[i].seconds = samples[repeats / 2];
    }
    return records;
  });
}

}  // namespace dunnock
