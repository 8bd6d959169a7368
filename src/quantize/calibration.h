// One pass over the samples.
#pragma once

#include <random>
#include <unordered_map>

#include "dunnock/quantize.h"
#include "dunnock/session.h"
#include "formats/quantizable.h"
#include "quantize/statistics.h"

namespace dunnock {

using SampleInputs = std::vector<Tensor>;

// Checks each sample against the model, and counts them.
class SampleReader {
 public:
  // Throws if there is no sample.
  SampleReader(const Model& model, const SampleSource& source);

  // Owns its elements.
  const SampleInputs& first() const { return first_; }
  // Starts with the first.
  std::optional<SampleInputs> next();
  int64_t count() const { return count_; }

 private:
  std::optional<SampleInputs> read();

  const Model& model_;
  const SampleSource& source_;
  SampleInputs first_;
  int64_t count_ = 0;
};

class Calibration {
 public:
  // Without `needs_grids`, only the inputs of layers are watched.
  Calibration(const Quantizable& model, SampleReader& samples, bool needs_grids, const QuantizeOptions& options);

  // An even draw of a few samples, on which errors are measured.
  const std::vector<SampleInputs>& kept_samples() const { return kept_; }
  std::vector<double> input_means(size_t site) const { return means_[site].means(); }
  // False if the tensor held a NaN or an infinity.
  bool is_finite(const std::string& tensor) const { return histograms_[numbers_.at(tensor)].is_finite(); }
  // See Histogram::best_grid.
  Grids grids(double clipping_weight) const;

 private:
  void observe(const std::vector<Tensor>& tensors);
  void maybe_keep(const SampleInputs& sample, int64_t number);

  const std::vector<Site>& sites_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<Histogram> histograms_;
  std::vector<ChannelMeans> means_;
  std::vector<SampleInputs> kept_;
  std::mt19937_64 random_;
};

}  // namespace dunnock
