#include "train/feature_cache.h"

#include "core/check.h"
#include "runtime/micro_batches.h"
#include "train/batches.h"

namespace dunnock {
namespace {

SessionOptions with_outputs(SessionOptions options, const std::vector<std::string>& names) {
  options.outputs = names;
  return options;
}

// Where another axis has the size of the batch too, as time may have, a single sample tells them apart.
bool batch_leads(const Session& backbone, const std::vector<Tensor>& inputs, const std::vector<Tensor>& features) {
  const int64_t size = inputs[0].shape()[0];
  const auto is_ambiguous = [&](const Tensor& feature) { return std::ranges::count(feature.shape(), size) > 1; };
  if (size == 1 || std::ranges::none_of(features, is_ambiguous)) return true;
  std::vector<Tensor> first;
  for (const Tensor& input : inputs) first.push_back(part_of_batch(input, 0, size));
  return std::ranges::all_of(backbone.run(first),
                             [](const Tensor& one) { return one.shape().empty() || one.shape()[0] == 1; });
}

}  // namespace

FeatureCache::FeatureCache(const Model& model, const std::vector<std::string>& names, const SessionOptions& options,
                           int64_t max_bytes, std::function<void()> between_batches)
    : backbone_(model, with_outputs(options, names)),
      max_bytes_(max_bytes),
      between_batches_(std::move(between_batches)) {}

// The samples go through in their own order, so that a resumed run finds the same bits.
std::optional<Data> FeatureCache::of(const Data& data, int64_t batch_size) {
  const auto* samples = std::get_if<Dataset>(&data);
  const int64_t count = count_batches(data, batch_size);
  if (samples == nullptr && !(std::get<Batches>(data).repeats && count > 0)) return std::nullopt;
  const auto batches = std::make_shared<std::vector<Batch>>();
  int64_t bytes = bytes_;
  BatchReader reader(data, {batch_size});
  while (std::optional<Batch> batch = reader.next()) {
    between_batches_();
    const int64_t size = batch->inputs.at(0).shape()[0];
    const std::vector<Tensor> inputs = std::exchange(batch->inputs, backbone_.run(batch->inputs));
    if (samples != nullptr && batches->empty() && !batch_leads(backbone_, inputs, batch->inputs)) return std::nullopt;
    for (Tensor& label : batch->labels) label = Tensor::copy_of(label.type(), label.bytes());
    features_.clear();
    for (const Tensor& feature : batch->inputs) {
      if (samples != nullptr && (feature.shape().empty() || feature.shape()[0] != size)) return std::nullopt;
      features_.push_back({backbone_.outputs()[features_.size()].name, feature.dtype(), {}, false});
      bytes += feature.type().bytes();
    }
    batches->push_back(std::move(*batch));
    if (bytes_ + (bytes - bytes_) / std::ssize(*batches) * count > max_bytes_) return std::nullopt;
  }
  bytes_ = bytes;
  if (samples != nullptr) {
    const auto sample = [=](int64_t index) {
      return Dataset::of((*batches)[index / batch_size]).sample(index % batch_size);
    };
    return Dataset{samples->size, sample, samples->place, true};
  }
  const auto start = [=](int64_t) -> Batches::Next {
    return [=, next = size_t{0}]() mutable {
      return next < batches->size() ? std::optional((*batches)[next++]) : std::nullopt;
    };
  };
  return Batches{start, count, true};
}

}  // namespace dunnock
