#include "runtime/engine.h"

#include "core/check.h"
#include "core/float_mode.h"
#include "core/machine.h"
#include "formats/model_source.h"
#include "graph/print.h"
#include "runtime/micro_batches.h"
#include "runtime/signature.h"

namespace dunnock {
namespace {

Digest with_type(Digest key, const TensorType& type) {
  return key.then(type.shape + Dims{static_cast<int64_t>(type.dtype)});
}

Digest identity_of_types(std::span<const Tensor> tensors) {
  Digest key;
  for (const Tensor& tensor : tensors) key = with_type(key, tensor.type());
  return key;
}

// An adapted model is ONNX, which declares none.
void restore_scales(std::vector<TensorInfo>& tensors, const std::vector<TensorInfo>& declared) {
  for (TensorInfo& tensor : tensors) {
    const auto found = std::ranges::find(declared, tensor.name, &TensorInfo::name);
    if (found != declared.end() && found->dtype == tensor.dtype) tensor.quantization = found->quantization;
  }
}

}  // namespace

Session::Engine::Engine(const Model& base, const SessionOptions& options, PlanCache* plans_in_use)
    : model(base), threads(thread_count(options.threads)), options_(options) {
  const Model model = options.adapter.empty() ? base : base.with_adapter(options.adapter);
  std::vector<size_t> order;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    if (options.state.contains(model.inputs()[i].name)) continue;
    order.push_back(i);
    inputs.push_back(model.inputs()[i]);
  }
  for (const std::string& name : options.outputs) outputs.push_back(model.source().describe(name));
  for (const TensorInfo& output : model.outputs()) {
    const auto feeds = [&](const auto& link) { return link.second == output.name; };
    if (options.outputs.empty() && std::ranges::none_of(options.state, feeds)) outputs.push_back(output);
  }
  if (!options.adapter.empty()) {
    restore_scales(inputs, base.inputs());
    restore_scales(outputs, base.outputs());
  }
  std::vector<std::string> wanted;
  for (const TensorInfo& output : outputs) wanted.push_back(output.name);
  std::vector<TensorInfo> fed_back;
  for (const auto& [input, output] : options.state) {
    order.push_back(position_of_input(model.inputs(), input));
    fed_back.push_back(model.inputs()[order.back()]);
    wanted.push_back(model.source().describe(output).name);
  }
  compiler_ = std::make_unique<Compiler>(model, order, wanted, options,
                                         [cache = plans_in_use != nullptr ? plans_in_use : &plans] { cache->clear(); });
  state = std::make_unique<State>(fed_back, model.source().initial_state());
}

void Session::Engine::plan_if_concrete() {
  if (!std::ranges::all_of(inputs, &TensorInfo::is_concrete) || !state->is_ready()) return;
  std::vector<Tensor> placeholders;
  for (const TensorInfo& input : inputs) placeholders.emplace_back(TensorType{input.dtype, input.shape}, nullptr);
  const std::shared_ptr<const Stage> stage = first_stage(placeholders);
  for (size_t i = 0; stage->is_last && i < outputs.size(); ++i) {
    const TensorType& type = stage->output_types[i];
    outputs[i] = {outputs[i].name, type.dtype, type.shape, true, outputs[i].quantization};
  }
}

void Session::Engine::set_adapter(const std::filesystem::path& path) {
  SessionOptions options = options_;
  options.adapter = path;
  auto next = std::make_unique<Engine>(model, options, &plans);
  std::unique_lock lock(adapting_, std::defer_lock);
  if (options.memory_budget) {
    lock.lock();
    plans.clear();
    compiler_->planner.forget_plans();
    compiler_->planner.rest();
  }
  next->plan_if_concrete();
  if (!lock) lock.lock();
  compiler_.swap(next->compiler_);
  plans.swap(next->plans);
  idle_lanes_.clear();  // They hold queues of the old backends.
  // The names stay where they are, since callers hold them.
  const auto type_of = [](TensorInfo& info) {
    return std::tie(info.dtype, info.shape, info.has_shape, info.quantization);
  };
  for (size_t i = 0; i < outputs.size(); ++i) type_of(outputs[i]) = type_of(next->outputs[i]);
  if (!options.memory_budget) retired_ = std::move(next);
}

std::unique_lock<std::mutex> Session::Engine::list_arguments(std::span<const Tensor> given,
                                                             std::vector<Tensor>& arguments) {
  check_input_count(inputs, given.size());
  arguments.assign(given.begin(), given.end());
  if (state->size() == 0) return {};
  std::unique_lock turn(state->mutex);
  arguments.append_range(state->current());
  return turn;
}

