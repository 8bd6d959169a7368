// Runs a model.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dunnock/backends.h"
#include "dunnock/model.h"
#include "dunnock/report.h"

#pragma GCC visibility push(default)
namespace dunnock {

struct SessionOptions {
  int threads = 0;                              // 0: as many as the process may use.
  std::vector<std::string> backends = {"cpu"};  // In order of preference. "ref" takes what they all decline.
  bool strict = false;                          // Fail rather than fall back past the first backend.
  std::string precision = "fp32";
  std::vector<std::string> outputs = {};  // Any tensor names, in place of the model's outputs.
  // Inputs, and the outputs that feed them on the next run, with no copy. Neither is among the session's own.
  std::map<std::string, std::string> state = {};
  std::string signature = {};  // The entry point of a TFLite file.
  bool optimize = true;        // False runs the graph as it was lowered, with no rewrite and no reuse of memory.
  std::filesystem::path adapter = {};  // See Session::set_adapter.
  // The most bytes that the session may add to the process's resident memory. Runs then take turns.
  std::optional<int64_t> memory_budget = std::nullopt;
  bool budget_covers_inputs = false;
  std::filesystem::path cache_dir = {};  // Keeps packed weights and plans for the next start.
  std::filesystem::path swap_dir = {};   // By default `cache_dir`, or else $TMPDIR, or else /var/tmp.
  Placements placements = {};            // They go before `backends` and `strict`.
  BackendOptions backend_options = {};
  std::vector<std::string> skipped_passes = {};  // See pass_names().
};

// A plan is made on first use of each set of input shapes, and kept. Several threads may run one session at once;
// if it has state, they take turns.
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
  // Allocates nothing once these input shapes have been run, unless a shape depends on data.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;
  // The same with some tensors in a backend's own memory. One is copied only if the plan has it in another kind. The
  // caller's work on the inputs must be done, and the outputs are complete when this returns.
  void run_bound(std::span<const Binding> inputs, std::span<const Binding> outputs) const;
  // A handle of a backend's driver, for making such buffers: "context" or "device" for opencl.
  void* native_handle(std::string_view backend, const std::string& name) const;
  // A line for each backend that was asked for, but that this machine cannot run.
  std::vector<std::string> unavailable_backends() const;
  std::vector<TensorType> output_types(std::span<const TensorType> inputs) const;

  // Makes the runs that are under way throw Cancelled at their next step. Any thread may call it.
  void cancel() const;

  // Returns the model's variables, and the inputs that outputs feed, to their first values.
  void reset();
  // These two copy an input that an output feeds. It starts as zeros; one with an open shape has to be set.
  Tensor state(std::string_view input) const;
  void set_state(std::string_view input, const Tensor& value);

  // Takes the weights of an adapter in place of the last one's, or with an empty path, none. It waits for the runs that
  // are under way, and keeps the state. The shapes in outputs() change with the head.
  void set_adapter(const std::filesystem::path& path);

  // The number of plans that runs have needed so far.
  int64_t plans_made() const;
  // Describes the plan for these input types.
  PlanReport inspect(std::span<const TensorType> inputs) const;
  // The same without a session, so that no weight is loaded.
  static PlanReport inspect(const Model& model, const SessionOptions& options, std::span<const TensorType> inputs);
  // Runs `repeats` times, and returns the median time of each kernel, in the order of the plan. The state
  // stays as it is.
  std::vector<KernelRecord> profile(std::span<const Tensor> inputs, int repeats = 20) const;

 private:
  class [[gnu::visibility("hidden")]] Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace dunnock
#pragma GCC visibility pop
