// Native work that lets other Python threads run, and that Ctrl-C ends.
#pragma once

#include <nanobind/nanobind.h>

#include "core/interruption.h"

namespace dunnock::python {

class UnlockedScope {
 private:
  static void check_signals() {
    const nanobind::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  }

  nanobind::gil_scoped_release released_;
  Interruption interruption_{check_signals};
};

using Unlocked = nanobind::call_guard<UnlockedScope>;

template <class Work>
auto unlocked(Work work) {
  const UnlockedScope scope;
  return work();
}

}  // namespace dunnock::python
