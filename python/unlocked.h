// Native work that lets other Python threads run, and that Ctrl-C ends.
#pragma once

#include <nanobind/nanobind.h>

#include "core/interruption.h"

namespace dunnock::python {

// For work that calls back into Python, and so may fork.
class OpenScope {
 public:
  OpenScope();

 private:
  Interruption interruption_;
  nanobind::gil_scoped_release released_;
};

// A fork waits until there is none of these, so that the child inherits no lock that is held.
class UnlockedScope {
 private:
  struct Ticket {
    Ticket();
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();
  };

  Ticket ticket_;
  OpenScope scope_;
};

void watch_forks();

using Unlocked = nanobind::call_guard<UnlockedScope>;

template <class Work>
auto unlocked(Work work) {
  const UnlockedScope scope;
  return work();
}

}  // namespace dunnock::python
