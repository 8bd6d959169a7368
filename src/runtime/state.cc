#include "runtime/state.h"

#include "core/check.h"
#include "runtime/signature.h"

namespace dunnock {
namespace {

Tensor copy_of(const Tensor& tensor) {
  return Tensor::copy_of(tensor.type(), tensor.bytes());
}

}  // namespace

State::State(std::vector<TensorInfo> fed_back, std::vector<Tensor> variables) : fed_back_(std::move(fed_back)) {
  for (const TensorInfo& input : fed_back_)
    initial_.push_back(input.is_concrete() ? Tensor::zeros({input.dtype, input.shape}) : Tensor());
  std::ranges::move(variables, std::back_inserter(initial_));
  next_.resize(size());
  reset();
}

void State::reset() {
  current_.clear();
  for (const Tensor& first : initial_) current_.push_back(first.data() != nullptr ? copy_of(first) : first);
}

bool State::is_ready() const {
  return !std::ranges::contains(current_, nullptr, &Tensor::data);
}

const Tensor& State::checked(size_t index) const {
  require(current_[index].data(), "the state '{}' is {}, so give its first value with set_state", fed_back_[index].name,
          fed_back_[index]);
  return current_[index];
}

const std::vector<Tensor>& State::current() const {
  for (size_t i = 0; i < fed_back_.size(); ++i) checked(i);
  return current_;
}

const Tensor& State::next(size_t index, const TensorType& type) {
  if (next_[index].data() == nullptr || next_[index].type() != type) next_[index] = Tensor(type);
  return next_[index];
}

void State::commit() {
  std::swap(current_, next_);
}

size_t State::position_of(std::string_view input) const {
  const auto found = std::ranges::find(fed_back_, input, &TensorInfo::name);
  if (found == fed_back_.end())
    fail("'{}' is not an input that an output feeds; those are: {}", input, quoted_names(fed_back_));
  return found - fed_back_.begin();
}

Tensor State::get(std::string_view input) const {
  return copy_of(checked(position_of(input)));
}

void State::set(std::string_view input, const Tensor& value) {
  const size_t position = position_of(input);
  check_input(fed_back_[position], value.type());
  // An open shape has no zeros to go back to, so a reset returns to the first value that it was given.
  if (initial_[position].data() == nullptr) initial_[position] = copy_of(value);
  current_[position] = copy_of(value);
}

}  // namespace dunnock
