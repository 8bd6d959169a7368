// The native part of dunnock.Trainer. dunnock/training.py sorts out what users pass.
#include "dunnock/train.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "core/check.h"
#include "dunnock/layers.h"
#include "feeds.h"
#include "unlocked.h"

namespace dunnock::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;  // NOLINT(google-build-using-namespace)
using Names = std::vector<std::string>;

// An object that any thread may drop.
std::shared_ptr<nb::object> shared(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            const nb::gil_scoped_acquire locked;
            delete held;
          }};
}

// The tensors keep their arrays alive.
Batch to_batch(const std::vector<TensorInfo>& declared, nb::handle pair) {
  const Feed feed = collect_feed(declared, pair[0]);
  Batch batch;
  for (size_t i = 0; i < declared.size(); ++i)
    batch.inputs.emplace_back(feed.tensors[i].type(), feed.tensors[i].data(), shared(feed.keepers[i]));
  for (const nb::handle label : pair[1]) {
    nb::object keeper;
    const Tensor tensor = borrow_tensor(label, {"labels"}, keeper);
    batch.labels.emplace_back(tensor.type(), tensor.data(), shared(keeper));
  }
  return batch;
}

Data of_samples(const Trainer& trainer, int64_t size, nb::object sample) {
  return Dataset{size, [inputs = trainer.inputs(), sample = shared(std::move(sample))](int64_t index) {
                   const nb::gil_scoped_acquire locked;
                   return to_batch(inputs, (*sample)(index));
                 }};
}

Data of_batches(const Trainer& trainer, nb::object start, int64_t count, bool repeats) {
  const auto open = [inputs = trainer.inputs(), start = shared(std::move(start))](int64_t epoch) -> Batches::Next {
    const nb::gil_scoped_acquire locked;
    return [inputs, remaining = shared((*start)(epoch))]() -> std::optional<Batch> {
      const nb::gil_scoped_acquire again;
      const nb::object pair = nb::steal(PyIter_Next(remaining->ptr()));
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      return pair.is_valid() ? std::optional(to_batch(inputs, pair)) : std::nullopt;
    };
  };
  return Batches{open, count, repeats};
}

// Not a variant itself, which nanobind would take apart.
struct HeldData {
  Data data;
};

// Ctrl-C stops the fit as a request does, so that its checkpoint is written, and is raised after that.
std::vector<EpochRecord> fit(Trainer& trainer, const HeldData& data, const HeldData* validation, FitOptions options,
                             nb::handle on_step, nb::handle on_epoch) {
  std::optional<nb::python_error> interruption;
  const auto notify = [&](nb::handle callback, const auto& record) {
    const nb::gil_scoped_acquire locked;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!callback.is_none()) callback(nb::cast(record, nb::rv_policy::copy));
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_KeyboardInterrupt)) throw;
      interruption.emplace(std::move(error));
      trainer.request_stop();
    }
  };
  if (validation != nullptr) options.validation = validation->data;
  options.on_step = [&](const StepRecord& record) { notify(on_step, record); };
  options.on_epoch = [&](const EpochRecord& record) { notify(on_epoch, record); };
  std::vector<EpochRecord> history;
  try {
    const nb::gil_scoped_release released;
    history = trainer.fit(data.data, options);
  } catch (const nb::python_error& error) {
    // It came while the data was being read.
    if (error.matches(PyExc_KeyboardInterrupt) && !options.checkpoint.empty())
      unlocked([&] { trainer.save(options.checkpoint); });
    throw;
  }
  if (interruption) throw std::move(*interruption);
  return history;
}

template <class Settings>
void bind_adam(nb::module_& module, const char* name) {
  const Settings usual;
  nb::class_<Settings>(module, name)
      .def(nb::init<double, std::pair<double, double>, double, double>(), "lr"_a = usual.lr, "betas"_a = usual.betas,
           "eps"_a = usual.eps, "weight_decay"_a = usual.weight_decay)
      .def_ro("lr", &Settings::lr);
}