std::shared_ptr<const Stage> Session::Engine::first_stage(std::span<const Tensor> given) {
  std::vector<Tensor> arguments;
  const std::shared_lock lock(adapting_);
  const std::unique_lock alone = take_turn();
  const std::unique_lock turn = list_arguments(given, arguments);
  return stage_for(identity_of_types(arguments), arguments, {});
}

std::shared_ptr<const Stage> Session::Engine::only_stage(std::span<const Tensor> given) {
  std::vector<Tensor> arguments;
  const std::shared_lock lock(adapting_);
  const std::unique_lock turn = list_arguments(given, arguments);
  if (options_.memory_budget || compiler_->growth_of(arguments)) return nullptr;
  const std::shared_ptr<const Stage> stage = stage_for(identity_of_types(arguments), arguments, {});
  return stage->is_last ? stage : nullptr;
}

PlanReport Session::Engine::inspect(std::span<const Tensor> given) {
  std::vector<Tensor> arguments;
  const std::shared_lock lock(adapting_);
  const std::unique_lock alone = take_turn();
  const std::unique_lock turn = list_arguments(given, arguments);
  Graph graph;
  const std::shared_ptr<const Stage> stage = compiler_->predict(graph, arguments);
  Types types = stage->output_types;
  types.resize(stage->is_last ? outputs.size() : 0);
  return {stage->is_last, types,         stage->plan.records(), stage->memory,
          to_text(graph), to_dot(graph), stage->plan.edges()};
}

std::shared_ptr<const Stage> Session::Engine::stage_for(Digest key, std::span<const Tensor> arguments,
                                                        const Progress& progress) {
  if (const auto found = plans.find(key)) return *found;
  std::shared_ptr<const Stage> stage = compiler_->compile(arguments, progress);
  plans.insert(key, stage);
  return stage;
}

std::unique_lock<std::mutex> Session::Engine::take_turn() {
  return options_.memory_budget ? std::unique_lock(turns_) : std::unique_lock<std::mutex>();
}

Session::Engine::Lane Session::Engine::take_lane() {
  const std::lock_guard lock(lending_);
  if (idle_lanes_.empty()) return {};
  Lane lane = std::move(idle_lanes_.back());
  idle_lanes_.pop_back();
  return lane;
}

void Session::Engine::execute(const Stage& stage, Lane& lane, RunContext& context, std::vector<KernelRecord>* records) {
  const Plan& plan = stage.plan;
  std::vector<KernelRecord> own = records != nullptr ? plan.records() : std::vector<KernelRecord>();
  std::vector<double> seconds(own.size());
  Workspace& workspace = options_.memory_budget ? compiler_->planner.workspace : lane.workspace;
  const auto run_on = [&](std::span<const Tensor> arguments, std::span<const Tensor> results) {
    const RunFloatMode mode;
    plan.run(arguments, results, workspace, context, records != nullptr ? seconds.data() : nullptr, lane.buffers);
  };
  const int64_t parts = stage.memory.micro_batches;
  if (parts == 1) run_on(lane.arguments, lane.results);
  for (int64_t part = 0; parts > 1 && part < parts; ++part) {
    std::vector<Tensor> arguments = lane.arguments;
    std::vector<Tensor> results = lane.results;
    for (size_t i = 0; i < arguments.size(); ++i)
      arguments[i] = part_of_batch(arguments[i], part, has_batch(compiler_->declared()[i]) ? parts : 1);
    for (Tensor& result : results) result = part_of_batch(result, part, parts);
    run_on(arguments, results);
  }
  const int first_step = own.empty() || records->empty() ? 0 : records->back().step + 1;
  for (size_t i = 0; i < own.size(); ++i) {
    own[i].seconds = seconds[i];
    own[i].step += first_step;
    records->push_back(std::move(own[i]));
  }
}

// Returns the last stage, whose arguments are then in the lane.
std::shared_ptr<const Stage> Session::Engine::run_early_stages(Lane& lane, RunContext& context,
                                                               std::vector<KernelRecord>* records) {
  if (!lane.has_keyed_types()) {
    lane.keyed_types.clear();
    std::ranges::transform(lane.arguments, std::back_inserter(lane.keyed_types), &Tensor::type);
    lane.key = identity_of_types(lane.arguments);
  }
  Digest key = lane.key;
  std::shared_ptr<const Stage> stage = stage_for(key, lane.arguments, {});
  for (std::vector<Tensor> answers; !stage->is_last;) {
    lane.results = {stage->output_types.begin(), stage->output_types.end()};
    execute(*stage, lane, context, records);
    answers.push_back(lane.results[0]);
    key = key.then(answers.back().bytes());
    lane.arguments.append_range(lane.results);
    // Under a budget, the next stage may need the memory of this one.
    const std::vector<Stage::Place> kept = std::exchange(stage, nullptr)->kept;
    stage = stage_for(key, lane.arguments, {kept, answers});
  }

  return stage;
}

