// The CPU backend: SIMD kernels for the best instruction set of this machine, on the thread pool.
#pragma once

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/target.h"
#include "dunnock/report.h"
#include "plan/backend.h"

namespace dunnock::cpu {

std::unique_ptr<Backend> make_backend(int threads, DType precision = DType::f32,
                                      const Simd& simd = chosen_instruction_set(), Tuning tuning = {});
Device describe_device();

}  // namespace dunnock::cpu
