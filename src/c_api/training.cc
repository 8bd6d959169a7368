#include "c_api/boundary.h"
#include "train/trainer_settings.h"

using namespace dunnock;         // NOLINT(google-build-using-namespace)
using namespace dunnock::c_api;  // NOLINT(google-build-using-namespace)

struct dnk_trainer {  // NOLINT(readability-identifier-naming)
  Trainer own;
};

struct dnk_lora_trainer {  // NOLINT(readability-identifier-naming)
  LoraTrainer own;
};

dnk_status dnk_trainer_open(const char* path, const dnk_options* options, dnk_trainer** trainer) {
  return give(trainer, [&] {
    const Settings keys = settings_of(options, kTrainerKeys);
    require(!keys.has_word("head"), "head: it must be the number of classes");
    return Trainer(given(path, "path"), read_trainer(keys));
  });
}

size_t dnk_trainer_input_count(const dnk_trainer* trainer) {
  return trainer != nullptr ? trainer->own.inputs().size() : 0;
}

dnk_status dnk_trainer_input(const dnk_trainer* trainer, size_t index, dnk_tensor_info* info) {
  return describe(trainer != nullptr ? &trainer->own.inputs() : nullptr, index, info);
}

dnk_status dnk_trainer_step(dnk_trainer* trainer, const dnk_tensor* inputs, size_t input_count,
                            const dnk_tensor* labels, size_t label_count, double* loss) {
  return guarded([&] {
    Batch batch;
    borrow(inputs, input_count, batch.inputs);
    borrow(labels, label_count, batch.labels);
    const double found = given(trainer, "trainer")->own.step(batch);
    if (loss != nullptr) *loss = found;
  });
}

dnk_status dnk_trainer_predict(dnk_trainer* trainer, const dnk_tensor* inputs, size_t input_count,
                               dnk_tensors** outputs) {
  return give(outputs, [&] {
    std::vector<Tensor> borrowed;
    borrow(inputs, input_count, borrowed);
    return OwnedTensors(given(trainer, "trainer")->own.predict(borrowed));
  });
}

dnk_status dnk_trainer_save(dnk_trainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer")->own.save(given(path, "path")); });
}

dnk_status dnk_trainer_load(dnk_trainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer")->own.load(given(path, "path")); });
}

dnk_status dnk_trainer_save_adapter(dnk_trainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer")->own.save_adapter(given(path, "path")); });
}

dnk_status dnk_trainer_export(dnk_trainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer")->own.export_onnx(given(path, "path")); });
}

void dnk_trainer_free(dnk_trainer* trainer) {
  delete trainer;
}

dnk_status dnk_lora_trainer_open(const char* path, const dnk_options* options, dnk_lora_trainer** trainer) {
  return give(trainer, [&] {
    const Settings keys = settings_of(options, kLoraTrainerKeys);
    return LoraTrainer(given(path, "path"), for_lora(read_trainer(keys), keys));
  });
}

dnk_status dnk_lora_trainer_step(dnk_lora_trainer* trainer, const int64_t* ids, const int64_t* labels,
                                 const size_t* lengths, size_t count, double* loss) {
  return guarded([&] {
    std::vector<Example> batch(count);
    for (size_t i = 0, first = 0; i < count; first += lengths[i++]) {
      const size_t end = first + given(lengths, "lengths")[i];
      batch[i].ids.assign(given(ids, "ids") + first, ids + end);
      if (labels != nullptr) batch[i].labels.assign(labels + first, labels + end);
    }
    const double found = given(trainer, "trainer")->own.step(batch);
    if (loss != nullptr) *loss = found;
  });
}

dnk_status dnk_lora_trainer_save(dnk_lora_trainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer")->own.save(given(path, "path")); });
}

dnk_status dnk_lora_trainer_load(dnk_lora_trainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer")->own.load(given(path, "path")); });
}

dnk_status dnk_lora_trainer_save_adapter(dnk_lora_trainer* trainer, const char* folder) {
  return guarded([&] { given(trainer, "trainer")->own.save_adapter(given(folder, "folder")); });
}

void dnk_lora_trainer_free(dnk_lora_trainer* trainer) {
  delete trainer;
}
