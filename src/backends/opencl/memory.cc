#include "backends/opencl/memory.h"

#include "backends/opencl/kernel.h"

namespace dunnock::opencl {
namespace {

cl::CommandQueue& commands(void* queue) {
  return static_cast<Queue*>(queue)->plain;
}

cl::Buffer held(void* buffer) {
  return cl::Buffer(static_cast<cl_mem>(buffer), true);
}

void* given_away(cl::Buffer buffer) {
  return std::exchange(buffer(), nullptr);
}

dnk_fault allocate(void* device, int64_t bytes, void** buffer) {
  return guarded([&] {
    *buffer = given_away({static_cast<Device*>(device)->context, CL_MEM_READ_WRITE, static_cast<size_t>(bytes)});
  });
}

void release(void* /*device*/, void* buffer) {
  clReleaseMemObject(static_cast<cl_mem>(buffer));
}

dnk_fault read(void* queue, dnk_address from, void* to, int64_t bytes) {
  return guarded([&] { commands(queue).enqueueReadBuffer(held(from.buffer), CL_TRUE, from.offset, bytes, to); });
}

dnk_fault write(void* queue, dnk_address to, const void* from, int64_t bytes) {
  return guarded([&] {
    commands(queue).enqueueWriteBuffer(held(to.buffer), CL_TRUE, to.offset, bytes, from);
    commands(queue).finish();  // Blocking promises only that `from` is free again, and another queue may read next.
  });
}

dnk_fault start_export(void* queue, dnk_address from, int64_t bytes, dnk_handle* handle) {
  return guarded([&] {
    handle->pointer = commands(queue).enqueueMapBuffer(held(from.buffer), CL_TRUE, CL_MAP_READ, from.offset, bytes);
  });
}

void end_export(void* queue, dnk_address from, const dnk_handle* handle) {
  clEnqueueUnmapMemObject(commands(queue)(), static_cast<cl_mem>(from.buffer), handle->pointer, 0, nullptr, nullptr);
  clFinish(commands(queue)());
}

dnk_fault start_import(void* queue, const dnk_handle* handle, int64_t bytes, int is_written, void** buffer) {
  const cl_mem_flags flags = CL_MEM_USE_HOST_PTR | (is_written != 0 ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY);
  return guarded([&] {
    *buffer =
        given_away({static_cast<Queue*>(queue)->device.context, flags, static_cast<size_t>(bytes), handle->pointer});
  });
}

// Mapping it is what brings the host's memory up to date.
dnk_fault end_import(void* queue, void* buffer, int64_t bytes, int is_written) {
  const cl::Buffer owner(static_cast<cl_mem>(buffer));
  if (is_written == 0) return nullptr;
  dnk_handle mapped = {};
  const dnk_fault fault = start_export(queue, {buffer}, bytes, &mapped);
  if (fault == nullptr) end_export(queue, {buffer}, &mapped);
  return fault;
}

dnk_fault check(void* device, dnk_address address, int64_t bytes) {
  return guarded([&] {
    const cl::Buffer buffer = held(address.buffer);
    if (buffer.getInfo<CL_MEM_CONTEXT>() != static_cast<Device*>(device)->context)
      throw std::runtime_error("the buffer is of another context; make it in the one that native_handle() gives");
    const auto size = static_cast<int64_t>(buffer.getInfo<CL_MEM_SIZE>());
    if (bytes > size - address.offset)
      throw std::runtime_error(
          fmt::format("a buffer of {} bytes cannot hold {} at offset {}", size, bytes, address.offset));
  });
}

}  // namespace

dnk_memory memory_of(const Device& device) {
  const uint32_t handles = device.shares_memory ? DNK_HANDLE_POINTER : 0;
  return {"opencl", handles,      handles,    allocate,     release,    read,
          write,    start_export, end_export, start_import, end_import, check};
}

}  // namespace dunnock::opencl
