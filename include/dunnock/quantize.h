// Makes a float model an integer one, and measures what that costs.
#pragma once

#include <functional>
#include <optional>

#include "dunnock/model.h"

#pragma GCC visibility push(default)
namespace dunnock {

struct QuantizeOptions {
  // "int8" gives weights and activations 8 bits. "weights8" and "weights4" narrow only the weights.
  std::string mode = "int8";
  // The relative L2 error of an output that is allowed. By default 0.05, and 0.15 for "weights4".
  std::optional<double> max_error = std::nullopt;
  int threads = 0;
  // Is called between the steps of each stage. `total` is 0 if it is not known. An exception from it ends the job.
  std::function<void(std::string_view stage, int64_t done, int64_t total)> on_progress = nullptr;
};

struct QuantizedNode {
  std::string name;
  std::string op_type;
  std::string form;  // A mode, or "float".
  double damage;     // The error with this node alone in the mode that was asked for.
};

struct QuantizeReport {
  int64_t samples = 0;
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;
  double seconds_before = 0;  // The median run, on the first sample.
  double seconds_after = 0;
  double max_error = 0;
  // On up to 16 of the samples: of the written model, and with every node in the mode that was asked for.
  double error = 0;
  double error_of_all = 0;
  std::vector<QuantizedNode> nodes;  // The most damaging first.
};

// Gives the inputs of the next sample in the model's order, or nothing after the last. Each is read once.
using SampleSource = std::function<std::optional<std::vector<Tensor>>()>;

// Writes standard ONNX. The most damaging nodes keep more bits until the error is within bounds. The file appears whole
// or not at all.
QuantizeReport quantize(const Model& model, const std::filesystem::path& output, const SampleSource& samples,
                        const QuantizeOptions& options = {});

}  // namespace dunnock
#pragma GCC visibility pop
