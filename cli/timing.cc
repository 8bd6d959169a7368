// dunnock bench, dunnock profile
#include <chrono>
#include <fstream>

#include "inputs.h"
#include "json.h"
#include "output.h"

namespace dunnock::cli {
namespace {

constexpr int kMinRuns = 5;
constexpr int kMaxProfiledRuns = 1000;

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The kernel's record of this program's peak. That of getrusage() would include the process that started it.
int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

std::string node_list(const std::vector<std::string>& nodes) {
  constexpr size_t kMaxLength = 70;
  const std::string all = join(nodes);
  return all.size() > kMaxLength ? all.substr(0, kMaxLength) + "..." : all;
}

}  // namespace

void bench(const Arguments& arguments) {
  const int64_t idle_bytes = peak_resident_bytes();
  std::optional<Session> loaded;
  const double load = seconds_for([&] { loaded = open_session(arguments); });
  const Session& session = *loaded;
  const std::vector<Tensor> inputs = load_inputs(session.inputs(), arguments, true);
  const double first = seconds_for([&] { session.run(inputs); });

  std::vector<double> times;
  for (double total = 0; arguments.runs > 0 ? std::ssize(times) < arguments.runs
                                            : total < arguments.seconds || times.size() < kMinRuns;) {
    total += times.emplace_back(seconds_for([&] { session.run(inputs); }));
  }
  const int64_t peak_bytes = peak_resident_bytes();
  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  const double p99 = times[times.size() * 99 / 100];
  if (arguments.json) {
    return print_json({{"threads", session.threads()},
                       {"runs", times.size()},
                       {"load_seconds", load},
                       {"first_run_seconds", first},
                       {"min_seconds", times[0]},
                       {"median_seconds", median},
                       {"p99_seconds", p99},
                       {"peak_bytes", peak_bytes},
                       {"idle_bytes", idle_bytes}});
  }
  print_line("{} runs on {} thread(s)", times.size(), session.threads());
  print_table("lr", {{"load", format_seconds(load)},
                     {"first run", format_seconds(first)},
                     {"fastest", format_seconds(times[0])},
                     {"median", format_seconds(median)},
                     {"p99", format_seconds(p99)},
                     {"peak memory", format_bytes(peak_bytes)},
                     {"above idle", format_bytes(peak_bytes - idle_bytes)}});
}

void profile(const Arguments& arguments) {
  const Session session = open_session(arguments);
  const std::vector<Tensor> inputs = load_inputs(session.inputs(), arguments, true);
  const double peak = measure_peak_flops() * session.threads();
  session.run(inputs);
  const double fitting =
      std::clamp<double>(arguments.seconds / seconds_for([&] { session.run(inputs); }), 1, kMaxProfiledRuns);
  const std::vector<KernelRecord> records =
      session.profile(inputs, arguments.runs > 0 ? arguments.runs : static_cast<int>(fitting));
  KernelRecord total = {"total"};
  for (const KernelRecord& record : records) {
    total.seconds += record.seconds;
    total.flops += record.flops;
  }

  const auto rate = [](const KernelRecord& record) { return record.seconds > 0 ? record.flops / record.seconds : 0; };
  if (arguments.json) {
    Json kernels = json_of(records);
    for (size_t i = 0; i < records.size(); ++i) {
      kernels[i].update({{"seconds", records[i].seconds},
                         {"gflops", rate(records[i]) / 1e9},
                         {"share_of_peak", rate(records[i]) / peak}});
    }
    return print_json(
        {{"threads", session.threads()}, {"peak_flops", peak}, {"seconds", total.seconds}, {"kernels", kernels}});
  }
  std::vector<std::vector<std::string>> rows = {
      {"step", "us", "time", "GFLOP/s", "of peak", "backend", "kernel", "result", "nodes"}};
  const auto add_row = [&](const std::string& step, const KernelRecord& r) {
    rows.push_back({step, text("{:.1f}", r.seconds * 1e6), text("{:.1f}%", 100 * r.seconds / total.seconds),
                    r.flops > 0 ? text("{:.1f}", rate(r) / 1e9) : "",
                    r.flops > 0 ? text("{:.0f}%", 100 * rate(r) / peak) : "", r.backend, r.kernel, r.result,
                    node_list(r.nodes)});
  };
  for (const KernelRecord& record : records) add_row(std::to_string(record.step), record);
  add_row("", total);
  print_table("rrrrrllll", rows);
  print_line(
      "The measured peak of {} thread(s) is {:.0f} GFLOP/s. Winograd is credited with the direct algorithm's work.",
      session.threads(), peak / 1e9);
}

}  // namespace dunnock::cli
