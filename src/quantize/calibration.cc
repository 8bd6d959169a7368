#include "quantize/calibration.h"

#include <cmath>
#include <numeric>

#include "core/check.h"
#include "runtime/signature.h"

namespace dunnock {
namespace {

constexpr size_t kKeptSamples = 16;

SampleInputs copy_of(const SampleInputs& sample) {
  SampleInputs copy;
  for (const Tensor& tensor : sample) copy.push_back(Tensor::copy_of(tensor.type(), tensor.bytes()));
  return copy;
}

}  // namespace

SampleReader::SampleReader(const Model& model, const SampleSource& source) : model_(model), source_(source) {
  const std::optional<SampleInputs> found = read();
  if (!found) fail("there are no samples; give at least one typical input, and better a hundred");
  first_ = copy_of(*found);
}

std::optional<SampleInputs> SampleReader::next() {
  std::optional<SampleInputs> sample = count_ == 0 ? first_ : read();
  count_ += sample ? 1 : 0;
  return sample;
}

std::optional<SampleInputs> SampleReader::read() {
  return with_context([&] { return text("sample {}", count_ + 1); },
                      [&] {
                        std::optional<SampleInputs> sample = source_();
                        if (!sample) return sample;
                        check_input_count(model_.inputs(), sample->size());
                        for (size_t i = 0; i < sample->size(); ++i) {
                          const Tensor& tensor = (*sample)[i];
                          check_input(model_.inputs()[i], tensor.type());
                          const auto is_nan = [](float value) { return std::isnan(value); };
                          require(tensor.dtype() != DType::f32 || std::ranges::none_of(tensor.values<float>(), is_nan),
                                  "input '{}' holds NaN", model_.inputs()[i].name);
                        }
                        return sample;
                      });
}

Calibration::Calibration(const Quantizable& model, SampleReader& samples, bool needs_grids,
                         const QuantizeOptions& options)
    : sites_(model.sites()), means_(sites_.size()) {
  for (const Site& site : sites_) {
    for (const std::string& name : site.inputs) {
      if ((needs_grids || site.weights) && numbers_.emplace(name, names_.size()).second) names_.push_back(name);
    }
  }
  histograms_.resize(needs_grids ? names_.size() : 0);
  const Session session(model.with(std::vector<SiteChoice>(sites_.size()), {}),
                        {.threads = options.threads, .outputs = names_});
  while (const std::optional<SampleInputs> sample = samples.next()) {
    observe(with_context([&] { return text("sample {}", samples.count()); }, [&] { return session.run(*sample); }));
    maybe_keep(*sample, samples.count());
    if (options.on_progress) options.on_progress("Calibrating", samples.count(), 0);
  }
}

void Calibration::observe(const std::vector<Tensor>& tensors) {
  for (size_t i = 0; i < histograms_.size(); ++i) histograms_[i].add(tensors[i].values<float>());
  for (size_t i = 0; i < sites_.size(); ++i) {
    if (sites_[i].kind == Site::Kind::layer)
      means_[i].add(tensors[numbers_[sites_[i].inputs[0]]], sites_[i].channel_axis);
  }
}

void Calibration::maybe_keep(const SampleInputs& sample, int64_t number) {
  if (kept_.size() < kKeptSamples) return kept_.push_back(copy_of(sample));
  if (const uint64_t place = random_() % number; place < kKeptSamples) kept_[place] = copy_of(sample);
}

// What a selection gives has the grid of what it reads, which is fitted to both.
Grids Calibration::grids(double clipping_weight) const {
  std::vector<size_t> source(histograms_.size());
  std::ranges::iota(source, 0);
  std::unordered_map<size_t, Histogram> shared;
  for (const Site& site : sites_) {
    for (const std::string& output : site.outputs) {
      if (site.kind != Site::Kind::selection || source.empty() || !numbers_.contains(output)) continue;
      const size_t first = source[numbers_.at(output)] = source[numbers_.at(site.inputs[0])];
      shared.try_emplace(first, histograms_[first]).first->second.add(histograms_[numbers_.at(output)]);
    }
  }
  Grids result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source[i] == i)
      result[names_[i]] = (shared.contains(i) ? shared[i] : histograms_[i]).best_grid(clipping_weight);
  }
  for (size_t i = 0; i < source.size(); ++i) result[names_[i]] = result[names_[source[i]]];
  return result;
}

}  // namespace dunnock
