#include "plan/port_layout.h"

#include "eval/known.h"
#include "plan/weight_store.h"

namespace dunnock {

PortLayout::PortLayout(Draft& draft, const Edges& edges, const Aliases& aliases, const Nodes& order)
    : draft_(draft), edges_(edges) {
  if (edges.is_all_on_host()) return;
  for (const Node* node : order) {
    if (is_import(*node)) exported_.insert(aliases.locate(node->input(0)).owner);
  }
}

std::optional<Slot> PortLayout::home_of(Value owner, const Node* holder, int end, WeightStore& store) {
  if (edges_.is_all_on_host()) return std::nullopt;
  using enum Port::Role;
  const Node& producer = owner.producer();
  const Port::Role role = is_import(producer)         ? imported
                          : producer.as<InputOp>()    ? input
                          : holder != nullptr         ? output
                          : producer.as<ConstantOp>() ? constant
                                                      : own;
  Port port = {role, edges_.kind_of(owner), owner.type().bytes(), end, role == output};
  if (port.kind.is_host() && role != imported && !(role == own && exported_.contains(owner))) return std::nullopt;
  if (role == constant) port.constant = store.upload(constant_of(owner), port.kind);
  const auto number = static_cast<int>(draft_.ports.size());
  if (role == own && !exported_.contains(owner)) inner_.push_back(number);
  draft_.ports.push_back(std::move(port));
  return Slot{Slot::Base::port, number};
}

// The steps that touch a port keep their order.
void PortLayout::pack(bool share_memory) {
  if (inner_.empty()) return;
  std::vector<Port>& ports = draft_.ports;
  const int64_t steps = std::ssize(draft_.steps);
  std::vector<Range> lives(ports.size(), share_memory ? Range{steps, 0} : Range{0, steps});
  const auto for_slots = [&](auto visit) {
    for (int64_t step = 0; step < steps; ++step) {
      for (Slot& slot : draft_.steps[step].operands) {
        if (slot.base == Slot::Base::port) visit(slot, step);
      }
    }
  };
  for_slots([&](const Slot& slot, int64_t step) {
    lives[slot.index] = {std::min(lives[slot.index].begin, step), std::max(lives[slot.index].end, step + 1)};
  });

  std::vector<std::pair<int, int64_t>> places(ports.size(), {-1, 0});  // A port of the new list, and an offset.
  std::vector<Port> merged;
  while (!inner_.empty()) {
    const MemoryKind kind = ports[inner_[0]].kind;
    const std::span same(
        std::stable_partition(inner_.begin(), inner_.end(), [&](int port) { return ports[port].kind != kind; }),
        inner_.end());
    std::vector<ArenaBuffer> buffers;
    for (const int port : same) buffers.push_back({ports[port].bytes, lives[port]});
    merged.push_back({Port::Role::own, kind, pack_offsets(buffers)});
    for (size_t i = 0; i < buffers.size(); ++i) places[same[i]] = {merged.size() - 1, buffers[i].offset};
    inner_.resize(inner_.size() - same.size());
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (places[i].first >= 0) continue;
    places[i].first = static_cast<int>(merged.size());
    merged.push_back(std::move(ports[i]));
  }
  ports = std::move(merged);
  for_slots([&](Slot& slot, int64_t) {
    slot.offset += places[slot.index].second;
    slot.index = places[slot.index].first;
  });
}

}  // namespace dunnock
