#include "support/networks.h"

#include "ops/movement.h"
#include "ops/resize.h"
#include "ops/window.h"

namespace dunnock {
namespace {

class NetworkMaker {
 public:
  // Half of the networks are channels-first, as an ONNX file would give them.
  explicit NetworkMaker(Sample& s) : s_(s), channels_first_(s.chance(50)), axis_(channels_first_ ? 1 : 3) {
    values_.push_back(s.input(stored({s.one_of({1, 1, 2}), s.pick(6, 24), s.pick(2, 10), s.pick(1, 20)})));
  }

  void grow() {
    const Value x = s_.chance(75) ? values_.back() : any();
    values_.push_back(s_.chance(50) ? from_last(window_layer(to_last(x))) : other_layer(x));
    if (s_.chance(8)) s_.output(values_.back());
  }

  Value last() const { return values_.back(); }

 private:
  Value any() { return values_[s_.pick(0, std::ssize(values_) - 1)]; }
  Shape stored(const Shape& s) const { return channels_first_ ? Shape{s[0], s[3], s[1], s[2]} : s; }
  Value to_last(Value x) const { return channels_first_ ? to_channels_last(x) : x; }
  Value from_last(Value x) const { return channels_first_ ? to_channels_first(x) : x; }

  Value window_layer(Value x) {
    const int64_t channels = x.dim(3);
    const int64_t filters = s_.chance(50) ? channels : s_.pick(1, 33);
    const int64_t size = s_.one_of({3, 3, 5});
    const int64_t stride = s_.chance(15) ? 2 : 1;
    const Window window = with_same_padding({{size, size}, {stride, stride}}, x.shape());
    switch (s_.pick(0, 7)) {
      case 0:
        return conv(x, s_.weights({filters, 3, 3, channels}), {},
                    with_same_padding({{3, 3}, window.stride}, x.shape()));
      case 1: return pool(static_cast<PoolKind>(s_.one_of({0, 2})), x, window);
      case 2:
      case 3: return conv(x, s_.weights({channels, size, size, 1}), s_.constant({channels}), window, channels);
      case 4: {
        const int64_t rows = s_.pick(4, 24);
        const auto at = [&](int64_t i) { return static_cast<double>(i * x.dim(1)) / static_cast<double>(rows); };
        return resize(x, {{1, filter_taps(x.dim(1), rows, at)}});
      }
      default: return conv(x, s_.weights({filters, 1, 1, channels}), s_.constant({filters}));
    }
  }

  Value other_layer(Value x) {
    const int64_t channels = x.dim(axis_);
    Value other = any();
    for (int tries = 0; tries < 5 && other.shape().with(axis_, 1) != x.shape().with(axis_, 1); ++tries) other = any();
    const bool joins = other.shape().with(axis_, 1) == x.shape().with(axis_, 1) && channels < 40;
    const int64_t first = s_.pick(0, channels - 1);
    switch (s_.pick(0, 9)) {
      case 0: return joins ? concat({other, x}, axis_) : relu(x);
      case 1: return slice_range(x, axis_, first / 2, channels, s_.pick(1, 2));
      case 2: return x * sigmoid(reduce_mean(x, channels_first_ ? Dims{2, 3} : Dims{1, 2}));
      case 3: return x * s_.constant(stored({1, 1, 1, channels})) + s_.constant(stored({1, 1, 1, channels}));
      case 4: return pad(x, stored({0, s_.pick(0, 1), 0, 0}), stored({0, 0, 0, s_.pick(0, 3)}));
      case 5: return s_.chance(50) ? softmax(x, axis_) : reshape(tanh(reshape(x, {-1, x.dim(3)})), x.shape());
      case 6: return s_.one_of({relu, silu, hard_swish})(x);
      default: return other.shape() == x.shape() ? (x + other) * 0.7 : clamp(x, -1, 1);
    }
  }

  Sample& s_;
  bool channels_first_;
  int axis_;
  Values values_;
};

}  // namespace

void add_random_network(Sample& s) {
  NetworkMaker maker(s);
  for (int64_t layers = s.pick(2, 16); layers > 0; --layers) maker.grow();
  s.output(maker.last());
}

}  // namespace dunnock
