#include "runtime/compiler.h"

#include "core/check.h"
#include "formats/model_source.h"
#include "passes/passes.h"
#include "passes/run_time_length.h"
#include "runtime/signature.h"

namespace dunnock {
namespace {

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
    std::ranges::copy(next.producer().inputs(), std::back_inserter(ancestors));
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
                   const SessionOptions& options, int threads)
    : model_(std::move(model)),
      input_order_(std::move(input_order)),
      wanted_(std::move(wanted)),
      optimize_(options.optimize),
      backends_(options.backends, options.strict, threads, options.precision) {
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

std::shared_ptr<const Stage> Compiler::compile(Graph& graph, std::span<const Tensor> arguments,
                                               const Progress& progress) {
  if (progress.answers.size() >= limits::kStages)
    unsupported("a run may have up to {} shapes or branches that depend on data", limits::kStages);
  const std::lock_guard lock(mutex_);
  std::vector<Stage::Place> kept = progress.previous != nullptr ? progress.previous->kept : std::vector<Stage::Place>();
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
  optimize(graph, optimize_);
  return std::make_shared<Stage>(Stage{Plan(graph, backends_.all(), optimize_), !need, {}, std::move(kept)});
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
    if (!optimize_ || std::ranges::all_of(declared_, &TensorInfo::is_concrete)) return;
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
    Graph graph;
    std::vector<int> growing_outputs = with_run_time_length(samples, graph);
    optimize(graph);
    return std::make_shared<Stage>(Stage{Plan(graph, backends_.all()), true, std::move(growing_outputs)});
  } catch (const NeedsValue&) {
    return nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace dunnock
