# Compiles src/backends/cpu/simd/ for each instruction set, each time into a namespace of that name. A set that extends
# another compiles only the files that it makes faster. src/backends/cpu/instruction_set.cc lists the same sets, and
# checks for the same features.
set(simd_folder ${PROJECT_SOURCE_DIR}/src/backends/cpu/simd)
file(GLOB base_files CONFIGURE_DEPENDS RELATIVE ${simd_folder} ${simd_folder}/*.cc)

function(add_instruction_set name files)
  list(TRANSFORM files PREPEND ${simd_folder}/)
  add_library(dunnock_${name} OBJECT ${files})
  target_link_libraries(dunnock_${name} PRIVATE dunnock_internal)
  # Precompiled, Highway no longer silences that warning in GCC's own intrinsics.
  precompile_headers(dunnock_${name} ONLY <hwy/highway.h>)
  target_compile_options(dunnock_${name} PRIVATE -Wno-uninitialized)
  target_compile_definitions(dunnock_${name} PRIVATE DUNNOCK_ISA=${name} HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES
                             HWY_IS_DEBUG_BUILD=0)
  target_compile_options(dunnock_${name} PRIVATE ${ARGN})
  if(NOT DUNNOCK_SANITIZE AND CMAKE_BUILD_TYPE STREQUAL Release)
    # Nothing unwinds through these loops.
    target_compile_options(dunnock_${name} PRIVATE -fno-exceptions -fno-asynchronous-unwind-tables)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND name MATCHES "^neon")
    # Scheduling before registers are given out hoists all loads of a tile, and its sums then spill.
    target_compile_options(dunnock_${name} PRIVATE -fno-schedule-insns)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND name STREQUAL ssse3)
    # Few machines need this set, so its branches are laid out for size.
    target_compile_options(dunnock_${name} PRIVATE -fno-align-loops -freorder-blocks-algorithm=simple)
  endif()
  if(DUNNOCK_SANITIZE)
    # Unoptimised, the unrolled kernels would be huge.
    target_compile_options(dunnock_${name} PRIVATE -O1)
  endif()
  if(DUNNOCK_FUZZ)
    # Tracing the comparisons of inner loops slows the fuzzer, and tells it nothing.
    target_compile_options(dunnock_${name} PRIVATE -fno-sanitize=fuzzer-no-link)
  endif()
  set(runtime_objects ${runtime_objects} $<TARGET_OBJECTS:dunnock_${name}> PARENT_SCOPE)
endfunction()

set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND DUNNOCK_AVX2_ALONE)
  add_instruction_set(avx2 "${base_files}" ${avx2_flags})
  target_compile_definitions(dunnock_small PRIVATE DUNNOCK_AVX2_ALONE)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512vl -mavx512dq -mavx512bw)
  add_instruction_set(ssse3 "${base_files}" -mssse3)
  add_instruction_set(avx2 "${base_files}" ${avx2_flags})
  add_instruction_set(avx2_vnni "coded_gemm.cc;integer_gemm.cc" ${avx2_flags} -mavxvnni)
  add_instruction_set(avx512 "${base_files}" ${avx512_flags})
  add_instruction_set(avx512_vnni "coded_gemm.cc;integer_gemm.cc" ${avx512_flags} -mavx512vnni)
  add_instruction_set(avx512_bf16 "half_gemm.cc;lookup.cc;narrow_weights.cc" ${avx512_flags} -mavx512bf16 -mavx512vbmi)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Highway 1.0.3 does not compile without +crypto. We use none of those instructions, and CI checks that.
  add_instruction_set(neon "${base_files}" -march=armv8-a+crypto)
  add_instruction_set(neon_dot "coded_gemm.cc;half_gemm.cc;integer_gemm.cc" -march=armv8.2-a+crypto+dotprod+fp16)
  add_instruction_set(neon_i8mm "half_gemm.cc;integer_gemm.cc;narrow_weights.cc"
                      -march=armv8.2-a+crypto+dotprod+i8mm+bf16)
else()
  message(FATAL_ERROR "Dunnock runs on x86-64 and AArch64, not on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

# These are plain loops, which GCC vectorises only when it is told to.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT DUNNOCK_SANITIZE)
  set_source_files_properties(src/backends/cpu/elementwise.cc src/backends/cpu/integer.cc src/backends/cpu/integer_reduction.cc
                              src/backends/cpu/integer_softmax.cc src/backends/cpu/integer_winograd.cc
                              src/backends/cpu/stored_panels.cc src/eval/elementwise.cc src/eval/movement.cc src/ops/encodings.cc
                              PROPERTIES COMPILE_OPTIONS "-fvect-cost-model=dynamic;--param=vect-epilogues-nomask=0")
endif()
