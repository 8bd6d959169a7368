#include "plan/draft.h"

#include <cstring>
#include <unordered_map>

#include "core/memory.h"
#include "eval/known.h"
#include "ops/update.h"
#include "passes/passes.h"
#include "plan/aliases.h"
#include "plan/control_flow.h"
#include "plan/lookups.h"
#include "plan/order.h"
#include "plan/plan.h"
#include "plan/port_layout.h"
#include "plan/weight_store.h"

namespace dunnock {
namespace {

// For an output that is also an input, a constant or another output, or a part of a larger buffer, and for Assign.
class Copy final : public Kernel {
 public:
  Copy(int64_t bytes, bool assigns) : bytes_(bytes), assigns_(assigns) {
    phases = {{assigns ? "assign" : "copy_output"}};
  }
  void run(const KernelCall& call) const override {
    std::memmove(assigns_ ? call.inputs[0].data : call.outputs[0].data, call.inputs[assigns_ ? 1 : 0].data, bytes_);
  }

 private:
  int64_t bytes_;
  bool assigns_;
};

KernelPtr core_kernel(const Node& node, std::span<Backend* const> backends, const Terms& terms, bool optimized) {
  if (const auto* compiled = node.as<CompiledOp>()) return compiled->kernel;
  if (node.as<Assign>()) return std::make_shared<Copy>(node.input(0).type().bytes(), true);
  return control_flow_kernel(node, [&](const Graph& body) {
    const std::unique_ptr<Graph> graph = body.clone();
    optimize(*graph, optimized);
    return std::make_shared<Plan>(*graph, backends, terms, optimized);
  });
}

constexpr double kCallSeconds = 1e-6;

void add_once(std::vector<int>& list, int entry) {
  if (std::ranges::find(list, entry) == list.end()) list.push_back(entry);
}

class Drafter {
 public:
  Drafter(Draft& draft, Graph& graph, std::span<Backend* const> backends, const Terms& terms, bool share_memory,
          size_t first_state)
      : draft_(draft),
        store_(terms.weights),
        placements_(partition(graph, backends, terms,
                              [&](const Node& node) { return core_kernel(node, backends, terms, share_memory); })),
        edges_(graph, placements_, backends),
        order_(order_of_steps(graph)),
        aliases_(order_, placements_, share_memory),
        ports_(draft, edges_, aliases_, order_),
        share_memory_(share_memory),
        first_state_(first_state),
        changers_(graph.inputs().size(), -1) {
    for (const Nodes* ends : {&graph.inputs(), &graph.outputs()}) {
      for (int i = 0; i < std::ssize(*ends); ++i) positions_[(*ends)[i]] = i;
    }
    draft.output_types = graph.output_types();
    if (store_.is_dry) draft.edges = edges_.records(graph);
  }

  void add_steps() {
    std::erase_if(order_, [&](const Node* node) { return !has_work(*node); });
    draft_.steps.reserve(order_.size());
    for (const Node* node : order_) add_step(*node);
    for (size_t i = 0; i < order_.size(); ++i) {
      Task& task = draft_.workload.tasks[i];
      for (const Slot& slot : draft_.steps[i].operands) {
        if (slot.base == Slot::Base::input && changers_[slot.index] >= 0)
          add_once(task.expires_with, changers_[slot.index]);
      }
      const auto is_shared = [&](int buffer) { return draft_.workload.writers[buffer] == Workload::kSeveral; };
      task.is_repeatable &= std::ranges::none_of(task.writes, is_shared);
    }
    ports_.pack(share_memory_);
    store_.finish();
  }

 private:
  struct Home {
    Slot slot;
    int weight = -1;
  };

  bool has_work(const Node& node) const {
    if (aliases_.is_free(node)) return false;
    return node.as<OutputOp>() ? node.input(0).elements() > 0 : node.is_operation();
  }

  int current_step() const { return static_cast<int>(draft_.workload.tasks.size()); }

  Placement placement_of(const Node& node) const {
    if (is_import(node)) return {import_kernel(edges_.kind_of(node.input(0)))};
    if (!node.as<OutputOp>()) return placements_[node.id()];
    const int64_t bytes = node.input(0).type().bytes();
    const MemoryKind& kind = edges_.kind_of(node.input(0));
    return {kind.is_host() ? std::make_shared<Copy>(bytes, false)
                           : copy_kernel(kind, MemoryKind::host(), bytes, "copy_output")};
  }

  void add_step(const Node& node) {
    const bool is_output = node.as<OutputOp>() != nullptr;
    const Placement placement = placement_of(node);
    const Kernel& kernel = *placement.kernel;
    Draft::Step& step = draft_.steps.emplace_back(
        Draft::Step{placement.kernel,
                    {},
                    static_cast<int>(node.inputs().size()),
                    static_cast<int>(node.op().changed_inputs()),
                    {is_output ? kCore : node.backend, node.origins, (is_output ? node.input(0) : node.output()).type(),
                     placement.fallback_reason}});
    for (const HeldWeight& weight : kernel.weights) add_once(step.weights, number_of({weight}));
    int64_t bytes = 0;
    for (const Value input : node.inputs()) bytes += add_operand(step, input);
    const bool is_first_write = !is_output && !homes_.contains(node.output());
    if (is_output) step.operands.push_back({Slot::Base::output, positions_[&node], 0, 0});
    for (const Value result : node.outputs()) bytes += add_operand(step, result);
    for (const int weight : step.weights) {
      ++draft_.weights[weight].uses;
      bytes += draft_.weights[weight].input < 0 ? draft_.weights[weight].bytes : 0;
    }
    step.notes.bytes = bytes;
    Task task = task_of(step);
    task.seconds = kCallSeconds + static_cast<double>(bytes) / kBytesPerSecond;
    for (const Phase& phase : kernel.phases) task.seconds += phase.flops / kFlopsPerSecond;
    if (share_memory_ && is_first_write) task.overwritable = overwritable(node, kernel);
    draft_.workload.tasks.push_back(std::move(task));
    draft_.task_scratch_pitch = std::max(draft_.task_scratch_pitch, round_up(kernel.task_scratch_bytes, kCacheLine));
    draft_.scratch_tasks = std::max(draft_.scratch_tasks, kernel.scratch_tasks);
    draft_.table_bytes += kernel.table_bytes;
  }

