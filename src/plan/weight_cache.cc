#include "plan/weight_cache.h"

#include <mutex>
#include <unordered_map>

namespace dunnock {
namespace {

class WeightCache {
 public:
  std::shared_ptr<const Tensor> find(Digest identity) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(identity);
    return found != entries_.end() ? found->second.lock() : nullptr;
  }

  void insert(Digest identity, const std::shared_ptr<const Tensor>& tensor) {
    const std::lock_guard lock(mutex_);
    entries_[identity] = tensor;
    if (entries_.size() < next_sweep_) return;
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * entries_.size() + 1024;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<Digest, std::weak_ptr<const Tensor>, Digest::Hash> entries_;
  size_t next_sweep_ = 0;
};

}  // namespace

Tensor shared_weight(Digest identity, const std::function<Tensor()>& prepare) {
  static WeightCache cache;
  std::shared_ptr<const Tensor> tensor = cache.find(identity);
  if (!tensor) {
    tensor = std::make_shared<const Tensor>(prepare());
    cache.insert(identity, tensor);
  }
  return {tensor->type(), tensor->data(), tensor};
}

}  // namespace dunnock
