// The tensors that a session carries from run to run: outputs that are fed back, and the model's own variables.
#pragma once

#include <mutex>

#include "dunnock/model.h"

namespace dunnock {

// Each has two buffers. A run reads one and writes the other, and then they swap, so nothing is copied and a run
// that fails changes nothing. Runs of a session with state take turns: hold `mutex` to use it.
class State {
 public:
  // `fed_back` are the inputs that outputs feed. They start as zeros.
  State(std::vector<TensorInfo> fed_back, std::vector<Tensor> variables);

  size_t size() const { return initial_.size(); }
  // False while an input with an open shape has not been given a value.
  bool is_ready() const;
  // Throws unless is_ready().
  const std::vector<Tensor>& current() const;
  // Where a run writes the next value of entry `index`.
  const Tensor& next(size_t index, const TensorType& type);
  void commit();

  void reset();
  // These two copy.
  Tensor get(std::string_view input) const;
  void set(std::string_view input, const Tensor& value);

  std::mutex mutex;

 private:
  const Tensor& checked(size_t index) const;
  size_t position_of(std::string_view input) const;

  std::vector<TensorInfo> fed_back_;
  std::vector<Tensor> initial_;  // With no data for an open shape.
  std::vector<Tensor> current_;
  std::vector<Tensor> next_;
};

}  // namespace dunnock
