// Finds out now and then whether a short run is quicker on the calling thread alone. That depends on how far apart the
// cores are, and on whether the workers fall asleep between runs. The tasks stay the same, and so do the bits.
#pragma once

#include <algorithm>
#include <chrono>

namespace dunnock {

class TeamTrial {
 public:
  // The threads to give the run that starts now.
  int begin(int threads) {
    if (run_ < kTrialRuns) start_ = Clock::now();
    const bool is_alone = run_ < kTrialRuns ? run_ >= kTeamRuns : alone_ < team_;
    return is_alone ? 1 : threads;
  }

  void end(int threads) {
    if (run_ < kTrialRuns) {
      Clock::duration& least = run_ < kTeamRuns ? team_ : alone_;
      least = std::min(least, Clock::now() - start_);
      const bool is_long = run_ == kTeamRuns - 1 && team_ * threads > kLongestAlone;
      // The first run alone fetches from the other cores' caches.
      const bool has_lost = run_ > kTeamRuns && alone_ > team_ + team_ / 4;
      if (is_long || has_lost) run_ = kTrialRuns;
    }
    if (++run_ >= kPeriod) *this = {};
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Enough for a worker to wake up.
  static constexpr int kTeamRuns = 24;
  static constexpr int kTrialRuns = kTeamRuns + 8;
  static constexpr int kPeriod = 1024;
  // No trial delays a run by more than this.
  static constexpr std::chrono::milliseconds kLongestAlone{2};

  int run_ = 0;
  Clock::time_point start_;
  Clock::duration team_ = Clock::duration::max();
  Clock::duration alone_ = Clock::duration::max();
};

}  // namespace dunnock
