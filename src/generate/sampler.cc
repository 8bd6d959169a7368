#include "generate/sampler.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/digest.h"

namespace dunnock {
namespace {

// A token so far below the best has under a millionth of a millionth of its chance.
constexpr float kLowestExponent = -28;

// The first of the highest. Few blocks hold a new best, and the test for one is vectorised.
int64_t find_best(std::span<const float> scores) {
  constexpr size_t kBlock = 64;
  size_t best = 0;
  for (size_t first = 0; first < scores.size(); first += kBlock) {
    const size_t end = std::min(first + kBlock, scores.size());
    int others = 0;
    if (const float top = scores[best]; end - first == kBlock) {
      for (size_t i = 0; i < kBlock; ++i) others += scores[first + i] <= top ? 1 : 0;
    }
    for (size_t i = first; others < static_cast<int>(kBlock) && i < end; ++i) {
      require(scores[i] < INFINITY,
              "the model gives scores that are not finite; its weights or its adapter may be damaged");
      if (scores[i] > scores[best]) best = i;
    }
  }
  return static_cast<int64_t>(best);
}

}  // namespace

Sampler::Sampler(const Sampling& sampling, std::span<const int64_t> prompt, int64_t vocabulary)
    : settings_(sampling), seed_(sampling.seed ? *sampling.seed : Digest::unique().then("seed").low) {
  require(sampling.max_tokens >= 0 && sampling.top_k >= 0, "max_tokens and top_k cannot be negative");
  require(sampling.temperature >= 0 && sampling.temperature < INFINITY, "the temperature must be 0 or more, not {}",
          sampling.temperature);
  require(sampling.top_p > 0 && sampling.top_p <= 1, "top_p must be above 0 and at most 1, not {}", sampling.top_p);
  require(sampling.repetition_penalty >= 1e-3 && sampling.repetition_penalty <= 1e3,
          "the repetition penalty must be from 0.001 to 1000, not {}", sampling.repetition_penalty);
  if (sampling.temperature > 0) candidates_.reserve(vocabulary);
  if (sampling.repetition_penalty == 1) return;
  is_seen_.resize(vocabulary);
  seen_.reserve(vocabulary);
  for (const int64_t id : prompt) note(id);
}

void Sampler::note(int64_t id) {
  if (is_seen_.empty() || is_seen_[id]) return;
  is_seen_[id] = true;
  seen_.push_back(static_cast<int32_t>(id));
}

int64_t Sampler::pick(std::span<float> scores) {
  const auto penalty = static_cast<float>(settings_.repetition_penalty);
  for (const int32_t id : seen_) scores[id] = scores[id] < 0 ? scores[id] * penalty : scores[id] / penalty;
  int64_t id = find_best(scores);
  if (settings_.temperature > 0 && std::isfinite(scores[id])) id = draw(scores, scores[id]);
  note(id);
  return id;
}

// The candidates are always in an order that no library's algorithms choose, so a seed gives the same draw with all.
int64_t Sampler::draw(std::span<const float> scores, float best) {
  const auto factor = static_cast<float>(std::min(1 / settings_.temperature, 1e30));
  candidates_.clear();
  for (size_t id = 0; id < scores.size(); ++id) {
    if (const float exponent = (scores[id] - best) * factor; exponent > kLowestExponent)
      candidates_.push_back({exponent, static_cast<int32_t>(id)});
  }
  const auto is_likelier = [](Candidate a, Candidate b) {
    return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
  };
  std::span<Candidate> kept = candidates_;
  if (settings_.top_k > 0 && settings_.top_k < std::ssize(kept)) {
    std::ranges::partial_sort(kept, kept.begin() + settings_.top_k, is_likelier);
    kept = kept.first(settings_.top_k);
  }
  double total = 0;
  for (Candidate& candidate : kept) total += candidate.weight = std::exp(candidate.weight);
  if (settings_.top_p < 1) {
    // Those below the floor cannot together make up the tail that is cut.
    const double floor = (1 - settings_.top_p) * total / static_cast<double>(kept.size());
    kept = {kept.begin(),
            std::partition(kept.begin(), kept.end(), [&](Candidate c) { return c.weight >= std::min(floor, 1.0); })};
    std::ranges::sort(kept, is_likelier);
    const double wanted = settings_.top_p * total;
    size_t count = 0;
    for (total = 0; count < kept.size() && total < wanted;) total += kept[count++].weight;
    kept = kept.first(count);
  }
  double left = static_cast<double>(Digest{}.then(seed_, draws_++).low >> 11) * 0x1p-53 * total;
  for (const Candidate& candidate : kept) {
    left -= candidate.weight;
    if (left < 0) return candidate.id;
  }
  return kept.back().id;
}

}  // namespace dunnock
