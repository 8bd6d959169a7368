// Keeps what planning has worked out: graphs, arrangements and the results of other searches.
#pragma once

#include <string>

#include "plan/disk_cache.h"

namespace dunnock {

class PlanNotes {
 public:
  PlanNotes() = default;
  // `cache` may be null. The search for a budget's means `drafts_often`, and the cache then gets only its last results.
  PlanNotes(std::shared_ptr<DiskCache> cache, bool drafts_often)
      : cache_(std::move(cache)), drafts_often_(drafts_often) {}

  bool has_cache() const { return cache_ != nullptr; }
  // Entries that only the cache keeps.
  std::optional<std::string> load(Digest key) const;
  void save(Digest key, std::string_view content) const;

  // False if the next two do nothing, so that no key is needed.
  bool keeps_searches() const { return drafts_often_ || (is_plan_cached && cache_); }
  std::optional<std::vector<int64_t>> recall(Digest key) const;
  void remember(Digest key, const std::vector<int64_t>& numbers);
  // Hands the cache what it does not have yet.
  void flush();

  bool is_plan_cached = false;  // Of the plan that is being made.

 private:
  std::shared_ptr<DiskCache> cache_;
  bool drafts_often_ = false;
  std::unordered_map<Digest, std::vector<int64_t>, Digest::Hash> memory_;
  std::vector<Digest> unsaved_;
};

}  // namespace dunnock
