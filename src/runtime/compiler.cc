#include "runtime/compiler.h"

#include "core/check.h"
#include "core/float_mode.h"
#include "formats/model_source.h"
#include "passes/passes.h"
#include "passes/run_time_length.h"
#include "plan/screening.h"
#include "runtime/micro_batches.h"
#include "runtime/signature.h"
#include "runtime/stored_graph.h"

namespace dunnock {
namespace {

// The first plans of a session are its start. Those for further shapes would only fill the cache.
constexpr int kMaxCachedGraphs = 4;

// True if `value` follows from the stage's inputs by a few small operations. Its stage then computes nothing else,
// which leaves the rest of the model in one piece.
bool is_cheap(Value value, const std::unordered_set<Value, ValueHash>& available) {
  constexpr size_t kMaxNodes = 32;
  constexpr int64_t kMaxElements = 256;
  Values ancestors = {value};
  for (size_t i = 0; i < ancestors.size(); ++i) {
    const Value next = ancestors[i];
    if (is_constant(next) || produced_by<InputOp>(next) || available.contains(next)) continue;
    const auto is_large = [](Value input) { return input.elements() > kMaxElements; };
    if (i > kMaxNodes || !next.producer().op().is_pure() || std::ranges::any_of(next.producer().inputs(), is_large))
      return false;
    ancestors.append_range(next.producer().inputs());
  }
  return true;
}

// The outputs of a stage that ends early. `available` holds what earlier stages gave.
Values values_to_keep(const NeedsValue& need, std::unordered_set<Value, ValueHash> available) {
  Values kept = {need.value};
  if (is_cheap(need.value, available)) return kept;
  available.insert(need.value);
  for (const Value value : need.live) {
    if (value && !is_constant(value) && !produced_by<InputOp>(value) && available.insert(value).second)
      kept.push_back(value);
  }
  return kept;
}

// Names may repeat among a file's outputs, and between its tensors and ours.
std::string distinct_name(std::string name, std::unordered_set<std::string>& taken) {
  while (!taken.insert(name).second) name += text("#{}", taken.size());
  return name;
}

}  // namespace

Compiler::Compiler(Model model, std::vector<size_t> input_order, std::vector<std::string> wanted,
                   const SessionOptions& options, std::function<void()> drop_plans)
    : planner(model.shared_source(), options),
      model_(std::move(model)),
      input_order_(std::move(input_order)),
      wanted_(std::move(wanted)),
      optimize_(options.optimize),
      skipped_passes_(options.skipped_passes),
      counts_inputs_(options.budget_covers_inputs),
      drop_plans_(std::move(drop_plans)) {
  for (const std::string& name : skipped_passes_)
    require(std::ranges::contains(pass_names(), name), "there is no pass named '{}'; they are {}", name,
            join(pass_names()));
  for (const size_t input : input_order_) declared_.push_back(model_.inputs()[input]);
  const std::vector<std::string> blockers = model_.source().blockers(wanted_);
  if (!blockers.empty()) unsupported("{}{}", blockers.size() > 1 ? "\n  " : "", join(blockers, "\n  "));
}

// Returns them in the model's order.
Values Compiler::add_arguments(Graph& graph, std::span<const Tensor> arguments) const {
  Values values(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (i >= input_order_.size()) {
      values[i] = graph.add_input(text("(variable {})", i), arguments[i].type());
      continue;
    }
    const TensorInfo& declared = model_.inputs()[input_order_[i]];
    check_input(declared, arguments[i].type());
    values[input_order_[i]] = graph.add_input(declared.name, arguments[i].type());
  }
  return values;
}

std::shared_ptr<const Stage> Compiler::compile(std::span<const Tensor> arguments, const Progress& progress) {
  return make_stage(arguments, progress, nullptr);
}

std::shared_ptr<const Stage> Compiler::predict(Graph& graph, std::span<const Tensor> arguments) {
  return make_stage(arguments, {}, &graph);
}

PlanRequest Compiler::request_for(std::function<Holdings(Graph&, int64_t)> build) const {
  return {.build = std::move(build), .drop_plans = drop_plans_};
}

// A caller may still hold the last results while a run makes the next, and a variable has two buffers.
Holdings Compiler::holdings_for(std::span<const Tensor> arguments, const Types& results) const {
  Holdings holdings;
  for (size_t i = 0; i < arguments.size(); ++i)
    holdings.data += counts_inputs_ || i >= declared_.size() ? arguments[i].type().bytes() : 0;
  for (const TensorType& type : results) holdings.data += 2 * type.bytes();
  return holdings;
}

std::shared_ptr<const Stage> Compiler::make_stage(std::span<const Tensor> arguments, const Progress& progress,
                                                  Graph* predicted) {
  if (progress.answers.size() >= limits::kStages)
    unsupported("a run may have up to {} shapes or branches that depend on data", limits::kStages);
  const std::lock_guard lock(mutex_);
  const std::optional<Digest> key = predicted == nullptr ? key_of_graph(arguments, progress) : std::nullopt;
  StageNotes notes;
  Types types;
  PlanRequest request = request_for([&](Graph& own, int64_t parts) {
    std::vector<Tensor> part(arguments.begin(), arguments.end());
    for (size_t i = 0; parts > 1 && i < part.size(); ++i)
      part[i] = has_batch(declared_[i]) ? part_of_batch(part[i], 0, parts) : part[i];
    if (const std::optional<std::string> stored = key ? planner.weights().notes.load(*key) : std::nullopt) {
      notes = restore_graph(*stored, model_.source(), own);
    } else {
      notes.is_last = lower_stage(own, part, progress, notes.kept);
      if (notes.is_last && progress.answers.empty()) check_placements(own, planner.placements());
      planner.weights().expect(own);
      optimize(own, optimize_, skipped_passes_);
      if (const std::optional<std::string> made = key ? store_graph(own, notes, model_.source()) : std::nullopt)
        planner.weights().notes.save(*key, *made);
    }
    types = own.output_types();
    for (TensorType& type : parts > 1 ? std::span(types) : std::span<TensorType>()) type.shape[0] *= parts;
    return holdings_for(arguments, types);
  });
  request.is_cached = key.has_value();
  if (arguments.size() == declared_.size()) request.batch = batch_size_of(declared_, arguments);
  request.has_independent_samples = [&] {
    return notes.is_last &&
           has_independent_samples(declared_, arguments, [&](const auto& given) { return run_once(given); });
  };
  FittedPlan fitted = predicted != nullptr ? planner.predict(request, *predicted) : planner.plan(request);
  return std::make_shared<Stage>(Stage{std::move(notes), std::move(fitted.plan), fitted.memory, std::move(types)});
}

// A budget has to count how each constant is held, which the cache does not keep.
std::optional<Digest> Compiler::key_of_graph(std::span<const Tensor> arguments, const Progress& progress) {
  const std::optional<Digest>& content = model_.source().content;
  if (!content || !planner.weights().notes.has_cache() || planner.budget() || cached_graphs_ == kMaxCachedGraphs)
    return std::nullopt;
  ++cached_graphs_;
  Digest key = content->then("graph", input_order_, optimize_, join(skipped_passes_), wanted_.size());
  for (const std::string& name : wanted_) key = key.then(name);
  for (const auto& [pattern, backend] : planner.placements()) key = key.then(pattern);
  for (const Tensor& argument : arguments) key = key.then(argument.dtype(), argument.shape());
  for (const Tensor& answer : progress.answers) key = key.then(answer.bytes());
  return key;
}

std::vector<Tensor> Compiler::run_once(const std::vector<Tensor>& arguments) {
  const std::shared_ptr<const Stage> stage = compile(arguments, {});
  require(stage->is_last, "a shape depends on data");
  std::vector<Tensor> results(stage->output_types.begin(), stage->output_types.end());
  RunContext context(planner.threads);
  const RunFloatMode mode;
  stage->plan.run(arguments, results, planner.workspace, context);
  return results;
}

// True if it is the last.
bool Compiler::lower_stage(Graph& graph, std::span<const Tensor> arguments, const Progress& progress,
                           std::vector<Stage::Place>& kept) const {
  kept.assign(progress.kept.begin(), progress.kept.end());
  const Values inputs = add_arguments(graph, arguments.first(arguments.size() - kept.size()));
  Values results;
  std::optional<NeedsValue> need;
  try {
    Lowering lowering(graph, progress.answers);
    results = model_.source().lower(lowering, inputs, wanted_);
  } catch (const NeedsValue& thrown) {
    need = thrown;
  }

  Values earlier;
  for (const Stage::Place& place : kept) earlier.push_back(graph.node(place.node).output(place.output));
  if (need) results = values_to_keep(*need, {earlier.begin(), earlier.end()});
  add_outputs(graph, results, !need);
  for (size_t i = 0; need && i < results.size(); ++i) kept.push_back({results[i].producer().id(), results[i].index()});
  for (const Value value : earlier)
    graph.replace(value, graph.add_input(text("(kept {})", graph.inputs().size()), value.type()));
  return !need;
}

void Compiler::add_outputs(Graph& graph, const Values& results, bool is_last) const {
  std::unordered_set<std::string> names;
  for (size_t i = 0; i < results.size(); ++i) {
    graph.add_output(distinct_name(!is_last             ? "(kept)"
                                   : i < wanted_.size() ? wanted_[i]
                                                        : "(variable)",
                                   names),
                     results[i]);
  }
}

Values Compiler::lower_whole(Graph& graph, std::span<const Tensor> arguments) const {
  const Values inputs = add_arguments(graph, arguments);
  Lowering lowering(graph);
  add_outputs(graph, model_.source().lower(lowering, inputs, wanted_), true);
  return lowering.consulted();
}

std::optional<Growth> Compiler::growth_of(std::span<const Tensor> arguments) {
  std::call_once(finding_pasts_, [&] {
    // Lowering once more would delay the first result of every model with open shapes.
    const auto may_come_back = [&](const TensorInfo& input) {
      return !input.is_concrete() && std::ranges::any_of(wanted_, [&](const std::string& name) {
        const TensorInfo output = model_.source().describe(name);
        return !output.has_shape || !input.has_shape || output.shape.size() == input.shape.size();
      });
    };
    if (!optimize_ || std::ranges::none_of(declared_, may_come_back)) return;
    Graph graph;
    try {
      lower_whole(graph, arguments);
    } catch (const NeedsValue&) {
      return;
    }
    pasts_ = find_pasts(graph);
  });
  return Growth::of(pasts_, declared_, arguments);
}

std::shared_ptr<const Stage> Compiler::compile_for_capacity(std::span<const Tensor> arguments, const Growth& growth) {
  const std::lock_guard lock(mutex_);
  LengthSamples samples = {{{growth.shortest()}, {growth.shortest() + 1}, {growth.capacity()}}};
  // The other lengths may be ones that the model refuses. Whatever the cause, an exact plan gives the answer or the
  // error.
  try {
    for (LengthSample& sample : samples) {
      std::vector<Tensor> resized;
      for (size_t i = 0; i < arguments.size(); ++i)
        resized.emplace_back(growth.type_at(sample.length, arguments[i], i), nullptr);
      sample.consulted = lower_whole(*sample.graph, resized);
    }
    std::vector<int> growing_outputs;
    const PlanRequest request = request_for([&](Graph& own, int64_t) {
      growing_outputs = with_run_time_length(samples, own);
      optimize(own, true, skipped_passes_);
      // The pasts and the results are held once more, padded.
      Holdings holdings = holdings_for(arguments, own.output_types());
      for (size_t i = 0; i < arguments.size(); ++i)
        holdings.data += growth.axes[i] >= 0 ? 3 * growth.type_at(growth.capacity(), arguments[i], i).bytes() : 0;
      return holdings;
    });
    FittedPlan fitted = planner.plan(request);
    Types types = fitted.plan.output_types();
    return std::make_shared<Stage>(
        Stage{{}, std::move(fitted.plan), fitted.memory, std::move(types), std::move(growing_outputs)});
  } catch (const NeedsValue&) {
    return nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace dunnock
