#include "plan/plan_notes.h"

#include <utility>

namespace dunnock {
namespace {

constexpr size_t kMaxRemembered = 64;

}  // namespace

std::optional<std::string> PlanNotes::load(Digest key) const {
  const std::optional<DiskCache::Hit> hit = cache_ ? cache_->find(key) : std::nullopt;
  if (!hit) return std::nullopt;
  std::optional<std::string> content(std::in_place, hit->entry.bytes, 0);
  return cache_->read(*hit, std::as_writable_bytes(std::span(*content))) ? std::move(content) : std::nullopt;
}

void PlanNotes::save(Digest key, std::string_view content) const {
  if (cache_) cache_->add(key, std::as_bytes(std::span(content)));
}

std::optional<std::vector<int64_t>> PlanNotes::recall(Digest key) const {
  if (!keeps_searches()) return std::nullopt;
  if (const auto found = memory_.find(key); found != memory_.end()) return found->second;
  return load(key).transform([](const std::string& bytes) {
    std::vector<int64_t> numbers(bytes.size() / sizeof(int64_t));
    bytes.copy(reinterpret_cast<char*>(numbers.data()), bytes.size());
    return numbers;
  });
}

void PlanNotes::remember(Digest key, const std::vector<int64_t>& numbers) {
  if (!keeps_searches()) return;
  if (!drafts_often_) return cache_->add(key, std::as_bytes(std::span(numbers)));
  if (memory_.size() == kMaxRemembered) memory_.clear();
  memory_[key] = numbers;
  if (cache_) unsaved_.push_back(key);
}

void PlanNotes::flush() {
  for (const Digest key : std::exchange(unsaved_, {})) {
    if (memory_.contains(key)) cache_->add(key, std::as_bytes(std::span(memory_[key])));
  }
}

}  // namespace dunnock
