// Builds a plan: orders the steps, works out lifetimes, and gives each value its memory.
#include <cstring>
#include <unordered_map>

#include "core/memory.h"
#include "eval/known.h"
#include "ops/update.h"
#include "passes/passes.h"
#include "plan/aliases.h"
#include "plan/control_flow.h"
#include "plan/offsets.h"
#include "plan/order.h"
#include "plan/plan.h"
#include "plan/weight_cache.h"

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

KernelPtr core_kernel(const Node& node, std::span<Backend* const> backends, bool optimized) {
  if (node.as<Assign>()) return std::make_shared<Copy>(node.input(0).type().bytes(), true);
  return control_flow_kernel(node, [&](const Graph& body) {
    const std::unique_ptr<Graph> graph = body.clone();
    optimize(*graph, optimized);
    return std::make_shared<Plan>(*graph, backends, optimized);
  });
}

}  // namespace

class Scheduler {
 public:
  Scheduler(Plan& plan, Graph& graph, std::span<Backend* const> backends, bool share_memory)
      : plan_(plan),
        placements_(
            partition(graph, backends, [&](const Node& node) { return core_kernel(node, backends, share_memory); })),
        order_(order_of_steps(graph)),
        aliases_(order_, placements_, share_memory),
        share_memory_(share_memory) {
    for (const Nodes* ends : {&graph.inputs(), &graph.outputs()}) {
      for (int i = 0; i < std::ssize(*ends); ++i) positions_[(*ends)[i]] = i;
    }
    for (const Node* output : graph.outputs()) plan.output_types_.push_back(output->input(0).type());
  }

  void schedule() {
    std::erase_if(order_, [&](const Node* node) { return !has_work(*node); });
    for (int step = 0; step < std::ssize(order_); ++step) {
      for (const Value value : order_[step]->inputs()) last_use_[aliases_.locate(value).owner] = step;
      for (const Value value : order_[step]->outputs()) last_use_[aliases_.locate(value).owner] = step;
    }
    for (const Node* node : order_) add_step(*node);
    plan_.first_change_ =
        std::ranges::find_if(order_, [](const Node* node) { return node->op().changed_inputs() > 0; }) - order_.begin();
    if (!share_memory_) {
      for (ArenaBuffer& buffer : buffers_) buffer.steps = {0, std::ssize(order_)};
    }
    plan_.task_scratch_offset_ = pack_offsets(buffers_);
    plan_.arena_bytes_ = plan_.task_scratch_offset_ + scratch_tasks_ * plan_.task_scratch_pitch_;
    for (Slot& slot : plan_.slots_) {
      if (slot.base == Slot::Base::arena) slot.offset += buffers_[slot.index].offset;
    }
    for (size_t step = 0; step < order_.size(); ++step)
      plan_.steps_[step].scratch_offset = buffers_[scratch_[step]].offset;
  }

 private:
  using Slot = Plan::Slot;

  bool has_work(const Node& node) const {
    if (aliases_.is_free(node)) return false;
    return node.as<OutputOp>() ? node.input(0).elements() > 0 : node.is_operation();
  }

  int current_step() const { return static_cast<int>(plan_.steps_.size()); }

