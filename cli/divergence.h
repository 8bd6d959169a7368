// Finds where a model's results leave those of a baseline, and why.
#pragma once

#include "commands.h"
#include "formats/model_source.h"

namespace dunnock::cli {

// The largest difference, as a share of the largest finite magnitude that is expected. 8-bit values may be a step apart
// for free. It is infinite if the shapes, whole numbers or NaNs differ.
double error_of(const Tensor& actual, const Tensor& expected);

struct Divergence {
  FileNode node;
  std::string tensor;
  double error;
  std::string pass = {};                  // Empty if none is responsible.
  std::vector<std::string> kernels = {};  // Otherwise those of the node, each with its backend.
};

class DivergenceSearch {
 public:
  DivergenceSearch(Model model, SessionOptions options, std::vector<Tensor> inputs, double tolerance)
      : model_(std::move(model)), options_(std::move(options)), inputs_(std::move(inputs)), tolerance_(tolerance) {}

  // With the options under test, and as the baseline.
  NamedTensors results(const std::vector<std::string>& names) const { return run(options_, names); }
  NamedTensors baseline(const std::string& backend, const std::vector<std::string>& names) const;

  // Nothing if the tensor agrees with the backend's, or if no node makes it.
  std::optional<Divergence> trace_back(const std::string& tensor, const std::string& backend);

 private:
  NamedTensors run(SessionOptions options, const std::vector<std::string>& names) const;
  Placements placements_within(const std::vector<std::string>& names, Placements placements) const;
  bool diverges(const std::string& tensor);
  std::optional<std::string> earlier_than(const std::string& tensor);
  void blame(Divergence& found) const;

  Model model_;
  SessionOptions options_;
  std::vector<Tensor> inputs_;
  double tolerance_;
  NamedTensors expected_;
  std::map<std::string, double> errors_;  // Of each tensor, when it is the only output.
};

// The backend options that are for these backends.
BackendOptions options_for(const SessionOptions& options, std::span<const std::string> backends);

}  // namespace dunnock::cli