void bind_settings(nb::module_& module) {
  bind_adam<Adam>(module, "Adam");
  bind_adam<AdamW>(module, "AdamW");
  nb::class_<SGD>(module, "SGD")
      .def(nb::init<double, double, double, bool>(), "lr"_a = SGD().lr, "momentum"_a = 0, "weight_decay"_a = 0,
           "nesterov"_a = false)
      .def_ro("lr", &SGD::lr);
  nb::class_<Loss>(module, "Loss")
      .def(nb::init<std::string, std::string, double, double, std::vector<float>, int64_t, std::optional<int>>(),
           "kind"_a = Loss().kind, "output"_a = "", "weight"_a = 1, "label_smoothing"_a = 0,
           "class_weights"_a = nb::list(), "ignore_index"_a = Loss().ignore_index, "class_axis"_a = nb::none());
  nb::class_<Schedule>(module, "Schedule")
      .def(nb::init<std::string, int64_t, int64_t, double, int64_t, double>(), "kind"_a = Schedule().kind,
           "warmup_steps"_a = 0, "steps"_a = 0, "final_factor"_a = 0, "step_size"_a = 0, "gamma"_a = Schedule().gamma);
  nb::class_<Lora>(module, "Lora")
      .def(nb::init<int64_t, double, Names>(), "rank"_a = Lora().rank, "alpha"_a = Lora().alpha,
           "targets"_a = Lora().targets);
  nb::class_<TrainerOptions>(module, "TrainerOptions")
      .def(nb::init<std::vector<Loss>, Optimizer, Schedule, std::optional<Names>, bool, int64_t, std::optional<Lora>,
                    std::optional<bool>, double, int64_t, uint64_t, int, Names, std::string, std::optional<int64_t>,
                    std::filesystem::path, bool, Placements, BackendOptions>(),
           "losses"_a, "optimizer"_a, "schedule"_a, "trainable"_a.none(), "biases_only"_a, "head"_a, "lora"_a.none(),
           "live_batch_norm"_a.none(), "clip_norm"_a, "accumulate"_a, "seed"_a, "threads"_a, "backends"_a,
           "precision"_a, "memory_budget"_a.none(), "swap_dir"_a, "strict"_a, "placements"_a, "backend_options"_a);
  nb::class_<FitOptions>(module, "FitOptions")
      .def(nb::init<>())
      .def_rw("epochs", &FitOptions::epochs)
      .def_rw("batch_size", &FitOptions::batch_size)
      .def_rw("shuffle", &FitOptions::shuffle)
      .def_rw("flip", &FitOptions::flip)
      .def_rw("crop", &FitOptions::crop)
      .def_rw("monitor", &FitOptions::monitor)
      .def_rw("patience", &FitOptions::patience)
      .def_rw("keep_best", &FitOptions::keep_best)
      .def_rw("cache_features", &FitOptions::cache_features)
      .def_rw("checkpoint", &FitOptions::checkpoint)
      .def_rw("checkpoint_steps", &FitOptions::checkpoint_steps)
      .def_rw("resume", &FitOptions::resume);
}

void bind_records(nb::module_& module) {
  nb::class_<Metrics>(module, "Metrics")
      .def_ro("loss", &Metrics::loss)
      .def_ro("accuracy", &Metrics::accuracy)
      .def("__repr__",
           [](const Metrics& m) { return text("Metrics(loss={:.5g}, accuracy={:.5g})", m.loss, m.accuracy); });
  nb::class_<StepRecord>(module, "StepRecord")
      .def_ro("epoch", &StepRecord::epoch)
      .def_ro("step", &StepRecord::step)
      .def_ro("batch", &StepRecord::batch)
      .def_ro("batches", &StepRecord::batches)
      .def_ro("loss", &StepRecord::loss)
      .def_ro("lr", &StepRecord::lr)
      .def("__repr__", [](const StepRecord& r) { return text("StepRecord(step={}, loss={:.5g})", r.step, r.loss); });
  nb::class_<EpochRecord>(module, "EpochRecord")
      .def_ro("epoch", &EpochRecord::epoch)
      .def_ro("step", &EpochRecord::step)
      .def_ro("training", &EpochRecord::training)
      .def_ro("validation", &EpochRecord::validation)
      .def_ro("lr", &EpochRecord::lr)
      .def_ro("seconds", &EpochRecord::seconds)
      .def("__repr__",
           [](const EpochRecord& r) { return text("EpochRecord(epoch={}, loss={:.5g})", r.epoch, r.training.loss); });
}

