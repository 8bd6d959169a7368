// Trains a model, or some of its weights.
#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <variant>

#include "dunnock/backends.h"
#include "dunnock/model.h"
#include "dunnock/report.h"

#pragma GCC visibility push(default)
namespace dunnock {

struct Loss {
  // "cross_entropy", "binary_cross_entropy" and "kl" take logits, and look through a last softmax or sigmoid. "mse" and
  // "l1" take values. "output" is the mean of the output itself, and has no label.
  std::string kind = "cross_entropy";
  std::string output = {};  // Any tensor. By default the output in this loss's position.
  double weight = 1;
  // These are for cross-entropy.
  double label_smoothing = 0;
  std::vector<float> class_weights = {};
  int64_t ignore_index = -100;
  std::optional<int> class_axis = std::nullopt;  // By default the second or the last, whichever fits the labels.
};

// The formulas and the defaults are PyTorch's.
struct SGD {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct Adam {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
};

struct AdamW {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

using Optimizer = std::variant<Adam, AdamW, SGD>;

// The factor on the learning rate, by the number of updates so far.
struct Schedule {
  std::string kind = "constant";  // Or "step", "exponential", "linear" or "cosine".
  int64_t warmup_steps = 0;       // They rise in a line. The schedule starts after them.
  // For "linear" and "cosine": the updates in all, and the factor after them. With 0, fit() counts its own.
  int64_t steps = 0;
  double final_factor = 0;
  // "step" multiplies by `gamma` after every `step_size` updates, and "exponential" after each.
  int64_t step_size = 0;
  double gamma = 0.1;
};

struct Lora {
  int64_t rank = 8;
  double alpha = 16;
  std::vector<std::string> targets = {"*"};  // Globs, as for `trainable`.
};

struct TrainerOptions {
  std::vector<Loss> losses = {{}};
  Optimizer optimizer = Adam();
  Schedule schedule = {};
  // Globs on the names of weights or of their nodes. One that starts with "!" takes weights out again. By default all
  // are trained, or with a new head or LoRA, only the new ones.
  std::optional<std::vector<std::string>> trainable = std::nullopt;
  bool biases_only = false;
  int64_t head = 0;  // Replaces the last layer by one with this many classes.
  std::optional<Lora> lora = std::nullopt;
  // Live batch norm uses each batch's statistics. By default it is frozen in a file, and live in a built model.
  std::optional<bool> live_batch_norm = std::nullopt;
  double clip_norm = 0;    // The limit on the norm of all gradients together. 0 for none.
  int64_t accumulate = 1;  // Steps to an update, which takes the mean of their gradients.
  uint64_t seed = 0;
  int threads = 0;
  std::vector<std::string> backends = {"cpu"};
  std::string precision = "fp32";
  // As in SessionOptions.
  std::optional<int64_t> memory_budget = std::nullopt;
  std::filesystem::path swap_dir = {};
  bool strict = false;
  Placements placements = {};
  BackendOptions backend_options = {};
};

// There is a label for each loss that takes one.
struct Batch {
  std::vector<Tensor> inputs;
  std::vector<Tensor> labels;
};

// Samples, which fit() shuffles and batches. They have no batch axis.
struct Dataset {
  // The first axis of each tensor counts the samples. The tensors are shared, not copied.
  static Dataset of(const Batch& all);

  int64_t size = 0;
  // It is called on another thread, a batch ahead, unless it `is_cheap`.
  std::function<Batch(int64_t index)> sample;
  std::function<std::string(int64_t index)> place = nullptr;  // For messages.
  bool is_cheap = false;
};

// Ready batches, which fit() takes as they come.
struct Batches {
  using Next = std::function<std::optional<Batch>()>;

