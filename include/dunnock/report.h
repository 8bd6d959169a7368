// What Dunnock tells about plans, kernels and the machine.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dunnock/memory.h"
#include "dunnock/tensor.h"

#pragma GCC visibility push(default)
namespace dunnock {

struct KernelRecord {
  std::string kernel;
  std::string backend;
  std::vector<std::string> nodes;  // The nodes of the model's file whose work it does.
  std::string result;              // The type of what it computes.
  std::string fallback_reason;     // Why the first backend declined it, if it did.
  int step = 0;        // Kernels of one step are interleaved, such as the three phases of a Winograd convolution.
  double flops = 0;    // Of the direct algorithm, counting a multiply-add as two.
  double seconds = 0;  // Set by Session::profile.
  // These two are of its whole step: the operands and weights, and what is live in the arena meanwhile.
  int64_t bytes = 0;
  int64_t live_bytes = 0;
};

// A tensor that passes between backends. An input or an output of the model has no backend.
struct EdgeRecord {
  std::string from;
  std::string from_backend;
  std::string to;
  std::string to_backend;
  std::string strategy;  // "direct", "export" or "copy".
  std::string memory;    // The kind that its reader gets.
  int64_t bytes = 0;
};

struct PlanReport {
  // False if a later shape or branch depends on data. The report then ends there, and has no outputs.
  bool is_complete = true;
  std::vector<TensorType> outputs;
  std::vector<KernelRecord> kernels;
  MemoryReport memory;
  std::string text;  // The planned graph, a node a line.
  std::string dot;   // The same for Graphviz.
  std::vector<EdgeRecord> edges;
};

struct Device {
  std::string backend;
  std::string description;
  std::vector<std::string> instruction_sets;  // Those that this machine can run, the one in use first.
  bool is_available = true;
};

struct OperatorInfo {
  std::string format;  // "onnx" or "tflite".
  std::string name;
  std::string attributes;  // The ONNX attributes that it knows, with spaces between.
};

// The rewrites that SessionOptions::skipped_passes may name, in the order in which they first run.
std::vector<std::string> pass_names();
std::vector<OperatorInfo> supported_operators();
std::vector<Device> devices();
// Measures the fp32 multiply-add rate of one core, in FLOP/s. Takes about 50 ms.
double measure_peak_flops();
// Measures the rate at which one core reads main memory, in bytes a second. Takes about 200 ms.
double measure_memory_bandwidth();

}  // namespace dunnock
#pragma GCC visibility pop
