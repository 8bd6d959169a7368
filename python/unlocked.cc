#include "unlocked.h"

#include <thread>

namespace dunnock::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// Python's lock guards these.
unsigned long main_thread = 0;  // NOLINT(google-runtime-int)
int calls = 0;
int forks = 0;
thread_local int own_calls = 0;  // Above 0 in a signal's handler.

void check_signals() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void let_others_run() {
  const nb::gil_scoped_release released;
  std::this_thread::sleep_for(std::chrono::microseconds(200));
}

}  // namespace

OpenScope::OpenScope() : interruption_(PyThread_get_thread_ident() == main_thread ? check_signals : nullptr) {}

UnlockedScope::Ticket::Ticket() {
  while (forks > 0 && own_calls == 0) let_others_run();
  ++calls;
  ++own_calls;
}

UnlockedScope::Ticket::~Ticket() {
  --calls;
  --own_calls;
}

void watch_forks() {
  main_thread = nb::cast<decltype(main_thread)>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  const auto before = [] {
    for (++forks; calls > own_calls;) let_others_run();
  };
  const auto in_child = [] {
    forks = 0;
    main_thread = PyThread_get_thread_ident();
  };
  nb::module_::import_("os").attr("register_at_fork")("before"_a = nb::cpp_function(before),
                                                      "after_in_parent"_a = nb::cpp_function([] { --forks; }),
                                                      "after_in_child"_a = nb::cpp_function(in_child));
}

}  // namespace dunnock::python
