// Runs a frozen backbone once for each sample, rather than once in each epoch.
#pragma once

#include "dunnock/session.h"
#include "dunnock/train.h"

namespace dunnock {

class FeatureCache {
 public:
  // `names` are the backbone's results.
  FeatureCache(const Model& model, const std::vector<std::string>& names, const SessionOptions& options,
               int64_t max_bytes, std::function<void()> between_batches);

  // The same data, with the features in place of the inputs. Nothing if it changes from epoch to epoch, if a feature
  // does not have an entry for each sample, or if the features would take more than `max_bytes` in all.
  std::optional<Data> of(const Data& data, int64_t batch_size);
  // Known once of() has given data.
  const std::vector<TensorInfo>& features() const { return features_; }
  int64_t bytes() const { return bytes_; }

 private:
  Session backbone_;
  int64_t max_bytes_;
  std::function<void()> between_batches_;
  std::vector<TensorInfo> features_;
  int64_t bytes_ = 0;
};

}  // namespace dunnock
