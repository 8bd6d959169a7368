#include "train/trainer_settings.h"

#include "core/check.h"
#include "runtime/backend_settings.h"

namespace dunnock {
namespace {

Loss read_loss(const Settings& keys) {
  keys.allow("type output weight label_smoothing class_weights ignore_index class_axis");
  const std::vector<double> weights = keys.reals("class_weights");
  Loss loss = {keys.word("type", Loss().kind),   keys.word("output", ""),
               keys.real("weight", 1),           keys.real("label_smoothing", 0),
               {weights.begin(), weights.end()}, keys.integer("ignore_index", Loss().ignore_index, INT64_MIN)};
  if (keys.has("class_axis"))
    loss.class_axis =
        static_cast<int>(std::min<int64_t>(keys.integer("class_axis", 0, -Dims::kCapacity), Dims::kCapacity));
  return loss;
}

template <class Adaptive>
Adaptive read_adam(const Settings& keys) {
  keys.allow("type lr betas eps weight_decay");
  const Adaptive usual;
  const std::vector<double> betas =
      keys.has("betas") ? keys.reals("betas") : std::vector{usual.betas.first, usual.betas.second};
  require(betas.size() == 2, "{}: it must be two numbers", keys.place("betas"));
  return {keys.real("lr", usual.lr),
          {betas[0], betas[1]},
          keys.real("eps", usual.eps),
          keys.real("weight_decay", usual.weight_decay)};
}

Optimizer read_optimizer(const Settings& keys) {
  require(!keys.has("learning_rate"), "{}: there is no such key; did you mean 'lr'?", keys.place("learning_rate"));
  const int kind = keys.choice("type", "adam adamw sgd");
  if (kind < 2) return kind == 0 ? Optimizer(read_adam<Adam>(keys)) : read_adam<AdamW>(keys);
  keys.allow("type lr momentum weight_decay nesterov");
  return SGD{keys.real("lr", SGD().lr), keys.real("momentum", 0), keys.real("weight_decay", 0),
             keys.flag("nesterov", false)};
}

Schedule read_schedule(const Settings& keys) {
  // Each kind takes only the keys that it reads.
  constexpr std::string_view kKeys[] = {"", "step_size gamma", "gamma", "steps final_factor", "steps final_factor"};
  keys.allow(text("type warmup_steps {}", kKeys[keys.choice("type", "constant step exponential linear cosine")]));
  const std::string kind = keys.word("type", "constant");
  return {kind,
          keys.integer("warmup_steps", 0),
          keys.integer("steps", 0),
          keys.real("final_factor", 0),
          keys.integer("step_size", 0),
          keys.real("gamma", kind == "exponential" ? std::nullopt : std::optional(Schedule().gamma))};
}

}  // namespace

TrainerOptions read_trainer(const Settings& keys) {
  TrainerOptions options = {.optimizer = read_optimizer(keys.table("optimizer")),
                            .schedule = read_schedule(keys.table("schedule")),
                            .biases_only = keys.flag("biases_only", false),
                            .head = keys.has_word("head") ? keys.choice("head", "data") : keys.integer("head", 0),
                            .clip_norm = keys.real("clip_norm", 0),
                            .accumulate = keys.integer("accumulate", 1, 1),
                            .seed = static_cast<uint64_t>(keys.integer("seed", 0)),
                            .threads = read_threads(keys),
                            .precision = keys.word("precision", "fp32")};
  if (keys.has_word("loss")) {
    options.losses[0].kind = keys.word("loss");
  } else if (keys.has("loss")) {
    options.losses.clear();
    std::ranges::transform(keys.tables("loss"), std::back_inserter(options.losses), read_loss);
  }
  options.memory_budget = keys.bytes("memory_budget");
  options.swap_dir = keys.word("swap_dir", "");
  if (keys.has("trainable")) options.trainable = keys.words("trainable");
  read_backend_choice(keys, options);
  if (keys.has("live_batch_norm")) options.live_batch_norm = keys.flag("live_batch_norm", false);
  if (const Settings lora = keys.table("lora"); keys.has("lora")) {
    lora.allow("rank alpha targets");
    options.lora = {lora.integer("rank", Lora().rank, 1), lora.real("alpha", Lora().alpha),
                    lora.has("targets") ? lora.words("targets") : Lora().targets};
  }
  return options;
}

LoraTrainerOptions for_lora(const TrainerOptions& options, const Settings& keys) {
  const TrainerOptions& o = options;
  return {o.lora.value_or(Lora()),   o.optimizer,     o.schedule, o.clip_norm, o.seed, o.threads,
          keys.word("quantize", ""), o.memory_budget, o.swap_dir};
}

}  // namespace dunnock
