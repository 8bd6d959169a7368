// The backends by name.
#pragma once

#include "dunnock/error.h"
#include "plan/backend.h"

namespace dunnock {

// Takes whatever the backends before it decline.
constexpr std::string_view kLastResortBackend = "ref";
constexpr std::string_view kBuiltInBackends[] = {"cpu", kLastResortBackend};

struct BackendSettings {
  int threads = 1;
  DType precision = DType::f32;
  std::filesystem::path cache_dir = {};
  BackendOptions options = {};
};

// The backend exists, but this machine lacks its driver or its device.
class Unavailable : public Unsupported {
 public:
  using Unsupported::Unsupported;
};

// Throws, with the names that exist, if there is none of this name.
std::unique_ptr<Backend> make_backend(std::string_view name, const BackendSettings& settings);

}  // namespace dunnock
