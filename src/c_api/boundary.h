// Between the C API's arguments and ours.
#pragma once

#include "core/check.h"
#include "core/settings.h"
#include "dunnock/decoder.h"
#include "dunnock/dunnock.h"
#include "dunnock/model.h"

// NOLINTBEGIN(readability-identifier-naming)
struct dnk_options {
  std::string json = "{}";
};
// NOLINTEND(readability-identifier-naming)

namespace dunnock::c_api {

// The status of the exception that is being handled, whose message it keeps.
dnk_status report_failure() noexcept;

template <class Work>
dnk_status guarded(Work work) noexcept {
  try {
    work();
    return DNK_OK;
  } catch (...) {
    return report_failure();
  }
}

template <class T>
T* given(T* pointer, const char* name) {
  require(pointer != nullptr, "the argument '{}' is null", name);
  return pointer;
}

// `make` gives what the handle holds.
template <class Handle, class Make>
dnk_status give(Handle** handle, Make make) noexcept {
  return guarded([&] {
    *given(handle, "for the result") = nullptr;
    *handle = new Handle{make()};  // NOLINT(bugprone-unhandled-exception-at-new)
  });
}

// Refuses a key that is not listed.
Settings settings_of(const dnk_options* options, std::string_view keys);
GeneratorOptions generator_options_of(const dnk_options* options);
constexpr std::string_view kSamplingKeys = "max_tokens temperature top_k top_p repetition_penalty seed stop_tokens";
Sampling sampling_of(const Settings& keys);

// They share the caller's memory.
void borrow(const dnk_tensor* tensors, size_t count, std::vector<Tensor>& result);
dnk_status describe(const std::vector<TensorInfo>* infos, size_t index, dnk_tensor_info* info);

struct OwnedTensors {
  explicit OwnedTensors(std::vector<Tensor> results);

  std::vector<Tensor> owners;
  std::vector<dnk_tensor> views;
};

}  // namespace dunnock::c_api

struct dnk_tensors : dunnock::c_api::OwnedTensors {};  // NOLINT(readability-identifier-naming)
