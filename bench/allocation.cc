// Packs MiniMalloc's problems, checks each answer, and prints a table.
// Usage: dunnock_allocation NAME.CAPACITY.csv ...
#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "plan/offsets.h"

namespace {

using dunnock::ArenaBuffer;

std::vector<ArenaBuffer> read_problem(const std::filesystem::path& path) {
  std::vector<ArenaBuffer> buffers;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    ArenaBuffer b;
    if (std::sscanf(line.c_str(), "%*d,%" SCNd64 ",%" SCNd64 ",%" SCNd64, &b.steps.begin, &b.steps.end, &b.bytes) == 3)
      buffers.push_back(b);
  }
  // A plan's steps are consecutive numbers.
  std::vector<int64_t> times;
  for (const ArenaBuffer& buffer : buffers) times.insert(times.end(), {buffer.steps.begin, buffer.steps.end});
  std::ranges::sort(times);
  const auto step = [&](int64_t time) { return std::ranges::lower_bound(times, time) - times.begin(); };
  for (ArenaBuffer& buffer : buffers) buffer.steps = {step(buffer.steps.begin), step(buffer.steps.end)};
  return buffers;
}

bool is_valid(const std::vector<ArenaBuffer>& buffers, int64_t size) {
  return std::ranges::all_of(buffers, [&](const ArenaBuffer& a) {
    return a.offset + a.bytes <= size && std::ranges::none_of(buffers, [&](const ArenaBuffer& b) {
             return &a != &b && a.steps.begin < b.steps.end && b.steps.begin < a.steps.end &&
                    a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
           });
  });
}

}  // namespace

int main(int count, char** words) {
  std::puts("| Problem | Buffers | Size / capacity | ms |\n|---|--:|--:|--:|");
  for (const std::filesystem::path path : std::span(words, count).subspan(1)) {
    std::vector<ArenaBuffer> buffers = read_problem(path);
    const int64_t capacity = std::atoll(path.stem().extension().c_str() + 1);
    const auto start = std::chrono::steady_clock::now();
    const int64_t size = dunnock::pack_offsets(buffers, capacity);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (buffers.empty() || !is_valid(buffers, size)) return 1;
    std::printf("| %s | %zu | %.3f | %.0f |\n", path.stem().stem().c_str(), buffers.size(),
                static_cast<double>(size) / static_cast<double>(capacity), time.count());
  }
}
