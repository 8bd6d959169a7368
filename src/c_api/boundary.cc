#include "c_api/boundary.h"

#include "runtime/backend_settings.h"

#include "ops/custom.h"

namespace dunnock::c_api {

dnk_status report_failure() noexcept {
  try {
    throw;
  } catch (const Cancelled& error) {
    return dnk_fail(DNK_CANCELLED, error.what());
  } catch (const Unsupported& error) {
    return dnk_fail(DNK_UNSUPPORTED, error.what());
  } catch (const std::bad_alloc&) {
    return dnk_fail(DNK_ERROR, "out of memory");
  } catch (const std::exception& error) {
    return dnk_fail(DNK_ERROR, error.what());
  }
}

Settings settings_of(const dnk_options* options, std::string_view keys) {
  Settings settings = Settings::parse(options != nullptr ? std::string_view(options->json) : "{}");
  settings.allow(keys);
  return settings;
}

GeneratorOptions generator_options_of(const dnk_options* options) {
  const Settings keys =
      settings_of(options, "threads backends context quantize adapter memory_budget cache_dir swap_dir strict");
  return {read_threads(keys),         keys.has("backends") ? keys.words("backends") : GeneratorOptions().backends,
          keys.integer("context", 0), keys.word("quantize", ""),
          keys.word("adapter", ""),   keys.bytes("memory_budget"),
          keys.word("cache_dir", ""), keys.word("swap_dir", ""),
          keys.flag("strict", false)};
}

Sampling sampling_of(const Settings& keys) {
  Sampling sampling = {keys.integer("max_tokens", Sampling().max_tokens), keys.real("temperature", 0),
                       keys.integer("top_k", 0), keys.real("top_p", 1), keys.real("repetition_penalty", 1)};
  if (keys.has("seed")) sampling.seed = keys.integer("seed");
  if (const Dims stops = keys.dims("stop_tokens", 0); keys.has("stop_tokens"))
    sampling.stop_tokens.emplace(stops.begin(), stops.end());
  return sampling;
}

void borrow(const dnk_tensor* tensors, size_t count, std::vector<Tensor>& result) {
  result.clear();
  for (size_t i = 0; i < count; ++i) {
    const auto& [own, data] = given(tensors, "tensors")[i];
    const TensorType type = from_c(own);
    require((data != nullptr || type.elements() == 0) && reinterpret_cast<uintptr_t>(data) % size_of(type.dtype) == 0,
            "the data of tensor {} is null, or not aligned for its type", i);
    result.emplace_back(type, data);
  }
}

dnk_status describe(const std::vector<TensorInfo>* infos, size_t index, dnk_tensor_info* info) {
  return guarded([&] {
    require(index < given(infos, "handle")->size(), "there is no tensor {} among {}", index, infos->size());
    const TensorInfo& own = (*infos)[index];
    const Quantization grid = own.quantization.value_or(Quantization{0, 0});
    *given(info, "info") = {own.name.c_str(), to_c({own.dtype, own.shape}), grid.scale, grid.zero_point};
    if (!own.has_shape) info->type.rank = -1;
  });
}

OwnedTensors::OwnedTensors(std::vector<Tensor> results) : owners(std::move(results)) {
  for (const Tensor& tensor : owners) views.push_back({to_c(tensor.type()), tensor.data()});
}

}  // namespace dunnock::c_api
