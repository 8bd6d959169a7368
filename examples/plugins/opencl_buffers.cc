// Runs a model from one OpenCL buffer into another, with no copy through the host.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <dunnock/dunnock.hpp>
#include <iostream>

int main(int count, char** words) try {
  // A program that is not installed beside Dunnock may have to say where the plug-in is.
  if (count > 1) dunnock::load_plugin(words[1]);
  dunnock::Builder builder;
  builder.output("y", relu(builder.input("x", {4})) * 2);
  const dunnock::Session session(builder.model(), {.backends = {"opencl"}, .strict = true});

  auto* context = static_cast<cl_context>(session.native_handle("opencl", "context"));
  auto* device = static_cast<cl_device_id>(session.native_handle("opencl", "device"));
  float values[] = {-1, 2, -3, 4};
  cl_mem x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(values), values, nullptr);
  cl_mem y = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(values), nullptr, nullptr);

  const dunnock::TensorType type = {dunnock::DType::f32, {4}};
  const dunnock::Binding input = dunnock::DeviceTensor{type, "opencl", x};
  const dunnock::Binding output = dunnock::DeviceTensor{type, "opencl", y};
  session.run_bound({&input, 1}, {&output, 1});

  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  const cl_int status = clEnqueueReadBuffer(queue, y, CL_TRUE, 0, sizeof(values), values, 0, nullptr, nullptr);
  for (const float value : values) std::cout << value << '\n';
  clReleaseCommandQueue(queue);
  clReleaseMemObject(x);
  clReleaseMemObject(y);
  return status == CL_SUCCESS ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
