#include "profile_report.h"

#include "core/write_file.h"
#include "json.h"
#include "output.h"

namespace dunnock::cli {
namespace {

// In the Trace Event format, which Chrome and Perfetto read. Each backend has a track.
std::string trace_of(const Profile& profile) {
  Json events = Json::array();
  const auto name_track = [&](const char* kind, size_t track, const std::string& name) {
    events.push_back({{"name", kind}, {"ph", "M"}, {"pid", 1}, {"tid", track}, {"args", {{"name", name}}}});
  };
  name_track("process_name", 0, profile.title);
  std::vector<std::string> backends;
  double now = 0;
  for (const KernelRecord& record : profile.kernels) {
    const size_t track = std::ranges::find(backends, record.backend) - backends.begin() + 1;
    if (track > backends.size()) name_track("thread_name", track, backends.emplace_back(record.backend));
    // Whole nanoseconds, so that rounding cannot make neighbours overlap.
    const double nanoseconds = std::round(record.seconds * 1e9);
    events.push_back({{"name", record.kernel},
                      {"cat", record.backend},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", track},
                      {"ts", now / 1e3},
                      {"dur", nanoseconds / 1e3},
                      {"args", json_of(record)}});
    events.push_back(
        {{"name", "arena"}, {"ph", "C"}, {"pid", 1}, {"ts", now / 1e3}, {"args", {{"live_bytes", record.live_bytes}}}});
    now += nanoseconds;
  }
  return Json{{"traceEvents", events}, {"displayTimeUnit", "ns"}}.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void print_profile(const Profile& profile, const Arguments& arguments) {
  const std::vector<KernelRecord>& records = profile.kernels;
  const double peak = profile.peak_flops;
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
        {{"threads", profile.threads}, {"peak_flops", peak}, {"seconds", total.seconds}, {"kernels", kernels}});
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
      profile.threads, peak / 1e9);
}

}  // namespace

double Profile::seconds() const {
  double sum = 0;
  for (const KernelRecord& record : kernels) sum += record.seconds;
  return sum;
}

std::string node_list(const std::vector<std::string>& nodes) {
  size_t length = 70;
  const std::string all = join(nodes);
  while (length < all.size() && (all[length] & 0xc0) == 0x80) ++length;
  return all.size() > length ? all.substr(0, length) + "..." : all;
}

void report_profile(Profile profile, const Arguments& arguments) {
  profile.peak_flops = measure_peak_flops() * profile.threads;
  if (!arguments.trace.empty()) write_file(arguments.trace, {trace_of(profile)});
  if (!arguments.html.empty()) write_file(arguments.html, {profile_page(profile, measure_memory_bandwidth())});
  print_profile(profile, arguments);
}

}  // namespace dunnock::cli
