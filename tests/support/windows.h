// Seeded windows for convolutions and pools.
#pragma once

#include "ops/window.h"
#include "support/sample.h"

namespace dunnock {

inline Window random_window(Sample& s, int spatial, int64_t largest) {
  Window window;
  for (int axis = 0; axis < spatial; ++axis) {
    window.size.push_back(s.pick(1, largest));
    window.stride.push_back(s.one_of({1, 1, 2, 3}));
    window.dilation.push_back(s.one_of({1, 1, 1, 2, 3}));
    window.pad_before.push_back(s.pick(0, window.size.back() - 1));
    window.pad_after.push_back(s.pick(0, window.size.back() - 1));
  }
  return window;
}

}  // namespace dunnock
