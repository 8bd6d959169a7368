// The backends, the threads and the precision that a user asked for.
#pragma once

#include "plan/backend.h"

namespace dunnock {

// 0 stands for all that the process may use.
int thread_count(int requested);

class BackendList {
 public:
  // `ref` takes what the others decline, unless `strict` allows only the first.
  BackendList(std::vector<std::string> names, bool strict, int threads, std::string_view precision);

  std::span<Backend* const> all() const { return all_; }

 private:
  std::vector<std::unique_ptr<Backend>> owned_;
  std::vector<Backend*> all_;
};

}  // namespace dunnock
