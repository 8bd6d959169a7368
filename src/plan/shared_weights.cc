#include "plan/shared_weights.h"

#include <mutex>
#include <unordered_map>

namespace dunnock {
namespace {

struct Entry {
  TensorType type;
  std::byte* data;
  std::weak_ptr<const void> owner;
};

struct Table {
  std::mutex mutex;
  std::unordered_map<Digest, Entry, Digest::Hash> entries;
  size_t next_sweep = 1024;
};

Table& table() {
  static Table instance;
  return instance;
}

}  // namespace

std::optional<Tensor> find_shared(Digest identity) {
  const std::lock_guard lock(table().mutex);
  const auto found = table().entries.find(identity);
  std::shared_ptr<const void> owner = found != table().entries.end() ? found->second.owner.lock() : nullptr;
  if (!owner) return std::nullopt;
  return Tensor(found->second.type, found->second.data, std::move(owner));
}

void share(Digest identity, const Tensor& tensor) {
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  all.entries[identity] = {tensor.type(), tensor.data(), tensor.owner()};
  if (all.entries.size() < all.next_sweep) return;
  std::erase_if(all.entries, [](const auto& entry) { return entry.second.owner.expired(); });
  all.next_sweep = 2 * all.entries.size() + 1024;
}

Tensor with_own_owner(const Tensor& tensor) {
  return {tensor.type(), tensor.data(), std::make_shared<std::shared_ptr<const void>>(tensor.owner())};
}

Tensor shared_weight(Digest identity, const std::function<Tensor()>& prepare) {
  if (std::optional<Tensor> found = find_shared(identity)) return *found;
  Tensor tensor = with_own_owner(prepare());
  share(identity, tensor);
  return tensor;
}

}  // namespace dunnock
