// A rendered group once it is built, and the queue that it runs on.
#pragma once

#include <mutex>

#include "backends/opencl/device.h"

namespace dunnock::opencl {

class Queue {
 public:
  explicit Queue(const Device& device);

  // Throws if a kernel has met an index that is out of range.
  void wait();
  // Where kernels note such an index.
  const cl::Buffer& fault();
  // Timing slows a queue, so it has one of its own.
  cl::CommandQueue& timed();

  const Device& device;
  cl::CommandQueue plain;

 private:
  cl::CommandQueue timed_;
  cl::Buffer fault_;
  bool may_have_fault_ = false;
};

class Kernel {
 public:
  // Builds them as one program, which is much faster than one by one.
  static std::vector<std::unique_ptr<Kernel>> build(const Device& device, const std::vector<Group>& groups);

  void enqueue(Queue& queue, const dnk_argument* arguments, std::vector<cl::Event>* events = nullptr);
  // Runs it alone, and returns the time that the device reports.
  double time(Queue& queue, const dnk_argument* arguments);

  std::vector<Form> forms;

 private:
  struct Built {
    Launch launch;
    cl::Kernel kernel;
    std::vector<cl::Buffer> tables;
  };

  std::vector<Built> launches_;
  size_t input_count_ = 0;
  int64_t result_bytes_ = 0;
  std::mutex setting_;  // The arguments of an OpenCL kernel are shared until it is enqueued.
};

}  // namespace dunnock::opencl
