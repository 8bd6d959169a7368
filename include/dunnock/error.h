// The exceptions that Dunnock throws.
#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace dunnock {

// Base of all that the library throws. Thrown itself when a file, a graph or an input is invalid.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The request is valid, but Dunnock cannot carry it out.
class Unsupported : public Error {
 public:
  using Error::Error;
};

// Session::cancel() or Trainer::request_stop() stopped the work.
class Cancelled : public Error {
 public:
  using Error::Error;
};

}  // namespace dunnock
#pragma GCC visibility pop
