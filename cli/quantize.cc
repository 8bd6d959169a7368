// dunnock quantize
#include "core/progress.h"
#include "json.h"
#include "output.h"
#include "samples.h"

namespace dunnock::cli {
namespace {

constexpr size_t kListedNodes = 10;

std::string percent(double share) {
  return text("{:.2f}%", 100 * share);
}

void print_report(const QuantizeReport& report, const Arguments& arguments) {
  const std::string& mode = arguments.quantization.mode;
  const auto kept = std::ranges::count_if(report.nodes, [&](const QuantizedNode& node) { return node.form != mode; });
  print_line("Wrote {}, from {} sample(s)", arguments.output_file, report.samples);
  print_table("lrr", {{"", "before", "after"},
                      {"size", format_bytes(report.bytes_before), format_bytes(report.bytes_after)},
                      {"time", format_seconds(report.seconds_before), format_seconds(report.seconds_after)},
                      {"error", "", percent(report.error)}});
  print_line("{} of {} nodes have more bits than {}. With none, the error is {}; the bound is {}.", kept,
             report.nodes.size(), mode, percent(report.error_of_all), percent(report.max_error));
  std::vector<std::vector<std::string>> rows = {{"damage", "form", "operator", "node"}};
  for (const QuantizedNode& node : std::span(report.nodes).first(std::min(report.nodes.size(), kListedNodes))) {
    rows.push_back({percent(node.damage), node.form, node.op_type, node.name});
  }
  print_table("rlll", rows);
}

Json json_of_report(const QuantizeReport& report) {
  Json nodes = Json::array();
  for (const QuantizedNode& node : report.nodes) {
    nodes.push_back({{"name", node.name}, {"op_type", node.op_type}, {"form", node.form}, {"damage", node.damage}});
  }
  return {{"samples", report.samples},
          {"bytes_before", report.bytes_before},
          {"bytes_after", report.bytes_after},
          {"seconds_before", report.seconds_before},
          {"seconds_after", report.seconds_after},
          {"max_error", report.max_error},
          {"error", report.error},
          {"error_of_all", report.error_of_all},
          {"nodes", nodes}};
}

QuantizeReport quantize_with_bar(const Arguments& arguments) {
  const Model model = Model::load(arguments.model).with_signature(arguments.session.signature);
  const Samples samples = open_samples(model.inputs(), arguments);
  ProgressBar bar;
  QuantizeOptions options = arguments.quantization;
  options.on_progress = [&](std::string_view stage, int64_t done, int64_t total) {
    bar.show(stage, done, total > 0 ? total : samples.count);
  };
  return quantize(model, arguments.output_file, samples.next, options);
}

}  // namespace

void quantize_model(const Arguments& arguments) {
  const QuantizeReport report = quantize_with_bar(arguments);
  arguments.json ? print_json(json_of_report(report)) : print_report(report, arguments);
}

}  // namespace dunnock::cli
