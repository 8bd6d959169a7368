# Compiles src/backends/cpu/simd/ once for each instruction set, each time into a namespace of that name.
# src/backends/cpu/instruction_set.cc lists the same sets, and checks for the same features.
file(GLOB simd_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cpu/simd/*.cc)

function(add_instruction_set name)
  add_library(dunnock_${name} OBJECT ${simd_sources})
  target_link_libraries(dunnock_${name} PRIVATE dunnock_internal)
  target_compile_definitions(dunnock_${name} PRIVATE DUNNOCK_ISA=${name} HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES
                             HWY_IS_DEBUG_BUILD=0)
  target_compile_options(dunnock_${name} PRIVATE ${ARGN})
  if(DUNNOCK_FUZZ)
    # Tracing the comparisons of inner loops slows the fuzzer, and tells it nothing.
    target_compile_options(dunnock_${name} PRIVATE -fno-sanitize=fuzzer-no-link)
  endif()
  target_sources(dunnock PRIVATE $<TARGET_OBJECTS:dunnock_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2)
  add_instruction_set(ssse3 -mssse3)
  add_instruction_set(avx2 ${avx2_flags})
  add_instruction_set(avx512 ${avx2_flags} -mavx512f -mavx512vl -mavx512dq -mavx512bw)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Highway 1.0.3 does not compile without +crypto. We use none of those instructions, and CI checks that.
  add_instruction_set(neon -march=armv8-a+crypto)
else()
  message(FATAL_ERROR "Dunnock runs on x86-64 and AArch64, not on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

# These are plain loops, which GCC vectorises only at -O3.
set_source_files_properties(src/backends/cpu/elementwise.cc src/backends/cpu/integer.cc
                            PROPERTIES COMPILE_OPTIONS $<$<NOT:$<BOOL:${DUNNOCK_SANITIZE}>>:-O3>)
