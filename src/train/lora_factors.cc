#include "train/lora_factors.h"

#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/integer.h"
#include "core/memory.h"
#include "core/settings.h"
#include "formats/initializer.h"
#include "runtime/adapter.h"
#include "train/optimizer.h"

namespace dunnock {
namespace {

int64_t aligned_elements(const TensorType& type) {
  return round_up(type.elements(), kCacheLine / sizeof(float));
}

}  // namespace

LoraFactors::LoraFactors(std::vector<const Linear*> targets, Types types, const Lora& lora,
                         const UpdateAttributes& update, uint64_t seed)
    : targets_(std::move(targets)), types_(std::move(types)), lora_(lora), update_(update) {
  int64_t elements = 0;
  for (const TensorType& type : types_) elements += aligned_elements(type);
  while (parts_.size() < kFirstMoment + update_.moments()) parts_.push_back(Tensor::zeros({DType::f32, {elements}}));
  const std::vector<Tensor> factors = views_of(kValues);
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Shape& shape = factors[2 * i].shape();
    std::ranges::copy(uniform_weights(shape, 1 / std::sqrt(shape[1]), seed, targets_[i]->name).bytes(),
                      factors[2 * i].data());
  }
}

std::vector<Tensor> LoraFactors::views_of(size_t part) const {
  std::vector<Tensor> views;
  const float* next = parts_[part].values<float>().data();
  for (const TensorType& type : types_) next += aligned_elements(views.emplace_back(type, next).type());
  return views;
}

NamedTensors LoraFactors::named_views(size_t part) const {
  const std::vector<Tensor> views = views_of(part);
  NamedTensors named;
  for (size_t i = 0; i < views.size(); ++i)
    named[LoraAdapter::tensor_name(targets_[i / 2]->name, "AB"[i % 2])] = views[i];
  return named;
}

NamedTensors LoraFactors::moments() const {
  NamedTensors named;
  for (size_t moment = 0; moment < update_.moments(); ++moment) {
    for (const auto& [name, view] : named_views(kFirstMoment + moment))
      named[moment_name(update_, moment, name)] = view;
  }
  return named;
}

LoraAdapter LoraFactors::adapter() const {
  LoraAdapter result = {lora_.rank, lora_.alpha};
  const std::vector<Tensor> factors = views_of(kValues);
  for (size_t i = 0; i < targets_.size(); ++i)
    result.factors[targets_[i]->name] = {Constant::of(factors[2 * i]), Constant::of(factors[2 * i + 1])};
  return result;
}

void LoraFactors::save(const std::filesystem::path& path, const std::string& note) const {
  Safetensors file = adapter().file();
  file.metadata.insert({{kProgressKey, nlohmann::json{{"steps", steps}}.dump()}, {"dunnock.note", note}});
  for (const auto& [name, tensor] : moments()) file.tensors[name] = Constant::of(tensor);
  file.save(path);
}

std::string LoraFactors::load(const std::filesystem::path& path, const LanguageModel& model) {
  LoraAdapter given = LoraAdapter::read(path, model);
  require(given.rank == lora_.rank && given.alpha == lora_.alpha, "{}: it needs LoRA with rank {} and alpha {}",
          path.string(), given.rank, given.alpha);
  const auto is_given = [&](const Linear* linear) { return given.factors.contains(linear->name); };
  require(given.factors.size() == targets_.size() && std::ranges::all_of(targets_, is_given),
          "{}: it has other targets", path.string());
  const bool resumes = given.rest.metadata.contains(kProgressKey);
  const int64_t done = resumes ? Settings::parse(given.rest.metadata[kProgressKey]).integer("steps") : 0;
  const NamedTensors own = moments();
  for (const auto& [name, tensor] : own) {
    require(!resumes || (given.rest.tensors.contains(name) && given.rest.tensors[name]->type() == tensor.type()),
            "{}: it lacks '{}', as if it had another optimiser", path.string(), name);
  }
  for (const auto& [name, tensor] : own)
    std::ranges::copy((resumes ? given.rest.tensors[name]->get() : Tensor::zeros(tensor.type())).bytes(),
                      tensor.data());
  const std::vector<Tensor> factors = views_of(kValues);
  for (size_t i = 0; i < factors.size(); ++i) {
    const LoraAdapter::Factors& pair = given.factors[targets_[i / 2]->name];
    std::ranges::copy((i % 2 == 0 ? pair.a : pair.b)->get().bytes(), factors[i].data());
  }
  steps = done;
  return given.rest.metadata["dunnock.note"];
}

}  // namespace dunnock