// Calls `work` on the batch with the lock released.
template <class Work>
auto with_batch(const Trainer& trainer, nb::handle pair, Work work) {
  const Batch batch = to_batch(trainer.inputs(), pair);
  return unlocked([&] { return work(batch); });
}

nb::dict predict(Trainer& trainer, nb::handle feed) {
  const Feed arguments = collect_feed(trainer.inputs(), feed);
  const std::vector<Tensor> results = unlocked([&] { return trainer.predict(arguments.tensors); });
  nb::dict named;
  for (size_t i = 0; i < results.size(); ++i) named[to_text(trainer.outputs()[i].name)] = to_array(results[i]);
  return named;
}

}  // namespace

void bind_trainer(nb::module_& module) {
  bind_settings(module);
  bind_records(module);
  nb::class_<Model>(module, "Model").def_prop_ro("inputs", &Model::inputs).def_prop_ro("outputs", &Model::outputs);
  module.def("model_from_layers", [](std::string_view json) { return model_from_layers(json); });
  const nb::class_<HeldData> data(module, "Data");
  nb::class_<Trainer>(module, "Trainer")
      .def("__init__",
           [](Trainer* self, nb::handle source, const TrainerOptions& options) {
             const Model model = load_model(source);
             new (self) Trainer(unlocked([&] { return Trainer(model, options); }));
           })
      .def_prop_ro("inputs", [](const Trainer& self) { return self.inputs(); })
      .def_prop_ro("outputs", [](const Trainer& self) { return self.outputs(); })
      .def_prop_ro("label_names", &Trainer::label_names)
      .def_prop_ro("trainable", &Trainer::trainable)
      .def_prop_ro("steps", &Trainer::steps)
      .def_prop_ro("lr", &Trainer::learning_rate)
      .def_prop_ro("loss_scale", &Trainer::loss_scale)
      .def_prop_ro("history", [](const Trainer& self) { return self.history(); })
      .def("_step",
           [](Trainer& self, nb::handle pair) {
             return with_batch(self, pair, [&](const Batch& batch) { return self.step(batch); });
           })
      .def("_gradients",
           [](Trainer& self, nb::handle pair, const Names& names) {
             return to_dict(with_batch(self, pair, [&](const Batch& batch) { return self.gradients(batch, names); }));
           })
      .def("_memory",
           [](Trainer& self, nb::handle pair) {
             return with_batch(self, pair, [&](const Batch& batch) { return self.memory(batch); });
           })
      .def("_profile",
           [](Trainer& self, nb::handle pair, int repeats) {
             return with_batch(self, pair, [&](const Batch& batch) { return self.profile(batch, repeats); });
           })
      .def("_of_arrays",
           [](const Trainer& self, nb::handle pair) { return HeldData{Dataset::of(to_batch(self.inputs(), pair))}; })
      .def("_of_samples", [](const Trainer& self, int64_t size,
                             nb::object sample) { return HeldData{of_samples(self, size, std::move(sample))}; })
      .def("_of_batches", [](const Trainer& self, nb::object start, int64_t count,
                             bool repeats) { return HeldData{of_batches(self, std::move(start), count, repeats)}; })
      .def(
          "_evaluate", [](Trainer& self, const HeldData& held, int64_t size) { return self.evaluate(held.data, size); },
          nb::call_guard<OpenScope>())
      .def("_fit", fit, "data"_a, "validation"_a.none(), "options"_a, "on_step"_a.none(), "on_epoch"_a.none())
      .def("_predict", predict)
      .def("request_stop", &Trainer::request_stop, "Makes fit() return after a whole step. Any thread may call it.")
      .def(
          "weights",
          [](const Trainer& self, bool trained_only) {
            return to_dict(unlocked([&] { return self.weights(trained_only); }));
          },
          "trained_only"_a = false, "Copies of the float weights, in the file's own layout.")
      .def("set_weights", set_weights<Trainer>, "weights"_a)
      .def("save", &Trainer::save, "path"_a, Unlocked(), "Writes a checkpoint.")
      .def("save_adapter", &Trainer::save_adapter, "path"_a, Unlocked(), "Writes only the weights that were trained.")
      .def("load", &Trainer::load, "path"_a, "weights_only"_a = false, Unlocked())
      .def("export", &Trainer::export_onnx, "path"_a, Unlocked(), "Writes plain ONNX for inference, with LoRA merged.");
}

}  // namespace dunnock::python
