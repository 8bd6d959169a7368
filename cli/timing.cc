// dunnock bench, dunnock profile
#include <chrono>
#include <fstream>

#include "formats/language_model.h"
#include "inputs.h"
#include "json.h"
#include "output.h"
#include "profile_report.h"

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

Profile profile_session(const Arguments& arguments) {
  const Session session = open_session(arguments);
  const std::vector<Tensor> inputs = load_inputs(session.inputs(), arguments, true);
  session.run(inputs);
  const double fitting =
      std::clamp<double>(arguments.seconds / seconds_for([&] { session.run(inputs); }), 1, kMaxProfiledRuns);
  Profile found = {arguments.model, session.threads(),
                   session.profile(inputs, arguments.runs > 0 ? arguments.runs : static_cast<int>(fitting))};
  std::vector<TensorType> types;
  std::ranges::transform(inputs, std::back_inserter(types), &Tensor::type);
  if (!arguments.html.empty()) found.edges = session.inspect(types).edges;
  return found;
}

Profile profile_decoder(const Arguments& arguments) {
  const Decoder decoder(arguments.model, generator_options(arguments));
  const GenerationArguments& given = arguments.generation;
  return {arguments.model, decoder.threads(),
          decoder.profile(given.positions, given.past, arguments.runs > 0 ? arguments.runs : kMinRuns)};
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
  report_profile(arguments.model.ends_with(".toml")      ? profile_recipe(arguments)
                 : LanguageModel::is_at(arguments.model) ? profile_decoder(arguments)
                                                         : profile_session(arguments),
                 arguments);
}

}  // namespace dunnock::cli
