// One open OpenCL device, with the user's options.
#pragma once

#include <CL/opencl.hpp>

#include "backends/opencl/cache.h"
#include "backends/opencl/group.h"

namespace dunnock::opencl {

struct NoDevice : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Device {
  // Throws NoDevice if the machine has none.
  explicit Device(const dnk_settings& settings);

  cl::Device handle;
  cl::Context context;  // All sessions on one device share it.
  std::string description;
  std::string build_options;
  Target target;
  Cache cache;  // Of this device and driver.
  bool shares_memory;
  bool tunes = false;
};

std::string describe(const cl::Error& error);

// The same as plugin::guarded, with the driver's errors put into words.
template <class Work>
dnk_fault guarded(Work work) noexcept {
  return plugin::guarded([&] {
    try {
      work();
    } catch (const cl::Error& error) {
      throw std::runtime_error(describe(error));
    }
  });
}

}  // namespace dunnock::opencl
