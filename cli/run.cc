// dunnock run
#include <numeric>
#include <set>

#include "core/check.h"
#include "core/element.h"
#include "inputs.h"
#include "json.h"
#include "media/labels.h"
#include "output.h"

namespace dunnock::cli {
namespace {

// A longer output is summarised.
constexpr size_t kMaxListedValues = 16;
constexpr int64_t kMaxRankedRows = 16;

std::filesystem::path file_for(const std::string& folder, const std::string& name, std::set<std::string>& used) {
  const std::string stem = file_stem_for(name);
  std::string unique = stem;
  for (int copy = 2; !used.insert(unique).second; ++copy) unique = text("{}_{}", stem, copy);
  return std::filesystem::path(folder) / (unique + ".npy");
}

// The labels that belong to the last axis of a tensor, if any do. Many lists start with a background class.
std::span<const std::string> labels_for(const Tensor& tensor, std::span<const std::string> labels) {
  const int64_t classes = tensor.shape().empty() ? 0 : tensor.shape().back();
  const bool has_background = !labels.empty() && std::ssize(labels) == classes + 1 && labels[0].contains("ackground");
  if (has_background) labels = labels.subspan(1);
  return std::ssize(labels) == classes && tensor.elements() <= classes * kMaxRankedRows ? labels : labels.first(0);
}

Json rank_classes(std::span<const double> scores, std::span<const std::string> labels, size_t count) {
  std::vector<size_t> order(scores.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return std::isnan(scores[i]) ? -HUGE_VAL : scores[i]; });
  order.resize(std::min(count, order.size()));
  Json top = Json::array();
  for (const size_t i : order) top.push_back({{"index", i}, {"label", labels[i]}, {"score", scores[i]}});
  return top;
}

Json summarize(const std::string& name, const Tensor& tensor, std::span<const std::string> labels, int top) {
  Json summary = json_of(TensorInfo{name, tensor.dtype(), tensor.shape()});
  const std::vector<double> values = to_vector<double>(tensor);
  if (values.size() <= kMaxListedValues) {
    summary["values"] = is_float(tensor.dtype()) ? Json(values) : Json(to_vector<int64_t>(tensor));
  } else {
    summary["min"] = std::ranges::min(values);
    summary["max"] = std::ranges::max(values);
    summary["mean"] = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  }
  for (size_t first = 0; !labels.empty() && first < values.size(); first += labels.size()) {
    summary["top"].push_back(rank_classes(std::span(values).subspan(first, labels.size()), labels, top));
  }
  return summary;
}

void print_summary(const Json& summary, const Tensor& tensor) {
  const auto show = [](const Json& number) {
    return number.is_number_float() ? text("{:.6g}", number.get<double>()) : number.dump();
  };
  const std::string content = summary.contains("values") ? join(summary["values"], " ", show)
                                                         : text("min {}, max {}, mean {}", show(summary["min"]),
                                                                show(summary["max"]), show(summary["mean"]));
  const std::string file = summary.contains("file") ? "  -> " + summary["file"].get<std::string>() : "";
  print_line("{}  {}  {}{}", summary["name"].get<std::string>(), tensor.type(), content, file);
  for (const Json& ranking : summary.value("top", Json::array())) {
    std::vector<std::vector<std::string>> rows;
    for (const Json& entry : ranking)
      rows.push_back({show(entry["score"]), show(entry["index"]), entry["label"].get<std::string>()});
    print_table("rrl", rows);
  }
}

}  // namespace

Session open_session(const Arguments& arguments) {
  Session session(arguments.model, arguments.session);
  for (const std::string& line : session.unavailable_backends()) std::cerr << "dunnock: " << printable(line) << '\n';
  return session;
}

void run(const Arguments& arguments) {
  const Session session = open_session(arguments);
  const std::vector<std::string> labels =
      arguments.labels.empty() ? std::vector<std::string>() : media::load_labels(arguments.labels);
  const std::vector<Tensor> results = session.run(load_inputs(session.inputs(), arguments, false));

  const std::string& folder = arguments.output_folder;
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  require(!error, "{}: cannot make the folder: {}", folder, error.message());
  std::set<std::string> stems;
  Json summaries = Json::array();
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = session.outputs()[i].name;
    summaries.push_back(summarize(name, results[i], labels_for(results[i], labels), arguments.top));
    if (!folder.empty()) {
      const std::filesystem::path file = file_for(folder, name, stems);
      save_npy(file, results[i]);
      summaries.back()["file"] = file.string();
    }
    if (!arguments.json) print_summary(summaries.back(), results[i]);
  }
  if (arguments.json) print_json({{"outputs", summaries}});
  const auto is_labelled = [&](const Tensor& result) { return !labels_for(result, labels).empty(); };
  require(labels.empty() || std::ranges::any_of(results, is_labelled),
          "{}: no output is a list of {} scores, one for each label", arguments.labels, labels.size());
}

}  // namespace dunnock::cli
