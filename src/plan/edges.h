// Gives each tensor a kind of memory, and adds the copies and imports that its readers then need.
#pragma once

#include <unordered_map>

#include "dunnock/report.h"
#include "plan/partition.h"

namespace dunnock {

// The same elements in another kind of memory. An import shares the memory of its input.
struct Transfer final : Op {
  Transfer(bool is_import, std::string_view from, std::string_view to) : is_import(is_import), from(from), to(to) {}
  std::string_view name() const override { return is_import ? "import" : "copy"; }
  std::string attributes() const override { return text("{} to {}", from, to); }
  Types infer(Inputs inputs) const override { return {inputs[0].type()}; }
  bool is_pure() const override { return false; }

  bool is_import;
  std::string from;
  std::string to;
};

inline bool is_import(const Node& node) {
  return node.as<Transfer>() && node.as<Transfer>()->is_import;
}

class Edges {
 public:
  // Each tensor gets the kind that moves the fewest bytes. An import gets no kernel here.
  Edges(Graph& graph, std::vector<Placement>& placements, std::span<Backend* const> backends);

  bool is_all_on_host() const { return kinds_.empty(); }
  const MemoryKind& kind_of(Value value) const;
  // The tensors that pass from one backend to another, or between the caller and a backend's own memory.
  std::vector<EdgeRecord> records(const Graph& graph) const;

 private:
  using Kinds = std::vector<MemoryKind>;
  // A reader, and the kind that it reads.
  struct Route {
    Use use;
    MemoryKind kind;
    EdgeStrategy strategy;
  };

  const Kinds& accepted_by(const Node& node) const;
  Kinds candidates_for(Value value) const;
  std::vector<Route> routes_from(Value value, const MemoryKind& kind) const;
  void choose(Value value, std::vector<Placement>& placements);
  void spread_constant(Value constant);
  void set_kind(Value value, const MemoryKind& kind);

  std::unordered_map<std::string_view, Kinds> accepted_;  // By backend.
  Kinds only_host_ = {MemoryKind::host()};
  std::unordered_map<Value, MemoryKind, ValueHash> kinds_;  // All but the host's.
};

}  // namespace dunnock
