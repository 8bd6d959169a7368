// Runs a model.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/report.h"

namespace dunnock {

struct SessionOptions {
  int threads = 0;                              // 0: as many as the process may use.
  std::vector<std::string> backends = {"cpu"};  // In order of preference. "ref" takes what they all decline.
  bool strict = false;                          // Fail rather than fall back past the first backend.
  std::string precision = "fp32";
  std::vector<std::string> outputs = {};  // Any tensor names, in place of the model's outputs.
  bool optimize = true;  // False runs the graph as it was lowered, with no rewrite and no reuse of memory.
};

// A plan is made on first use of each set of input shapes, and kept. Several threads may run one session at once.
class Session {
 public:
  explicit Session(const Model& model, const SessionOptions& options = {});
  explicit Session(const std::filesystem::path& path, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  int threads() const;
  // The position of an input. Throws, with the names that exist, if there is none of this name.
  size_t input_index(std::string_view name) const;

  // Takes the inputs in order, and returns new tensors that the caller owns.
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  std::vector<Tensor> run(std::initializer_list<Tensor> inputs) const {
    return run(std::span(inputs.begin(), inputs.size()));
  }
  // Writes into the caller's tensors, which have the types of output_types() and overlap no other argument.
  // Allocates nothing once these input shapes have been run.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;
  std::vector<TensorType> output_types(std::span<const TensorType> inputs) const;

  // Describes the plan for these input types.
  PlanReport inspect(std::span<const TensorType> inputs) const;
  // Runs `repeats` times, and returns the median time of each kernel, in the order of the plan.
  std::vector<KernelRecord> profile(std::span<const Tensor> inputs, int repeats = 20) const;

 private:
  class Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace dunnock
