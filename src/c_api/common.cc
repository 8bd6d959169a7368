// Errors, options and results.
#include <nlohmann/json.hpp>
#include <ranges>

#include "c_api/boundary.h"
#include "dunnock/backends.h"

using namespace dunnock;         // NOLINT(google-build-using-namespace)
using namespace dunnock::c_api;  // NOLINT(google-build-using-namespace)

namespace {

using Json = nlohmann::json;

// With a fixed size, reporting a failure cannot fail.
thread_local std::array<char, 4096> last_error;

template <class Make>
dnk_status set(dnk_options* options, const char* key, Make make) {
  return guarded([&] {
    Json all = Json::parse(given(options, "options")->json);
    Json* entry = &all;
    for (const auto part : std::views::split(std::string_view(given(key, "key")), '.'))
      entry = &(*entry)[std::string(part.begin(), part.end())];
    *entry = make();
    options->json = all.dump();
  });
}

}  // namespace

const char* dnk_version() {
  return DUNNOCK_VERSION;
}

const char* dnk_last_error() {
  return last_error.data();
}

dnk_status dnk_fail(dnk_status status, const char* message) {
  last_error[std::string_view(message != nullptr ? message : "").copy(last_error.data(), last_error.size() - 1)] = 0;
  return status;
}

dnk_status dnk_load_plugin(const char* path) {
  return guarded([&] { load_plugin(given(path, "path")); });
}

dnk_status dnk_options_new(dnk_options** options) {
  return give(options, [] { return "{}"; });
}

dnk_status dnk_options_set_int(dnk_options* options, const char* key, int64_t value) {
  return set(options, key, [&] { return value; });
}

dnk_status dnk_options_set_real(dnk_options* options, const char* key, double value) {
  return set(options, key, [&] {
    require(std::isfinite(value), "{}: it must be a finite number", key);
    return value;
  });
}

dnk_status dnk_options_set_flag(dnk_options* options, const char* key, int value) {
  return set(options, key, [&] { return value != 0; });
}

dnk_status dnk_options_set_text(dnk_options* options, const char* key, const char* value) {
  return set(options, key, [&] { return given(value, "value"); });
}

dnk_status dnk_options_set_json(dnk_options* options, const char* key, const char* json) {
  return set(options, key, [&] { return Json::parse(std::string(given(json, "json"))); });
}

void dnk_options_free(dnk_options* options) {
  delete options;
}

size_t dnk_tensors_count(const dnk_tensors* tensors) {
  return tensors != nullptr ? tensors->views.size() : 0;
}

const dnk_tensor* dnk_tensors_at(const dnk_tensors* tensors, size_t index) {
  return index < dnk_tensors_count(tensors) ? &tensors->views[index] : nullptr;
}

void dnk_tensors_free(dnk_tensors* tensors) {
  delete tensors;
}
