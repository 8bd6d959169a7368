// Lowers branches and loops, for any format. A body is a function that builds its results in the Lowering that it is
// given, and passes each outer value through local().
//
// A body whose types are stable becomes a graph of its own. Otherwise it is spelled out, with a stage for each
// condition that depends on data.
#pragma once

#include <optional>

#include "formats/lowering.h"

namespace dunnock {

using Branch = std::function<Values(Lowering&)>;
Values lower_if(Lowering& lowering, Value condition, const Branch& if_true, const Branch& if_false);

struct Round {
  Values carried;
  Values collected = {};  // Each is stacked over the rounds.
  Value condition = {};   // Absent to go on.
};
using LoopBody = std::function<Round(Lowering&, Value index, const Values& carried)>;

// Runs up to `limit` rounds, while the condition holds; the first one may be absent. Returns the carried values and
// then the collected ones.
Values lower_loop(Lowering& lowering, std::optional<int64_t> limit, Value condition, const Values& carried,
                  const LoopBody& body);

}  // namespace dunnock
