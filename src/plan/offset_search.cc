// A depth-first search that fills the arena from the bottom up. Time is cut into sections in which no buffer begins or
// ends, and each has the height of what is placed in it. A move takes a section in a valley of that skyline, and either
// covers it with a buffer that fits the valley or gives up some of its room. The search restarts often, and turns first
// to the sections where it has failed most.
#include "plan/offset_search.h"

#include <algorithm>
#include <bit>
#include <random>
#include <utility>
#include <vector>

#include "core/memory.h"
#include "core/sorting.h"

namespace dunnock {
namespace {

class Search {
 public:
  Search(std::span<ArenaBuffer* const> buffers, int64_t capacity, int64_t effort)
      : capacity_(capacity), effort_(effort), random_(effort) {
    std::vector<int64_t> times;
    for (const ArenaBuffer* buffer : buffers) times.insert(times.end(), {buffer->steps.begin, buffer->steps.end});
    std::ranges::sort(times);
    times.erase(std::unique(times.begin(), times.end()), times.end());
    const auto section = [&](int64_t time) { return std::ranges::lower_bound(times, time) - times.begin(); };
    sections_.resize(times.size());
    for (ArenaBuffer* buffer : buffers) {
      const Range span = {section(buffer->steps.begin), section(buffer->steps.end)};
      items_.push_back({buffer, round_up(buffer->bytes, kCacheLine), span});
      for (Section& each : within(span)) each.waiting += items_.back().bytes;
    }
    sort_rising(items_, [](const Item& item) { return item.span.begin; });
  }

  bool run() {
    for (uint64_t round = 1; effort_ > 0; ++round) {
      moves_left_ = std::ssize(items_) * 3 * (1 + std::countr_zero(round));
      take_back(0);
      shuffle(round);
      if (fill({0, std::ssize(sections_)})) {
        for (const Item& item : items_) item.buffer->offset = item.offset;
        return true;
      }
    }
    return false;
  }

 private:
  struct Section {
    int64_t height = 0;
    int64_t waiting = 0;  // The bytes that are still to be placed here.
    double failures = 1;
    int64_t floor = 0;  // For is_feasible().
  };
  struct Item {
    ArenaBuffer* buffer;
    int64_t bytes;
    Range span;
    double rank = 0;
    int64_t offset = -1;
  };
  // It placed an item, or raised a section from this height.
  struct Move {
    Item* item;
    Section* section = nullptr;
    int64_t height = 0;
  };

  std::span<Section> within(Range span) { return std::span(sections_).subspan(span.begin, span.size()); }

  std::span<Item> starting_in(Range span) {
    const auto from = [&](int64_t at) {
      return std::ranges::lower_bound(items_, at, {}, [](const Item& item) { return item.span.begin; });
    };
    return {from(span.begin), from(span.end)};
  }

  // Each round prefers buffers by another mix of their length, their size and chance.
  void shuffle(uint64_t round) {
    for (Item& item : items_) {
      const double noise = round < 4 ? 1 : 1 + static_cast<double>(random_() % 1024) / 1024;
      item.rank = noise * (round % 3 != 0 ? static_cast<double>(item.span.size()) : 1) *
                  (round % 3 != 2 ? static_cast<double>(item.bytes) : 1);
    }
    for (Section& section : sections_) section.failures = 1 + 0.9 * (section.failures - 1);
  }

  // In each section, all that waits has to fit above the lowest place that any of it can still take.
  bool is_feasible(Range part) {
    for (Section& section : within(part)) section.floor = capacity_;
    for (const Item& item : starting_in(part)) {
      if (item.offset >= 0) continue;
      const int64_t lowest = std::ranges::max(within(item.span), {}, &Section::height).height;
      for (Section& section : within(item.span)) section.floor = std::min(section.floor, lowest);
      effort_ -= item.span.size() + 4;
    }
    const auto overflows = [&](const Section& section) { return section.floor + section.waiting > capacity_; };
    bool fits = true;
    for (Section& section : within(part)) {
      if (!overflows(section)) continue;
      ++section.failures;
      fits = false;
    }
    return fits;
  }

