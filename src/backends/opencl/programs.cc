#include "backends/opencl/programs.h"

#include <mutex>
#include <set>

#include "backends/opencl/operations.h"

namespace dunnock::opencl {
namespace {

constexpr size_t kMaxKnownKernels = 4096;
constexpr size_t kMaxLog = 600;

cl::Program compile(const Device& device, const std::string& source) {
  const std::string key = device.build_options + source;
  if (const std::optional<std::string> binary = device.cache.find(key)) {
    try {
      cl::Program program(device.context, {device.handle}, {{binary->begin(), binary->end()}});
      program.build(device.build_options.c_str());
      return program;
    } catch (const cl::Error&) {  // NOLINT(bugprone-empty-catch): the source is compiled instead.
    }
  }
  cl::Program program(device.context, source);
  try {
    program.build(device.build_options.c_str());
  } catch (const cl::Error& error) {
    std::string log = program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device.handle).substr(0, kMaxLog);
    std::ranges::replace(log, '\n', ' ');
    throw std::runtime_error(fmt::format("its kernels did not build (error {}): {}", error.err(), log));
  }
  if (!device.cache.folder.empty()) {
    const std::vector<unsigned char> binary = program.getInfo<CL_PROGRAM_BINARIES>().at(0);
    device.cache.add(key, {reinterpret_cast<const char*>(binary.data()), binary.size()});
  }
  return program;
}

}  // namespace

std::vector<cl::Kernel> build_kernels(const Device& device, const std::vector<std::string_view>& sources) {
  static std::mutex building;
  // By the kernel's name. See context_of() for why it is never destroyed.
  static auto& known = *new std::map<std::pair<cl_context, std::string>, cl::Program>();
  const std::lock_guard lock(building);
  if (known.size() > kMaxKnownKernels) known.clear();

  std::vector<std::string> names;
  std::set<std::string> added;
  std::string whole = prelude(device.target);
  for (const std::string_view source : sources) {
    const std::string& name = names.emplace_back("k" + hash_of(device.build_options + std::string(source)));
    // The cache holds whole programs, which must not depend on what else the process has built.
    const bool is_known = device.cache.folder.empty() && known.contains({device.context(), name});
    if (is_known || !added.insert(name).second) continue;
    for (const char c : source) c == '@' ? whole.append(name) : whole.append(1, c);
  }
  if (!added.empty()) {
    const cl::Program program = compile(device, whole);
    for (const std::string& name : added) known[{device.context(), name}] = program;
  }
  std::vector<cl::Kernel> kernels;
  for (const std::string& name : names) kernels.emplace_back(known.at({device.context(), name}), name.c_str());
  return kernels;
}

}  // namespace dunnock::opencl
