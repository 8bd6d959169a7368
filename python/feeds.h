// Models, inputs and text as Python passes and takes them.
#pragma once

#include <map>

#include "arrays.h"
#include "dunnock/model.h"
#include "unlocked.h"

namespace dunnock::python {

// Names and messages hold text from model files, which need not be valid UTF-8.
nanobind::str to_text(std::string_view bytes);

// From a path, from bytes, or from a Model.
Model load_model(nanobind::handle source);

// The tensors are valid for as long as the keepers live.
struct Feed {
  std::vector<Tensor> tensors;
  std::vector<nanobind::object> keepers;
};

// From a dict by name or a list in order.
Feed collect_feed(const std::vector<TensorInfo>& inputs, nanobind::handle feed);

// The same for arrays that are written in place.
Feed collect_targets(const std::vector<TensorInfo>& outputs, nanobind::handle targets);

nanobind::dict to_dict(const std::map<std::string, Tensor>& tensors);

template <class AnyTrainer>
void set_weights(AnyTrainer& trainer, const nanobind::dict& arrays) {
  std::map<std::string, Tensor> tensors;
  std::vector<nanobind::object> keepers;
  for (const auto [name, array] : arrays)
    tensors[nanobind::str(name).c_str()] = borrow_tensor(array, {nanobind::str(name).c_str()}, keepers.emplace_back());
  unlocked([&] { trainer.set_weights(tensors); });
}

void bind_generator(nanobind::module_& module);
void bind_quantizer(nanobind::module_& module);
void bind_trainer(nanobind::module_& module);

}  // namespace dunnock::python
