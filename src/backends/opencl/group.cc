#include "backends/opencl/group.h"

#include <ranges>

#include "backends/opencl/operations.h"

namespace dunnock::opencl {
namespace {

// A kernel's parameters may take 1024 bytes, and each operand takes 16.
constexpr size_t kMaxOperands = 40;
constexpr size_t kMaxNodes = 48;

// The values of one scope are all computed for the same position, and so only once for it.
struct Place {
  size_t group;
  Node scope;
  bool is_repeated = false;  // Its elements are asked for many times.

  bool operator==(const Place&) const = default;
};

class Grouper {
 public:
  explicit Grouper(const Target& target) : target_(target) {}

  // Readers come before what they read.
  void add(const Node& node) {
    const Operation& operation = *find_operation(node);
    std::optional<Place> place = place_among_readers(node);
    if (!place || !may_join(node, operation, *place)) {
      place = {groups.size(), node};
      groups.push_back({&target_, {.outputs = node.outputs()}});
      operand_counts_.push_back(1);
    }
    Group& group = groups[place->group];
    group.claim.nodes.insert(group.claim.nodes.begin(), node);
    if (operation.launch != nullptr) group.anchor = node;
    operand_counts_[place->group] += node.input_count() - 1;
    places_.emplace(node, *place);
  }

  std::vector<Group> groups;

 private:
  std::optional<Place> place_among_readers(const Node& node) const {
    std::optional<Place> common;
    for (const Node& reader : node.output().readers()) {
      const auto found = places_.find(reader);
      if (found == places_.end()) return std::nullopt;
      const Operation& operation = *find_operation(reader);
      if (operation.reads == Reads::from_memory) return std::nullopt;
      Place place = found->second;
      const bool is_broadcast =
          operation.reads == Reads::in_place && node.output().elements() != reader.output().elements();
      if (operation.reads != Reads::in_place || is_broadcast) place.scope = node;
      place.is_repeated |= is_broadcast || operation.reads == Reads::repeatedly;
      if (common && (place != *common || place.scope == node)) return std::nullopt;
      common = place;
    }
    return common;
  }

  bool may_join(const Node& node, const Operation& operation, const Place& place) const {
    const Group& group = groups[place.group];
    if (operation.is_bare || group.claim.nodes.size() == kMaxNodes ||
        operand_counts_[place.group] + node.input_count() > kMaxOperands)
      return false;
    if (operation.launch != nullptr) return !group.anchor && place.scope == group.claim.nodes.back();
    return operation.is_view || !place.is_repeated;
  }

  const Target& target_;
  std::map<Node, Place> places_;
  std::vector<size_t> operand_counts_;
};

}  // namespace

std::vector<Group> find_groups(const plugin::Nodes& partition, const Target& target) {
  Grouper grouper(target);
  for (const auto& node : partition | std::views::reverse) grouper.add(node);
  return std::move(grouper.groups);
}

Group rendered(Group group, int variant) {
  group.variant = variant;
  for (const Node& node : group.claim.nodes) {
    if (node.op() != "reshape" && group.claim.name.size() < 48)
      group.claim.name += fmt::format("{}{}", group.claim.name.empty() ? "" : "+", node.op());
  }
  const Node last = group.claim.nodes.back();
  if (group.anchor) {
    find_operation(*group.anchor)->launch(group, *group.anchor);
  } else if (group.claim.name.empty()) {
    group.claim.name = "reshape";
    group.claim.inputs = {{group.claim.nodes[0].input()}};
  } else {
    Renderer r(group);
    r.for_each(last.output().elements(), fill("$y[i] = $x(i);", {{"y", r.output()}, {"x", r.reader(last.output())}}));
  }
  return group;
}

}  // namespace dunnock::opencl
