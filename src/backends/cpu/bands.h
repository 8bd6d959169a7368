// Which layers run together, and in what bands of rows.
#pragma once

#include "backends/cpu/layer.h"

namespace dunnock::cpu {

// Consecutive stages, of which only the last is read from outside.
class BandPlanner {
 public:
  // One call of one stage.
  struct Work {
    int stage;
    Range rows;
  };

  BandPlanner(const Target& target, std::span<const Stage> stages);

  // The stage that gives an input of a stage, or -1 if it comes from outside.
  int source_of(int stage, size_t input) const { return sources_[stage][input]; }
  // The calls that compute these rows of the last stage. Raises `rings` to the rows that each stage must keep.
  std::vector<Work> schedule(Range rows, std::vector<int64_t>& rings) const;
  int tasks() const { return tasks_; }
  // The estimated time of the slowest task.
  double cycles() const;

 private:
  // The rows of each stage that are needed for these rows of the last one, given that those before `done` exist.
  std::vector<Range> needs(Range rows, const std::vector<int64_t>& done) const;
  int64_t choose_band_rows() const;

  const Target& target_;
  std::span<const Stage> stages_;
  std::vector<Extent> extents_;
  std::vector<std::vector<int>> sources_;
  int64_t weight_bytes_ = 0;
  int64_t band_rows_;
  int tasks_;
};

// Cuts consecutive stages into the groups that run fastest, and returns the size of each.
std::vector<int64_t> group_stages(const Target& target, std::span<const Stage> stages);

}  // namespace dunnock::cpu
