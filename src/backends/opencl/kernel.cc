#include "backends/opencl/kernel.h"

#include "backends/opencl/programs.h"

namespace dunnock::opencl {
namespace {

// As checked_index() in the prelude writes it.
struct Fault {
  cl_int length = 0;
  cl_int unused = 0;
  cl_long index = 0;
};

cl_mem memory_of(const dnk_argument& argument) {
  return static_cast<cl_mem>(argument.address.buffer);
}

}  // namespace

Queue::Queue(const Device& device) : device(device), plain(device.context, device.handle) {}

cl::CommandQueue& Queue::timed() {
  if (timed_() == nullptr) timed_ = cl::CommandQueue(device.context, device.handle, CL_QUEUE_PROFILING_ENABLE);
  return timed_;
}

const cl::Buffer& Queue::fault() {
  Fault none;
  if (fault_() == nullptr) fault_ = cl::Buffer(device.context, CL_MEM_COPY_HOST_PTR, sizeof(none), &none);
  may_have_fault_ = true;
  return fault_;
}

void Queue::wait() {
  plain.finish();
  if (!std::exchange(may_have_fault_, false)) return;
  Fault found;
  plain.enqueueReadBuffer(fault_, CL_TRUE, 0, sizeof(found), &found);
  if (found.length == 0) return;
  fault_ = cl::Buffer();
  throw std::runtime_error(fmt::format("index {} is out of range for an axis of size {}", found.index, found.length));
}

std::vector<std::unique_ptr<Kernel>> Kernel::build(const Device& device, const std::vector<Group>& groups) {
  std::vector<std::string_view> sources;
  for (const Group& group : groups) {
    for (const Launch& launch : group.launches) sources.push_back(launch.source);
  }
  const std::vector<cl::Kernel> built = build_kernels(device, sources);
  auto next = built.begin();
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const Group& group : groups) {
    Kernel& kernel = *kernels.emplace_back(std::make_unique<Kernel>());
    kernel.forms = group.forms;
    kernel.input_count_ = group.claim.inputs.size();
    kernel.result_bytes_ = group.claim.outputs[0].bytes();
    for (const Launch& launch : group.launches) {
      Built& own = kernel.launches_.emplace_back(Built{launch, *next++});
      for (std::string& table : own.launch.tables)
        own.tables.emplace_back(device.context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, table.size(), table.data());
      own.launch.source = {};
      own.launch.tables = {};
    }
  }
  return kernels;
}

void Kernel::enqueue(Queue& queue, const dnk_argument* arguments, std::vector<cl::Event>* events) {
  cl::CommandQueue& commands = events != nullptr ? queue.timed() : queue.plain;
  const auto event = [&] { return events != nullptr ? &events->emplace_back() : nullptr; };
  if (launches_.empty()) {
    commands.enqueueCopyBuffer(cl::Buffer(memory_of(arguments[0]), true), cl::Buffer(memory_of(arguments[1]), true),
                               arguments[0].address.offset, arguments[1].address.offset, result_bytes_, nullptr,
                               event());
  }
  const std::lock_guard lock(setting_);
  for (auto& [launch, kernel, tables] : launches_) {
    cl_uint position = 0;
    for (const Launch::Operand operand : launch.operands) {
      const dnk_argument& argument = arguments[operand.index + (operand.is_output ? input_count_ : 0)];
      kernel.setArg(position++, sizeof(cl_mem), static_cast<const void*>(&argument.address.buffer));
      kernel.setArg(position++, argument.address.offset);
    }
    for (const cl::Buffer& table : tables) kernel.setArg(position++, table);
    for (const uint32_t number : launch.numbers) kernel.setArg(position++, number);
    if (launch.checks_indices) kernel.setArg(position, queue.fault());
    const auto items = [&launch = launch](int axis) { return launch.groups[axis] * launch.group_size[axis]; };
    commands.enqueueNDRangeKernel(kernel, cl::NullRange, cl::NDRange(items(0), items(1), items(2)),
                                  cl::NDRange(launch.group_size[0], launch.group_size[1], launch.group_size[2]),
                                  nullptr, event());
  }
}

double Kernel::time(Queue& queue, const dnk_argument* arguments) {
  std::vector<cl::Event> events;
  queue.plain.finish();
  try {
    enqueue(queue, arguments, &events);
  } catch (...) {
    queue.timed().finish();
    throw;
  }
  queue.timed().finish();
  cl_ulong nanoseconds = 0;
  for (const cl::Event& event : events)
    nanoseconds +=
        event.getProfilingInfo<CL_PROFILING_COMMAND_END>() - event.getProfilingInfo<CL_PROFILING_COMMAND_START>();
  return static_cast<double>(nanoseconds) * 1e-9;
}

}  // namespace dunnock::opencl
