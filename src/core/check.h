// Throwing errors with formatted messages.
#pragma once

#include "core/text.h"
#include "dunnock/error.h"

namespace dunnock {

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* pattern, const Args&... arguments) {
  throw Error(text(pattern, arguments...));
}

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void unsupported(const char* pattern, const Args&... arguments) {
  throw Unsupported(text(pattern, arguments...));
}

// The pattern is a plain pointer, so that a check which holds costs nothing for it.
template <class Condition, class... Args>
void require(const Condition& condition, const char* pattern, const Args&... arguments) {
  if (!condition) fail(pattern, arguments...);
}

// Runs `work`, and puts `place()` in front of the message of any Error from it.
template <class Place, class Work>
auto with_context(Place place, Work work) {
  try {
    return work();
  } catch (const Cancelled&) {
    throw;
  } catch (const Unsupported& error) {
    unsupported("{}: {}", place(), error.what());
  } catch (const Error& error) {
    fail("{}: {}", place(), error.what());
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory", place());
  }
}

}  // namespace dunnock
