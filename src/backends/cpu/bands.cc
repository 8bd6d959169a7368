#include "backends/cpu/bands.h"

#include "plan/weight_store.h"

namespace dunnock::cpu {
namespace {

constexpr size_t kMaxGroup = 12;
constexpr size_t kMaxFrugalGroup = 32;
// For each byte past a limit of the economy. It outweighs any other cost.
constexpr double kExcessCycles = 1000;
// One call of a layer, as a share of a hand-off to another thread.
constexpr double kCallShare = 0.075;
// Cycles for a float that is written past the second-level cache and read back.
constexpr double kSpillCycles = 0.3;
// An image of this many such caches costs twice that, as it goes to main memory.
constexpr double kFarCaches = 4;

bool is_read_only_by(const Stage& stage, std::span<const Stage> group) {
  const auto is_inside = [&](const Use& use) {
    return std::ranges::any_of(group,
                               [&](const Stage& reader) { return std::ranges::contains(reader.nodes, use.node); });
  };
  return std::ranges::all_of(uses_of(stage.output()), is_inside);
}

// True if the first stage can hand its rows to the others as they are made.
bool can_lead(std::span<const Stage> group) {
  const Value value = group[0].output();
  if (value.rank() != 4 || value.dim(1) == 1 || !is_read_only_by(group[0], group.subspan(1))) return false;
  if (group[0].layer->stacks_images || group.back().layer->stacks_images) return false;
  for (const Stage& reader : group.subspan(1)) {
    if (std::ranges::contains(reader.layer->packed_from, value)) return false;
    for (size_t i = 0; i < reader.inputs.size(); ++i) {
      if (reader.inputs[i] == value && (!reader.layer->inputs[i].any_pitch || value.dim(0) != reader.output().dim(0)))
        return false;
    }
  }
  return true;
}

}  // namespace

BandPlanner::BandPlanner(const Target& target, std::span<const Stage> stages) : target_(target), stages_(stages) {
  double total = 0;
  for (const Stage& stage : stages) {
    extents_.emplace_back(stage.output().shape());
    weight_bytes_ += stage.layer->weight_bytes;
    total += stage.layer->cycles;
    std::vector<int>& sources = sources_.emplace_back();
    for (const Value input : stage.inputs) {
      const auto found = std::ranges::find(stages, input, &Stage::output);
      sources.push_back(found != stages.end() ? static_cast<int>(found - stages.begin()) : -1);
    }
  }
  tasks_ = target.tasks_for(total, ceil_div(extents_.back().height, stages.back().layer->row_step));
  band_rows_ = choose_band_rows();
}

std::vector<Range> BandPlanner::needs(Range rows, const std::vector<int64_t>& done) const {
  std::vector<Range> result(stages_.size());
  result.back() = rows;
  for (int stage = static_cast<int>(stages_.size()) - 1; stage >= 0; --stage) {
    const Layer& layer = *stages_[stage].layer;
    Range& own = result[stage];
    if (own.empty()) continue;
    own = {own.begin / layer.row_step * layer.row_step,
           std::min(round_up(own.end, layer.row_step), extents_[stage].height)};
    const Range fresh = {done.empty() ? own.begin : done[stage], own.end};
    for (size_t input = 0; input < sources_[stage].size() && !fresh.empty(); ++input) {
      const Range wanted = input == 0 ? layer.input_rows(fresh) : fresh;
      if (sources_[stage][input] < 0 || wanted.empty()) continue;
      Range& other = result[sources_[stage][input]];
      other = other.empty() ? wanted : Range{std::min(other.begin, wanted.begin), std::max(other.end, wanted.end)};
    }
  }
  return result;
}

// The tallest band whose inner rows leave room in the cache for the weights and for what streams through.
int64_t BandPlanner::choose_band_rows() const {
  const int64_t height = extents_.back().height;
  if (stages_.size() == 1) return height;
  const auto bytes_for = [&](int64_t rows) {
    const std::vector<Range> ranges = needs({(height - rows) / 2, (height + rows) / 2}, {});
    int64_t bytes = 0;
    for (size_t i = 0; i < ranges.size(); ++i) {
      const int size = element_size(stages_[i].output());
      bytes += ranges[i].size() * extents_[i].width * target_.best_pitch(extents_[i].channels, size) * size;
    }
    return bytes;
  };
  int64_t rows = stages_.back().layer->row_step;
  while (2 * rows <= height && bytes_for(2 * rows) <= target_.cache_bytes() * 3 / 8) rows *= 2;
  return rows;
}

std::vector<BandPlanner::Work> BandPlanner::schedule(Range rows, std::vector<int64_t>& rings) const {
  std::vector<int64_t> done;
  for (const Range& all : needs(rows, {})) done.push_back(all.begin);
  std::vector<Work> calls;
  const int64_t bands = ceil_div(rows.size(), band_rows_);
  for (int64_t band = 0; band < bands; ++band) {
    const Range share = share_of(rows.size(), band, bands, stages_.back().layer->row_step);
    const std::vector<Range> wanted = needs({rows.begin + share.begin, rows.begin + share.end}, done);
    for (int stage = 0; stage < std::ssize(stages_); ++stage) {
      if (wanted[stage].empty()) continue;
      // A call also makes the rows that its readers skip, and they need room too.
      const int64_t first = std::min(done[stage], wanted[stage].begin);
      if (wanted[stage].end > done[stage]) calls.push_back({stage, {done[stage], wanted[stage].end}});
      done[stage] = std::max(done[stage], wanted[stage].end);
      rings[stage] = std::max(rings[stage], done[stage] - first);
    }
  }
  return calls;
}

double BandPlanner::cycles() const {
  const double call_cycles = kCallShare * target_.task_cycles();
  const Extent& out = extents_.back();
  const Layer& last = *stages_.back().layer;
  const auto floats = static_cast<double>(stages_.back().output().type().bytes()) / sizeof(float) / tasks_;
  const bool spills = floats * sizeof(float) > static_cast<double>(target_.cache_bytes()) / 3;
  const bool is_far = floats * sizeof(float) > kFarCaches * static_cast<double>(target_.cache_bytes());
  const double fixed = (tasks_ > 1 ? target_.task_cycles() : 0) + (is_far ? 2 : spills ? 1 : 0) * floats * kSpillCycles;
  if (stages_.size() == 1) return fixed + (call_cycles + last.cycles / tasks_) * static_cast<double>(out.batch);

  // Rows that two tasks both need are computed twice.
  const Range rows = share_of(out.height, (tasks_ - 1) / 2, tasks_, last.row_step);
  const std::vector<Range> ranges = needs(rows, {});
  const auto bands = static_cast<double>(ceil_div(rows.size(), band_rows_));
  double total = 0;
  for (size_t i = 0; i < ranges.size(); ++i) {
    total += bands * call_cycles +
             stages_[i].layer->cycles * static_cast<double>(ranges[i].size()) / static_cast<double>(extents_[i].height);
  }
  // Each task reads all the weights, and does so for each band if they do not stay in the cache.
  const double readings = weight_bytes_ > target_.cache_bytes() / 2 ? bands : 1;
  total += target_.streaming_cycles(static_cast<double>(weight_bytes_) / sizeof(float)) * (readings - 1.0 / tasks_);
  return fixed + total * static_cast<double>(out.batch);
}

namespace {

std::vector<int64_t> search_groups(const Target& target, std::span<const Stage> stages) {
  // The cheapest way to run the first i stages, and the size of its last group.
  std::vector<std::pair<double, size_t>> best(stages.size() + 1, {0, 0});
  const Economy& economy = target.economy();
  const size_t most = economy.largest_image < INT64_MAX ? kMaxFrugalGroup : kMaxGroup;
  for (size_t end = 1; end <= stages.size(); ++end) {
    const int64_t excess = std::max<int64_t>(stages[end - 1].output().type().bytes() - economy.largest_image, 0);
    int64_t weight_bytes = 0;
    for (size_t size = 1; size <= std::min(end, most); ++size) {
      const std::span<const Stage> group = stages.subspan(end - size, size);
      weight_bytes += group[0].layer->weight_bytes;
      if (size > 1 && (weight_bytes > economy.largest_weights || !can_lead(group))) break;
      const double cycles =
          best[end - size].first + BandPlanner(target, group).cycles() + kExcessCycles * static_cast<double>(excess);
      if (size == 1 || cycles < best[end].first) best[end] = {cycles, size};
    }
  }
  std::vector<int64_t> sizes;
  for (size_t end = stages.size(); end > 0; end -= sizes.back())
    sizes.push_back(static_cast<int64_t>(best[end].second));
  std::ranges::reverse(sizes);
  return sizes;
}

bool can_run_in_groups(std::span<const Stage> stages, std::span<const int64_t> sizes) {
  for (const int64_t size : sizes) {
    for (int64_t part = 2; part <= size; ++part) {
      if (!can_lead(stages.subspan(size - part, part))) return false;
    }
    stages = stages.subspan(size);
  }
  return true;
}

}  // namespace

std::vector<int64_t> group_stages(const Target& target, std::span<const Stage> stages) {
  PlanNotes& notes = target.terms->weights.notes;
  if (!notes.is_plan_cached || stages.size() < 2) return search_groups(target, stages);
  // The key stands only for the costs, so what it finds is checked.
  std::vector<int64_t> facts = {target.threads(), target.cache_bytes()};
  for (const Stage& stage : stages) {
    facts.append_range(std::array{std::bit_cast<int64_t>(stage.layer->cycles), stage.layer->weight_bytes,
                                  stage.output().type().bytes()});
  }
  const Digest key = Digest{}.then("groups", facts);
  const std::optional<std::vector<int64_t>> known = notes.recall(key);
  if (known && can_run_in_groups(stages, *known)) return *known;
  std::vector<int64_t> sizes = search_groups(target, stages);
  if (!known) notes.remember(key, sizes);
  return sizes;
}

}  // namespace dunnock::cpu
