#include "graph/origins.h"

namespace dunnock {
namespace {

// Keeps a long chain of rewrites from taking quadratic time.
constexpr size_t kMaxOrigins = 64;

}  // namespace

void merge_origins(Origins& names, const Origins& more) {
  for (const std::string_view name : more) {
    if (names.size() < kMaxOrigins && std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
  }
}

std::string describe_origin(const Node& node) {
  return node.origins.empty() ? std::string(node.op().name()) : text("node '{}'", join(node.origins, "', '"));
}

void OriginTracker::on_added(Node& node) {
  if (!node.is_constant()) added_.push_back(&node);
}

void OriginTracker::on_erased(Node& node) {
  // Readers are erased before their producers, so prepending keeps the order of the file.
  if (node.is_constant() || node.origins.empty()) return;
  Origins names = node.origins;
  merge_origins(names, erased_);
  erased_ = std::move(names);
}

void OriginTracker::commit() {
  for (Node* node : added_) {
    if (node->origins.empty()) node->origins = erased_;
  }
  added_.clear();
  erased_.clear();
}

}  // namespace dunnock
