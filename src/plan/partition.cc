#include "plan/partition.h"

#include "core/check.h"
#include "graph/origins.h"
#include "graph/rewrite.h"
#include "passes/passes.h"
#include "plan/screening.h"
#include "plan/weight_store.h"

namespace dunnock {
namespace {

// A node that is added takes over the reason for the fallback of those that it replaces.
class Partitioner final : public GraphObserver {
 public:
  Partitioner(Graph& graph, std::span<Backend* const> backends, const Terms& terms,
              const std::function<KernelPtr(const Node&)>& core_kernel)
      : GraphObserver(graph),
        graph_(graph),
        backends_(backends),
        terms_(terms),
        core_kernel_(core_kernel),
        placements_(graph.id_limit()) {}

  void on_added(Node& /*node*/) override { placements_.push_back({nullptr, inherited_}); }

  std::vector<Placement> run() {
    for (size_t turn = 0; turn < backends_.size() && (turn == 0 || !waiting_.empty()); ++turn) offer(turn);
    if (!waiting_.empty()) {
      const Node& node = *waiting_[0];
      unsupported("no backend may run {}: {}", describe_origin(node), placements_[node.id()].fallback_reason);
    }
    remove_dead_code(graph_);
    return std::move(placements_);
  }

 private:
  void offer(size_t turn) {
    Backend& backend = *backends_[turn];
    const auto place = [&] { return text("backend '{}'", backend.name()); };
    const auto note = [&](const Failure& failure) {
      std::string& reason = placements_[failure.node->id()].fallback_reason;
      if (reason.empty() && !failure.reason.empty()) reason = text("{}: {}", place(), failure.reason);
    };
    std::vector<bool> is_kept(graph_.id_limit());
    const auto is_held = [&](const Node* node) { return node->id() < std::ssize(is_kept) && is_kept[node->id()]; };
    if (backend.driver || !terms_.placements.empty()) {
      if (turn == 0) tidy();
      is_kept.resize(graph_.id_limit());
      for (const Failure& failure : screen(waiting_, backends_, turn, terms_)) {
        is_kept[failure.node->id()] = true;
        note(failure);
      }
    }
    const int old_limit = graph_.id_limit();
    decompose_where(graph_, [&](const Node& node) {
      inherited_ = placements_[node.id()].fallback_reason;
      return node.backend.empty() && !is_held(&node) && !backend.has_kernel_for(node);
    });
    if (turn == 0 || graph_.id_limit() > old_limit) tidy();

    Nodes nodes = waiting_;
    std::erase_if(nodes, is_held);
    if (nodes.empty()) return;
    const Subgraph offered(std::move(nodes));
    const Answer answer = with_context(place, [&] { return backend.take(offered, terms_); });
    terms_.weights.finish();
    with_context(place, [&] { validate(offered, answer); });
    for (Node* node : apply(answer)) {
      const auto* compiled = node->as<CompiledOp>();
      placements_[node->id()].kernel = compiled != nullptr ? compiled->kernel : backend.compile(*node);
      node->backend = backend.name();
    }
    std::ranges::for_each(answer.failed, note);
    std::erase_if(waiting_, [](const Node* node) { return node->is_erased() || !node->backend.empty(); });
  }

  // Folds constants, gives the core its own nodes, and lists the rest.
  void tidy() {
    inherited_.clear();
    fold_constants(graph_);
    remove_dead_code(graph_);
    waiting_ = graph_.topological_order();
    std::erase_if(waiting_, [&](Node* node) {
      if (!node->is_operation() || !node->backend.empty()) return true;
      placements_[node->id()].kernel = core_kernel_(*node);
      if (placements_[node->id()].kernel) node->backend = kCore;
      return !node->backend.empty();
    });
  }

  // Returns the operations that the backend has to run.
  Nodes apply(const Answer& answer) {
    Nodes taken = answer.untouched;
    for (const Substitution& change : answer.substituted) {
      inherited_.clear();
      for (const Node* node : change.nodes) {
        if (inherited_.empty()) inherited_ = placements_[node->id()].fallback_reason;
      }
      if (change.kernel) {
        Values operands;
        for (const Use& reader : change.operands) operands.push_back(reader.node->input(reader.index));
        taken.push_back(&substitute(
            change.nodes, std::make_shared<CompiledOp>(change.kernel, change.nodes.back()->output_types()), operands));
        continue;
      }
      std::ranges::copy_if(substitute(Subgraph(change.nodes), *change.replacement), std::back_inserter(taken),
                           &Node::is_operation);
    }
    for (Node* node : answer.deleted) {
      graph_.replace(node->output(), node->input(0));
      graph_.erase(*node);
    }
    return taken;
  }

  Graph& graph_;
  std::span<Backend* const> backends_;
  const Terms& terms_;
  const std::function<KernelPtr(const Node&)>& core_kernel_;
  std::vector<Placement> placements_;
  Nodes waiting_;
  std::string inherited_;
};

}  // namespace

std::vector<Placement> partition(Graph& graph, std::span<Backend* const> backends, const Terms& terms,
                                 const std::function<KernelPtr(const Node&)>& core_kernel) {
  return Partitioner(graph, backends, terms, core_kernel).run();
}

}  // namespace dunnock
