// Picks the next token from its scores.
#pragma once

#include "dunnock/decoder.h"

namespace dunnock {

class Sampler {
 public:
  // Throws at a setting that makes no sense.
  Sampler(const Sampling& sampling, std::span<const int64_t> prompt, int64_t vocabulary);

  // It changes the scores, and allocates nothing.
  int64_t pick(std::span<float> scores);

 private:
  struct Candidate {
    float weight;
    int32_t id;
  };

  void note(int64_t id);
  int64_t draw(std::span<const float> scores, float best);

  Sampling settings_;
  uint64_t seed_;
  int64_t draws_ = 0;
  std::vector<bool> is_seen_;
  std::vector<int32_t> seen_;
  std::vector<Candidate> candidates_;
};

}  // namespace dunnock
