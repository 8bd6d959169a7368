#include "memory_report.h"

#include "output.h"

namespace dunnock::cli {
namespace {

struct Share {
  const char* key;
  const char* label;
  int64_t MemoryReport::* bytes;
};

constexpr Share kShares[] = {{"weights", "weights", &MemoryReport::weights},
                             {"state", "trained weights and their state", &MemoryReport::state},
                             {"arena", "arena", &MemoryReport::arena},
                             {"scratch", "scratch", &MemoryReport::scratch},
                             {"window", "streamed weights of one step", &MemoryReport::window},
                             {"data", "inputs, results and batches", &MemoryReport::data},
                             {"loading", "more while loading", &MemoryReport::loading},
                             {"program", "program", &MemoryReport::program},
                             {"total", "in all", &MemoryReport::total},
                             {"tables", "tables that stay in the file", &MemoryReport::tables},
                             {"device", "on devices", &MemoryReport::device},
                             {"streamed", "streamed in each run", &MemoryReport::streamed},
                             {"swapped", "swapped in each run", &MemoryReport::swapped}};

}  // namespace

void print_memory(const MemoryReport& memory) {
  std::vector<std::vector<std::string>> rows;
  for (const Share& share : kShares) {
    if (memory.*share.bytes > 0) rows.push_back({share.label, format_bytes(memory.*share.bytes)});
  }
  if (memory.micro_batches > 1) rows.push_back({"micro-batches", std::to_string(memory.micro_batches)});
  if (memory.recomputed_steps > 0) rows.push_back({"steps that run again", std::to_string(memory.recomputed_steps)});
  print_line("Memory");
  print_table("lr", rows);
}

Json json_of_memory(const MemoryReport& memory) {
  Json all = {{"peak_live", memory.peak_live},
              {"enlarged_weights", memory.enlarged_weights},
              {"micro_batches", memory.micro_batches},
              {"recomputed_steps", memory.recomputed_steps}};
  for (const Share& share : kShares) all[share.key] = memory.*share.bytes;
  return all;
}

}  // namespace dunnock::cli