  // Stretches that no waiting buffer joins are filled one by one.
  bool fill(Range part) {
    effort_ -= 4 * part.size() + 64;
    if (--moves_left_ < 0 || effort_ < 0 || !is_feasible(part)) return false;
    std::vector<Range> stretches;
    for (const Item& item : starting_in(part)) {
      if (item.offset >= 0) continue;
      if (stretches.empty() || item.span.begin >= stretches.back().end) stretches.push_back(item.span);
      stretches.back().end = std::max(stretches.back().end, item.span.end);
    }
    for (Section& section : within(part)) {
      if (section.waiting > 0 && section.floor > section.height) raise(section, section.floor);
    }
    std::ranges::sort(stretches, std::greater(), [&](Range stretch) {
      return std::ranges::max(within(stretch), {}, &Section::failures).failures;
    });
    return std::ranges::all_of(stretches, [&](Range stretch) { return branch(stretch); });
  }

  // The valley, and the section in it, that has the least room to spare.
  std::pair<Range, int64_t> choose(Range part) {
    std::pair<Range, int64_t> best;
    double most = -1;
    for (Range run = {part.begin, part.begin}; run.begin < part.end; run.begin = run.end) {
      const int64_t height = sections_[run.begin].height;
      while (run.end < part.end && sections_[run.end].height == height) ++run.end;
      if (run.begin > part.begin && sections_[run.begin - 1].height < height) continue;
      if (run.end < part.end && sections_[run.end].height < height) continue;
      for (int64_t i = run.begin; i < run.end; ++i) {
        const double spare = static_cast<double>(capacity_ - height - sections_[i].waiting) / capacity_;
        const double urgency = sections_[i].failures / (spare + 0.01);
        if (urgency > most) std::tie(most, best) = std::pair(urgency, std::pair(run, i));
      }
    }
    return best;
  }

  bool branch(Range part) {
    const auto [valley, at] = choose(part);
    const int64_t height = sections_[at].height;
    const int64_t left = valley.begin > part.begin ? sections_[valley.begin - 1].height : capacity_;
    const int64_t right = valley.end < part.end ? sections_[valley.end].height : capacity_;
    int64_t raised = std::min(left, right);
    std::vector<Item*> covers;
    for (Item& item : starting_in(valley)) {
      if (item.offset >= 0 || item.span.end > valley.end) continue;
      if (item.span.begin <= at && at < item.span.end) {
        covers.push_back(&item);
      } else {
        raised = std::min(raised, height + item.bytes);
      }
    }
    // A buffer that meets a side of the valley, or the height there, leaves a smoother skyline.
    std::ranges::stable_sort(covers, std::greater(), [&, valley = valley](const Item* item) {
      const auto meets = [&](bool is_flush, int64_t side) {
        return !is_flush ? 1 : side == height + item->bytes ? 8 : 2;
      };
      return item->rank * meets(item->span.begin == valley.begin, left) * meets(item->span.end == valley.end, right);
    });
    const size_t before = moves_.size();
    for (Item* item : covers) {
      moves_.push_back({item});
      shift(*item, height, item->bytes);
      if (fill(part)) return true;
      take_back(before);
      if (moves_left_ < 0) return false;
    }
    raise(sections_[at], raised);
    return fill(part);
  }

  void shift(Item& item, int64_t offset, int64_t bytes) {
    item.offset = offset;
    for (Section& section : within(item.span)) {
      section.height += bytes;
      section.waiting -= bytes;
    }
  }

  void raise(Section& section, int64_t height) {
    moves_.push_back({nullptr, &section, std::exchange(section.height, height)});
  }

  void take_back(size_t kept) {
    for (; moves_.size() > kept; moves_.pop_back()) {
      const Move& move = moves_.back();
      move.item != nullptr ? shift(*move.item, -1, -move.item->bytes) : void(move.section->height = move.height);
    }
  }

  int64_t capacity_;
  int64_t effort_;
  int64_t moves_left_ = 0;
  std::vector<Section> sections_;
  std::vector<Item> items_;  // By their first section.
  std::vector<Move> moves_;
  std::minstd_rand random_;
};

}  // namespace

bool search_offsets(std::span<ArenaBuffer* const> buffers, int64_t capacity, int64_t effort) {
  return Search(buffers, capacity, effort).run();
}

}  // namespace dunnock
