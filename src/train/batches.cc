#include "train/batches.h"

#include <numeric>
#include <random>

#include "core/check.h"
#include "core/integer.h"
#include "train/augment.h"

namespace dunnock {

Dataset Dataset::of(const Batch& all) {
  require(!all.inputs.empty() && !all.inputs[0].shape().empty(), "the data has no samples");
  const int64_t size = all.inputs[0].shape()[0];
  for (const auto* tensors : {&all.inputs, &all.labels}) {
    for (const Tensor& tensor : *tensors)
      require(!tensor.shape().empty() && tensor.shape()[0] == size,
              "the first input has {} samples, but another tensor is {}", size, tensor.shape());
  }
  const auto sample = [all](int64_t index) {
    Batch one = all;
    for (auto* tensors : {&one.inputs, &one.labels}) {
      for (Tensor& tensor : *tensors) {
        const TensorType type = tensor.type().with_shape(tensor.shape().range(1, tensor.shape().size()));
        tensor = {type, tensor.data() + index * type.bytes(), tensor.owner()};
      }
    }
    return one;
  };
  return {size, sample, nullptr, true};
}

int64_t count_batches(const Data& data, int64_t batch_size) {
  const auto* samples = std::get_if<Dataset>(&data);
  require(batch_size > 0, "the batch size must be positive, not {}", batch_size);
  require(samples == nullptr || samples->size > 0, "the data has no samples");
  return samples != nullptr ? ceil_div(samples->size, batch_size) : std::get<Batches>(data).count;
}

std::vector<int64_t> deal(int64_t size, const Dealing& dealing) {
  std::vector<int64_t> order(size);
  std::ranges::iota(order, 0);
  // std::shuffle differs between libraries, and a checkpoint should resume alike on all.
  std::mt19937_64 random(dealing.seed.low);
  for (size_t i = 1; dealing.shuffle && i < order.size(); ++i) std::swap(order[i], order[random() % (i + 1)]);
  return order;
}

BatchReader::BatchReader(const Data& data, const Dealing& dealing, int64_t epoch, int64_t skipped)
    : samples_(std::get_if<Dataset>(&data)), dealing_(dealing), done_(skipped) {
  count_batches(data, dealing.batch_size);
  if (samples_ == nullptr) {
    stream_ = std::get<Batches>(data).start(epoch);
    while (skipped-- > 0 && stream_()) {
    }
    return;
  }
  order_ = deal(samples_->size, dealing);
}

std::optional<Batch> BatchReader::next() {
  const int64_t number = done_++;
  if (samples_ == nullptr) return stream_();
  const int64_t count = ceil_div(samples_->size, dealing_.batch_size);
  if (number >= count) return std::nullopt;
  Batch batch = ahead_.valid() ? ahead_.get() : assemble(number);
  if (!samples_->is_cheap && done_ < count)
    ahead_ = std::async(std::launch::async, &BatchReader::assemble, this, done_);
  return batch;
}

Batch BatchReader::assemble(int64_t number) const {
  const int64_t first = number * dealing_.batch_size;
  const int64_t count = std::min(dealing_.batch_size, samples_->size - first);
  Batch batch;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = order_[first + i];
    const Batch sample = samples_->sample(index);
    for (const auto part : {&Batch::inputs, &Batch::labels}) {
      for (size_t j = 0; j < (sample.*part).size(); ++j) {
        const Tensor& one = (sample.*part)[j];
        const TensorType stacked = one.type().with_shape(Dims{count} + one.shape());
        if (i == 0) (batch.*part).emplace_back(stacked);
        if ((sample.*part).size() < (batch.*part).size() || j >= (batch.*part).size() ||
            (batch.*part)[j].type() != stacked)
          fail("{}: it has a tensor of {}, unlike {}, so they cannot share a batch", place_of(index), one.type(),
               place_of(order_[first]));
        std::byte* out = (batch.*part)[j].data() + i * one.type().bytes();
        const bool moves_pictures = dealing_.flip || dealing_.crop > 0;
        if (moves_pictures && part == &Batch::labels && one.shape().size() - std::ranges::count(one.shape(), 1) > 1)
          fail("flip and crop move only the picture, so they cannot go with a label of {}", one.shape());
        const bool is_augmented = moves_pictures && part == &Batch::inputs && j == 0;
        is_augmented ? augment(one, dealing_, dealing_.seed.then(index), out)
                     : void(std::ranges::copy(one.bytes(), out));
      }
    }
  }
  return batch;
}

std::string BatchReader::place_of(int64_t index) const {
  return samples_->place ? samples_->place(index) : text("sample {}", index);
}

std::string BatchReader::place(int64_t sample) const {
  if (samples_ == nullptr) return text("sample {} of batch {}", sample, done_ - 1);
  return place_of(order_[std::min((done_ - 1) * dealing_.batch_size + sample, samples_->size - 1)]);
}

}  // namespace dunnock
