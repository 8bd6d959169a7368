# Cross-compiles for 64-bit Arm Linux, with the compiler that `make cross` installs, or else with one in PATH.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(cross_folder $ENV{HOME}/.cache/dunnock/aarch64/bin)
find_program(CMAKE_CXX_COMPILER NAMES aarch64-conda-linux-gnu-g++ aarch64-linux-gnu-g++ HINTS ${cross_folder} REQUIRED)
find_program(CMAKE_C_COMPILER NAMES aarch64-conda-linux-gnu-gcc aarch64-linux-gnu-gcc HINTS ${cross_folder} REQUIRED)
# A board's own C++ runtime is likely older.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc")
if(DUNNOCK_STATIC)
  # The command line's libraries are Debian's packages for arm64, and so is its C library.
  set(CMAKE_CXX_FLAGS_INIT "--sysroot=/ -idirafter /usr/include/aarch64-linux-gnu -B/usr/lib/aarch64-linux-gnu")
  set(ENV{PKG_CONFIG_LIBDIR} /usr/lib/aarch64-linux-gnu/pkgconfig:/usr/share/pkgconfig)
endif()