  Task task_of(const Draft::Step& step) {
    Task task = {.scratch_bytes = step.kernel->scratch_bytes, .is_repeatable = step.changed_inputs == 0};
    for (int i = 0; i < std::ssize(step.operands); ++i) {
      const Slot& slot = step.operands[i];
      task.is_repeatable &= slot.base != Slot::Base::output && slot.base != Slot::Base::port;
      if (i < step.changed_inputs && slot.base == Slot::Base::port) draft_.ports[slot.index].is_written = true;
      if (i < step.changed_inputs && slot.base == Slot::Base::input) changers_[slot.index] = current_step();
      if (slot.base != Slot::Base::arena) continue;
      add_once(i < step.input_count ? task.reads : task.writes, slot.index);
      int& writer = draft_.workload.writers[slot.index];
      if (i >= step.input_count && writer != current_step()) writer = Workload::kSeveral;
    }
    return task;
  }

  // The buffers of inputs that the kernel allows its first result to take.
  std::vector<int> overwritable(const Node& node, const Kernel& kernel) {
    const Value result = node.output();
    std::vector<int> buffers;
    if (aliases_.locate(result).owner != result || homes_[result].slot.base != Slot::Base::arena) return buffers;
    for (size_t candidate = 0; candidate < std::min(node.inputs().size(), kernel.inputs.size()); ++candidate) {
      const Value owner = aliases_.locate(node.input(candidate)).owner;
      const auto allows_it = [&](size_t i) {
        const bool is_whole =
            node.input(i).type().bytes() == owner.type().bytes() && node.input(i).elements() == result.elements();
        return aliases_.locate(node.input(i)).owner != owner || (is_whole && kernel.access(i).may_be_output);
      };
      const Slot& home = homes_[owner].slot;
      bool allowed = home.base == Slot::Base::arena && owner.type().bytes() == result.type().bytes();
      for (size_t i = 0; allowed && i < node.inputs().size(); ++i) allowed = allows_it(i);
      if (allowed) add_once(buffers, home.index);
    }
    return buffers;
  }

  // Returns its size.
  int64_t add_operand(Draft::Step& step, Value value) {
    const Alias alias = aliases_.locate(value);
    if (!homes_.contains(alias.owner)) homes_[alias.owner] = new_home(alias.owner);
    const Home& home = homes_[alias.owner];
    if (home.weight >= 0) {
      add_once(step.weights, home.weight);
      draft_.weights[home.weight].is_written |= std::ssize(step.operands) < step.changed_inputs;
    }
    step.operands.push_back({home.slot.base, home.slot.index, alias.offset, alias.pitch});
    return value.type().bytes();
  }

  Home new_home(Value owner) {
    const Node* output = aliases_.output_holding(owner);
    const int end = output != nullptr             ? positions_[output]
                    : produced_by<InputOp>(owner) ? positions_[&owner.producer()]
                                                  : 0;
    if (const std::optional<Slot> port = ports_.home_of(owner, output, end, store_)) return {*port};
    if (produced_by<InputOp>(owner)) {
      const bool is_state = static_cast<size_t>(end) >= first_state_;
      return {{Slot::Base::input, end},
              is_state ? number_of({{Digest{}.then("state", end), nullptr, owner.type().bytes()}, end}) : -1};
    }
    if (output != nullptr) return {{Slot::Base::output, end}};
    if (produced_by<ConstantOp>(owner)) {
      draft_.constants.push_back(store_.hold(constant_of(owner)));
      return {{Slot::Base::constant, static_cast<int>(draft_.constants.size()) - 1},
              number_of({store_.take_recent().back()})};
    }
    draft_.workload.bytes.push_back(owner.type().bytes());
    draft_.workload.writers.push_back(current_step());
    return {{Slot::Base::arena, static_cast<int>(draft_.workload.bytes.size()) - 1}};
  }

  int number_of(const Draft::Weight& weight) {
    const auto [entry, is_new] = weight_numbers_.emplace(weight.identity, draft_.weights.size());
    if (is_new) draft_.weights.push_back(weight);
    return entry->second;
  }

  Draft& draft_;
  WeightStore& store_;
  std::vector<Placement> placements_;
  Edges edges_;
  Nodes order_;
  Aliases aliases_;
  PortLayout ports_;
  bool share_memory_;
  size_t first_state_;
  std::vector<int> changers_;                       // For each input, the step that changes it, or -1.
  std::unordered_map<const Node*, int> positions_;  // Of the graph's inputs and outputs.
  std::unordered_map<Value, Home, ValueHash> homes_;
  std::unordered_map<Digest, int, Digest::Hash> weight_numbers_;
};

}  // namespace

Draft::Draft(Graph& graph, std::span<Backend* const> backends, const Terms& terms, bool optimized, size_t first_state) {
  compile_lookups(graph, terms.weights.is_frugal());
  Drafter(*this, graph, backends, terms, optimized, first_state).add_steps();
}

int64_t Draft::scratch_bytes() const {
  int64_t operands = 0;
  for (const Step& step : steps) operands += std::ssize(step.operands);
  return scratch_tasks * task_scratch_pitch + operands * static_cast<int64_t>(sizeof(Operand));
}

}  // namespace dunnock
