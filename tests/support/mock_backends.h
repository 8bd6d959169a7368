// Four backends, a to d, behind the plug-in interface. Each has a kind of memory that only it can address.
//
// a also takes b's kind, c shares nothing with a or b, d imports what c exports, and b trades pointers with the host.
// Their kernels run only when the queue is waited for, so a missing wait gives wrong results.
#pragma once

#include <functional>

#include "dunnock/backends.h"
#include "dunnock/plugin.hpp"
#include "graph/graph.h"

namespace dunnock::mock {

// Says how they answer, for as long as it lives.
struct Script {
  Script();
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  ~Script();

  std::function<bool(std::string_view backend, const Node&)> refuses = [](auto, auto&) { return false; };
  // After it has accepted the node.
  std::function<bool(std::string_view backend, const Node&)> fails = [](auto, auto&) { return false; };
  std::function<void(std::vector<plugin::Claim>&)> edit_claims = [](auto&) {};
  bool merges_partitions = false;
  double crossing_seconds = 0;
  int64_t memory_limit = INT64_MAX;  // For one buffer.

  int64_t live_buffers = 0;
  int64_t copied_bytes = 0;
};

// A caller's own buffer in the memory of one of them.
struct Buffer {
  std::string_view kind;
  std::byte* data;
  std::vector<std::byte> own = {};
};

}  // namespace dunnock::mock
