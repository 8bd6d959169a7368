// dunnock devices
#include "commands.h"
#include "json.h"
#include "output.h"

namespace dunnock::cli {

void list_devices(const Arguments& arguments) {
  const std::vector<Device> all = devices();
  const double flops = measure_peak_flops();
  const double bandwidth = measure_memory_bandwidth();
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows;
  for (const Device& device : all) {
    const std::vector<std::string>& sets = device.instruction_sets;
    list.push_back({{"backend", device.backend},
                    {"description", device.description},
                    {"instruction_sets", sets},
                    {"available", device.is_available}});
    rows.push_back(
        {device.backend, device.description + (sets.empty() ? "" : text("; using {} of {}", sets[0], join(sets)))});
  }
  if (arguments.json)
    return print_json({{"devices", list}, {"peak_flops", flops}, {"memory_bytes_per_second", bandwidth}});
  print_line("Backends");
  print_table("ll", rows);
  print_line("One core does {:.0f} GFLOP/s in fp32, and reads memory at {:.1f} GB/s.", flops / 1e9, bandwidth / 1e9);
}

}  // namespace dunnock::cli
