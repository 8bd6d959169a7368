// The backends, the threads and the precision that a user asked for.
#pragma once

#include "dunnock/session.h"
#include "plan/backend.h"

namespace dunnock {

// 0 stands for all that the process may use.
int thread_count(int requested);

class BackendList {
 public:
  // `ref` takes what the others decline, unless `strict` allows only the first. A backend that has only nodes placed on
  // it goes in front.
  BackendList(const SessionOptions& options, int threads);

  std::span<Backend* const> all() const { return all_; }
  // Null if it is not in the list.
  const Backend* find(std::string_view name) const;

  std::vector<std::string> unavailable;  // Why each of those that had to be passed over was.

 private:
  std::vector<std::unique_ptr<Backend>> owned_;
  std::vector<Backend*> all_;
};

}  // namespace dunnock