  std::function<Next(int64_t epoch)> start;
  int64_t count = 0;     // In each epoch. 0 if it is not known.
  bool repeats = false;  // Each epoch has the same batches.
};

using Data = std::variant<Dataset, Batches>;

// NaN stands for what was not measured.
struct Metrics {
  double loss = NAN;
  double accuracy = NAN;  // Of the first loss, if that is a cross-entropy.
};

// Epochs and steps count from 1.
struct StepRecord {
  int64_t epoch;
  int64_t step;
  int64_t batch;    // Within the epoch.
  int64_t batches;  // 0 if it is not known.
  double loss;
  double lr;
};

struct EpochRecord {
  int64_t epoch = 0;
  int64_t step = 0;
  Metrics training;
  Metrics validation;
  double lr = 0;
  double seconds = 0;
};

struct FitOptions {
  int64_t epochs = 1;
  // These four are for a Dataset. The last two change its first input, a picture: they mirror half of the samples, and
  // shift each by up to so many pixels.
  int64_t batch_size = 32;
  bool shuffle = true;
  bool flip = false;
  int64_t crop = 0;
  std::optional<Data> validation = std::nullopt;
  std::string monitor = "loss";           // Or "accuracy". It picks the best epoch on the validation data.
  int64_t patience = 0;                   // Ends after so many epochs with no new best. 0 for never.
  bool keep_best = true;                  // Ends with the weights of the best epoch.
  bool cache_features = true;             // Runs a frozen backbone once for each sample, if its results fit.
  std::filesystem::path checkpoint = {};  // Is written after each epoch, and on a stop.
  int64_t checkpoint_steps = 0;           // And after every so many steps.
  // True goes on with the last fit, up to `epochs` in all. By default it does if that one was cut short.
  std::optional<bool> resume = std::nullopt;
  std::function<void(const StepRecord&)> on_step = nullptr;
  std::function<void(const EpochRecord&)> on_epoch = nullptr;
};

struct WeightInfo {
  std::string name;
  TensorType type;
  std::vector<std::string> nodes;
  std::string role;  // "weight", "bias", "scalar", "statistic" or "quantized".
};

std::vector<WeightInfo> list_weights(const Model& model);

using NamedTensors = std::map<std::string, Tensor>;

// Calls from several threads take turns, except for request_stop() and the getters, which are for a fit's callbacks
// while it runs. A call that throws leaves the weights as they were, with two exceptions. In fp32 with no clip_norm, a
// gradient that is not finite holds back only its own weight. If swapping fails within an update, the trainer refuses
// to go on until a checkpoint is loaded.
class Trainer {
 public:
  explicit Trainer(const Model& model, const TrainerOptions& options = {});
  explicit Trainer(const std::filesystem::path& path, const TrainerOptions& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  // The tensors whose losses take labels.
  std::vector<std::string> label_names() const;
  std::vector<std::string> trainable() const;
  int64_t steps() const;
  // Of the next update.
  double learning_rate() const;
  double loss_scale() const;

  // Returns the loss before the update.
  double step(const Batch& batch);
  // These two run as in inference, with the current weights.
  std::vector<Tensor> predict(const std::vector<Tensor>& inputs);
  Metrics evaluate(const Data& data, int64_t batch_size = 32);
  // Of the loss, for any weights, inputs or inner tensors. By default for all trainable weights. It changes nothing.
  NamedTensors gradients(const Batch& batch, const std::vector<std::string>& names = {});
  // What a step would take. Only the types of the batch are read.
  MemoryReport memory(const Batch& batch);
  // Times each kernel of a step, which it takes `repeats` times.
  std::vector<KernelRecord> profile(const Batch& batch, int repeats = 5);

  // Returns the epochs so far, with those of the fit that it resumed.
  std::vector<EpochRecord> fit(const Data& data, const FitOptions& options = {});
  // What its steps would take, with the batches that it reads and no cached features. It reads one sample.
  MemoryReport memory(const Dataset& data, const FitOptions& options);
  const std::vector<EpochRecord>& history() const;
  // Makes fit() return, and a lone step throw Cancelled unless its first update has begun. Safe in a signal handler.
  void request_stop();

  // Copies of all float weights, in the layout of the model's file, or of only those that a step changes.
  NamedTensors weights(bool trained_only = false) const;
  void set_weights(const NamedTensors& weights);

  // A checkpoint has all that training needs to go on. An adapter has only the weights that differ from the model's.
  void save(const std::filesystem::path& path) const;
  void save_adapter(const std::filesystem::path& path) const;
  // Takes either, or any safetensors file with weights of these names.
  void load(const std::filesystem::path& path, bool weights_only = false);
  // Plain ONNX for inference, with LoRA merged.
  void export_onnx(const std::filesystem::path& path) const;

 private:
  friend class Fit;
  class [[gnu::visibility("hidden")]] Core;
  std::unique_ptr<Core> core_;
};

}  // namespace dunnock
#pragma GCC visibility pop
