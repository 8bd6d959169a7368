// Counts the process's allocations. It stays 0 under the sanitizer, which has allocation functions of its own.
#pragma once

#include <atomic>
#include <cstdint>

extern std::atomic<int64_t> allocations;
