// The functions that Dunnock gives a plug-in, and what they gather.
#pragma once

#include "plan/backend.h"

namespace dunnock::hosting {

extern const dnk_host kHost;

inline const dnk_node* handle_of(const Node* node) {
  return reinterpret_cast<const dnk_node*>(node);
}

// A copy of a dnk_claim.
struct Claim {
  struct Input {
    Value value;
    std::string form;
    int64_t form_bytes;
  };

  Nodes nodes;
  std::vector<Input> inputs;
  Values outputs;
  std::shared_ptr<void> kernel;
  std::string name;
  int64_t scratch_bytes;
};

}  // namespace dunnock::hosting

struct dnk_answer {  // NOLINT(readability-identifier-naming)
  dunnock::DriverPtr driver;
  std::vector<dunnock::hosting::Claim> claims = {};
  dunnock::Answer rest = {};
};
