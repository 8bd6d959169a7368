#include "backends/opencl/device.h"

#include <bit>
#include <mutex>

namespace dunnock::opencl {
namespace {

// Larger work-groups gain nothing, and many kernels could not have them.
constexpr size_t kLargestGroup = 256;

// GPUs come first.
std::vector<cl::Device> all_devices() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0)
    throw NoDevice("no OpenCL driver is installed; install the GPU's, or pocl-opencl-icd to try it on the CPU");
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> all;
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> own;
    try {
      platform.getDevices(CL_DEVICE_TYPE_ALL, &own);
    } catch (const cl::Error&) {
      continue;  // A driver without its hardware.
    }
    std::ranges::copy_if(own, std::back_inserter(all),
                         [](const cl::Device& device) { return device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() != 0; });
  }
  if (all.empty()) throw NoDevice("the OpenCL drivers have no device that compiles kernels");
  std::ranges::stable_partition(
      all, [](const cl::Device& device) { return (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0; });
  return all;
}

// By its number, or by a part of its name.
cl::Device choose_device(const std::string& wish) {
  const std::vector<cl::Device> all = all_devices();
  const bool is_number = !wish.empty() && wish.find_first_not_of("0123456789") == std::string::npos;
  std::vector<std::string> names;
  for (const cl::Device& device : all) {
    const std::string name = device.getInfo<CL_DEVICE_NAME>();
    if (is_number ? wish == std::to_string(names.size()) : name.contains(wish)) return device;
    names.push_back(fmt::format("{}: {}", names.size(), name));
  }
  throw std::runtime_error(fmt::format("there is no device '{}'; the devices are {}", wish, fmt::join(names, ", ")));
}

cl::Context context_of(const cl::Device& device) {
  // It is never destroyed, since a driver may be gone before this library's statics are.
  static auto& contexts = *new std::map<cl_device_id, cl::Context>();
  const auto found = contexts.find(device());
  return found != contexts.end() ? found->second : contexts[device()] = cl::Context(device);
}

}  // namespace

Device::Device(const dnk_settings& settings) {
  std::map<std::string, std::string> options = {{"device", ""}, {"tune", ""}, {"zero_copy", ""}, {"build_options", ""}};
  for (const auto& [key, value] : std::span(settings.options, settings.option_count)) {
    if (!options.contains(key))
      throw std::runtime_error(
          fmt::format("it has no option '{}'; it has device, tune, zero_copy and build_options", key));
    options[key] = value;
  }
  const auto flag = [&](const char* key, bool fallback) {
    const std::string& word = options[key];
    if (!word.empty() && word != "true" && word != "false" && word != "1" && word != "0")
      throw std::runtime_error(fmt::format("its option {} is true or false, not '{}'", key, word));
    return word.empty() ? fallback : word == "true" || word == "1";
  };
  {
    static std::mutex opening;  // Some drivers cannot start on two threads at once.
    const std::lock_guard lock(opening);
    handle = choose_device(options["device"]);
    context = context_of(handle);
  }
  const std::string extensions = handle.getInfo<CL_DEVICE_EXTENSIONS>();
  target = {
      handle.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>(),
      static_cast<int64_t>(std::bit_floor(std::min(handle.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(), kLargestGroup))),
      extensions.contains("cl_khr_fp64"),
      extensions.contains("cl_khr_fp16"),
      (handle.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
      settings.precision};
  description = fmt::format("{}, driver {}, {} compute units", handle.getInfo<CL_DEVICE_NAME>(),
                            handle.getInfo<CL_DRIVER_VERSION>(), target.compute_units);
  build_options =
      fmt::format("-cl-std=CL1.2 -w {} {}", target.rounds_division ? "-cl-fp32-correctly-rounded-divide-sqrt" : "",
                  options["build_options"]);
  shares_memory = flag("zero_copy", handle.getInfo<CL_DEVICE_HOST_UNIFIED_MEMORY>() != 0);
  tunes = flag("tune", false);
  if (*settings.cache_dir != 0)
    cache.folder = std::filesystem::path(settings.cache_dir) /
                   ("opencl-" + hash_of(description + handle.getInfo<CL_DEVICE_VERSION>()));
}

std::string describe(const cl::Error& error) {
  const cl_int code = error.err();
  const bool is_full =
      code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_RESOURCES || code == CL_OUT_OF_HOST_MEMORY;
  return fmt::format("{} ({} gave {})",
                     is_full                          ? "the device is out of memory"
                     : code == CL_INVALID_BUFFER_SIZE ? "the device has no buffer of that size"
                                                      : "the driver failed",
                     error.what(), code);
}

}  // namespace dunnock::opencl