  void add_step(const Node& node) {
    const bool is_output = node.as<OutputOp>() != nullptr;
    const Placement placement = is_output
                                    ? Placement{kCore, std::make_shared<Copy>(node.input(0).type().bytes(), false)}
                                    : placements_[node.id()];
    std::vector<Slot>& slots = plan_.slots_;
    const auto first_input = static_cast<int>(slots.size());
    for (const Value input : node.inputs()) slots.push_back(slot_for(input));
    const auto first_output = static_cast<int>(slots.size());
    if (is_output) {
      slots.push_back({Slot::Base::output, positions_[&node], 0, 0});
    } else if (share_memory_) {
      try_in_place(node, *placement.kernel);
    }
    for (const Value result : node.outputs()) slots.push_back(slot_for(result));
    scratch_.push_back(new_buffer(placement.kernel->scratch_bytes, current_step()));
    plan_.task_scratch_pitch_ =
        std::max(plan_.task_scratch_pitch_, round_up(placement.kernel->task_scratch_bytes, kCacheLine));
    scratch_tasks_ = std::max(scratch_tasks_, placement.kernel->scratch_tasks);
    plan_.weight_bytes_ += placement.kernel->weight_bytes;
    plan_.notes_.push_back({placement.backend, node.origins, (is_output ? node.input(0) : node.output()).type(),
                            placement.fallback_reason});
    plan_.steps_.push_back({placement.kernel, first_input, first_output});
  }

  // Gives the first result the buffer of an input that dies here, if the kernel allows it.
  void try_in_place(const Node& node, const Kernel& kernel) {
    const Value result = node.output();
    if (aliases_.locate(result).owner != result || aliases_.output_holding(result) || homes_.contains(result)) return;
    for (const Value candidate : node.inputs()) {
      const Value owner = aliases_.locate(candidate).owner;
      const Slot home = homes_[owner];
      const auto allows_it = [&](size_t i) {
        const bool is_whole =
            node.input(i).type().bytes() == owner.type().bytes() && node.input(i).elements() == result.elements();
        return aliases_.locate(node.input(i)).owner != owner || (is_whole && kernel.access(i).may_be_output);
      };
      bool allowed = home.base == Slot::Base::arena && last_use_[owner] == current_step() &&
                     owner.type().bytes() == result.type().bytes();
      for (size_t i = 0; allowed && i < node.inputs().size(); ++i) allowed = allows_it(i);
      if (!allowed) continue;
      buffers_[home.index].steps.end = last_use_[result] + 1;
      homes_[result] = home;
      return;
    }
  }

  Slot slot_for(Value value) {
    const Alias alias = aliases_.locate(value);
    if (!homes_.contains(alias.owner)) homes_[alias.owner] = new_home(alias.owner);
    const Slot& home = homes_[alias.owner];
    return {home.base, home.index, alias.offset, alias.pitch};
  }

  Slot new_home(Value owner) {
    if (produced_by<InputOp>(owner)) return {Slot::Base::input, positions_[&owner.producer()]};
    if (const Node* output = aliases_.output_holding(owner)) return {Slot::Base::output, positions_[output]};
    if (!produced_by<ConstantOp>(owner)) return {Slot::Base::arena, new_buffer(owner.type().bytes(), last_use_[owner])};
    const ConstantPtr constant = constant_of(owner);
    plan_.constants_.push_back(shared_weight(constant->identity(), [&] { return constant->get(); }));
    plan_.constant_operands_.push_back({plan_.constants_.back().data(), 0});
    plan_.weight_bytes_ += owner.type().bytes();
    return {Slot::Base::constant, static_cast<int>(plan_.constants_.size()) - 1};
  }

  int new_buffer(int64_t bytes, int last_step) {
    buffers_.push_back({bytes, {current_step(), last_step + 1}});
    return static_cast<int>(buffers_.size()) - 1;
  }

  Plan& plan_;
  std::vector<Placement> placements_;
  Nodes order_;
  Aliases aliases_;
  bool share_memory_;
  std::unordered_map<const Node*, int> positions_;  // Of the graph's inputs and outputs.
  std::unordered_map<Value, int, ValueHash> last_use_;
  std::unordered_map<Value, Slot, ValueHash> homes_;  // While planning, an arena slot's index is that of its buffer.
  std::vector<ArenaBuffer> buffers_;
  std::vector<int> scratch_;
  int scratch_tasks_ = 0;
};

Plan::Plan(Graph& graph, std::span<Backend* const> backends, bool optimized) {
  Scheduler(*this, graph, backends, optimized).schedule();
}

}  // namespace dunnock
