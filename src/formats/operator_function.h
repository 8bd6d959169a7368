// Lets one table hold lowerings with one result and lowerings with several.
#pragma once

#include <type_traits>

#include "dunnock/value.h"

namespace dunnock {

template <class Call>
class OperatorFunction {
 public:
  // Takes a function, or a lambda with no captures.
  template <class Function>
  OperatorFunction(Function function) {  // NOLINT(google-explicit-constructor): table rows name plain functions.
    if constexpr (std::is_same_v<std::invoke_result_t<Function, const Call&>, Value>) {
      one_ = function;
    } else {
      several_ = function;
    }
  }

  Values operator()(const Call& call) const { return one_ != nullptr ? Values{one_(call)} : several_(call); }

 private:
  Value (*one_)(const Call&) = nullptr;
  Values (*several_)(const Call&) = nullptr;
};

}  // namespace dunnock