std::shared_ptr<const Stage> Session::Engine::stage_for_capacity(const Growth& growth,
                                                                 std::span<const Tensor> arguments) {
  Digest key = Digest{}.then("capacity", growth.axes);
  for (size_t i = 0; i < arguments.size(); ++i)
    key = with_type(key, growth.type_at(growth.capacity(), arguments[i], i));
  if (const auto found = plans.find(key)) return *found;
  std::shared_ptr<const Stage> stage = compiler_->compile_for_capacity(arguments, growth);
  plans.insert(key, stage);
  return stage;
}

void Session::Engine::execute_padded(const std::shared_ptr<const Stage>& stage, const Growth& growth, Lane& lane,
                                     RunContext& context, std::vector<KernelRecord>* records) {
  const std::vector<Tensor> wanted = lane.results;
  lane.padded.resize(lane.arguments.size() + 1 + wanted.size());
  // The plan counts on zeros past the length, which are still there if the past has only grown.
  const bool has_zeros = lane.padded_for.lock() == stage && growth.length >= lane.padded_length;
  std::tie(lane.padded_for, lane.padded_length) = std::pair(stage, growth.length);
  auto next = lane.padded.begin();
  const auto buffer = [&](const TensorType& type) -> const Tensor& {
    if (next->data() == nullptr || next->type() != type) *next = Tensor(type);
    return *next++;
  };
  for (size_t i = 0; i < lane.arguments.size(); ++i) {
    if (growth.axes[i] < 0) continue;
    const Tensor& padded = buffer(growth.type_at(growth.capacity(), lane.arguments[i], i));
    if (!has_zeros) std::ranges::fill(padded.bytes(), std::byte{0});
    copy_start(lane.arguments[i], padded, growth.axes[i]);
    lane.arguments[i] = padded;
  }
  lane.arguments.emplace_back(buffer({DType::i64, {}})).values<int64_t>()[0] = growth.length;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (stage->growing_outputs[i] >= 0) lane.results[i] = buffer(stage->plan.output_types()[i]);
  }
  execute(*stage, lane, context, records);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (stage->growing_outputs[i] >= 0) copy_start(lane.results[i], wanted[i], stage->growing_outputs[i]);
  }
}

std::vector<Tensor> Session::Engine::run(std::span<const Tensor> given, std::optional<std::span<const Tensor>> bound,
                                         std::vector<KernelRecord>* records, std::span<const BoundBuffer> buffers) {
  const uint64_t cancellations_at_start = cancellations.load();
  const std::shared_lock adapted(adapting_);
  const std::unique_lock alone = take_turn();
  Lane lane = take_lane();  // A run that fails drops it.
  const std::unique_lock turn = list_arguments(given, lane.arguments);
  lane.buffers = buffers;
  const bool is_trial = threads > 1 && records == nullptr && lane.has_keyed_types();
  if (!is_trial) lane.trial = {};
  RunContext context(is_trial ? lane.trial.begin(threads) : threads);
  context.cancellations = &cancellations;
  context.cancellations_at_start = cancellations_at_start;

  std::optional<Growth> growth = compiler_->growth_of(lane.arguments);
  std::shared_ptr<const Stage> stage = growth ? stage_for_capacity(*growth, lane.arguments) : nullptr;
  if (!stage) {
    growth.reset();
    stage = run_early_stages(lane, context, records);
  }
  Types cut_types;
  for (size_t i = 0; growth && i < stage->growing_outputs.size(); ++i) {
    TensorType& type = cut_types.emplace_back(stage->output_types[i]);
    if (stage->growing_outputs[i] >= 0) type.shape[stage->growing_outputs[i]] -= growth->capacity() - growth->length;
  }

  const std::span<const TensorType> types = growth ? cut_types : stage->output_types;
  std::vector<Tensor> fresh;
  if (bound) {
    check_bound_outputs(outputs, types.first(outputs.size()), given, *bound);
  } else {
    const std::optional<TemporaryMemory> apart = alone ? std::make_optional<TemporaryMemory>() : std::nullopt;
    fresh = {types.begin(), types.begin() + std::ssize(outputs)};
  }
  const std::span<const Tensor> results = bound.value_or(fresh);
  lane.results.assign(results.begin(), results.end());
  for (size_t i = 0; i < state->size(); ++i) lane.results.push_back(state->next(i, types[outputs.size() + i]));
  growth ? execute_padded(stage, *growth, lane, context, records) : execute(*stage, lane, context, records);
  if (state->size() > 0 && records == nullptr) state->commit();
  if (is_trial) lane.trial.end(threads);

  lane.arguments.clear();
  lane.results.clear();
  const std::lock_guard lock(lending_);
  idle_lanes_.push_back(std::move(lane));
  return fresh;
}

}  // namespace dunnock
