#include "divergence.h"

#include <cmath>

#include "core/element.h"
#include "core/text.h"

namespace dunnock::cli {
namespace {

std::vector<std::string> outputs_of(std::span<const FileNode> nodes) {
  std::vector<std::string> names;
  for (const FileNode& node : nodes) names.append_range(node.outputs);
  return names;
}

}  // namespace

double error_of(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return INFINITY;
  const bool is_quantized = actual.dtype() == DType::i8 || actual.dtype() == DType::u8;
  if (!is_float(actual.dtype()) && !is_float(expected.dtype()) && !is_quantized && actual.dtype() != DType::i16)
    return to_vector<int64_t>(actual) == to_vector<int64_t>(expected) ? 0 : INFINITY;
  const std::vector<double> got = to_vector<double>(actual);
  const std::vector<double> wanted = to_vector<double>(expected);
  double largest = 0;
  double difference = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(wanted[i])) largest = std::max(largest, std::abs(wanted[i]));
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (!std::isfinite(got[i] - wanted[i])) return INFINITY;
    difference = std::max(difference, std::abs(got[i] - wanted[i]) - (is_quantized ? 1 : 0));
  }
  return largest > 0 ? difference / largest : difference;
}

NamedTensors DivergenceSearch::run(SessionOptions options, const std::vector<std::string>& names) const {
  options.outputs = names;
  options.placements = names == options_.outputs ? options.placements : placements_within(names, options.placements);
  const std::vector<Tensor> results = Session(model_, options).run(inputs_);
  NamedTensors named;
  for (size_t i = 0; i < names.size(); ++i) named[names[i]] = results[i];
  return named;
}

// A session refuses a glob that matches none of its nodes.
Placements DivergenceSearch::placements_within(const std::vector<std::string>& names, Placements placements) const {
  std::vector<FileNode> nodes;
  for (size_t i = 0; i < names.size() && !placements.empty(); ++i)
    std::ranges::move(model_.source().nodes_for(names[i]), std::back_inserter(nodes));
  std::erase_if(placements, [&](const auto& rule) {
    return std::ranges::none_of(nodes, [&](const FileNode& node) { return matches_glob(node.name, rule.first); });
  });
  return placements;
}

BackendOptions options_for(const SessionOptions& options, std::span<const std::string> backends) {
  BackendOptions own = options.backend_options;
  std::erase_if(own, [&](const auto& option) {
    return !std::ranges::contains(backends, option.first.substr(0, option.first.find('.')));
  });
  return own;
}

NamedTensors DivergenceSearch::baseline(const std::string& backend, const std::vector<std::string>& names) const {
  SessionOptions options = {
      .threads = options_.threads, .backends = {backend}, .optimize = false, .adapter = options_.adapter};
  options.backend_options = options_for(options_, options.backends);
  return run(options, names);
}

bool DivergenceSearch::diverges(const std::string& tensor) {
  if (!expected_.contains(tensor)) return false;
  if (!errors_.contains(tensor)) errors_[tensor] = error_of(results({tensor})[tensor], expected_[tensor]);
  return errors_[tensor] > tolerance_;
}

// Making a tensor an output stops rewrites and fusions across it, so each is tried alone. A fault usually lasts, which
// lets the search halve the nodes. It ends only at a node whose own inputs agree.
std::optional<std::string> DivergenceSearch::earlier_than(const std::string& tensor) {
  const std::vector<FileNode> nodes = model_.source().nodes_for(tensor);
  const std::vector<std::string> earlier = outputs_of(std::span(nodes).first(nodes.size() - 1));
  for (size_t left = (earlier.size() + 1) / 2; left > 1; left = (left + 1) / 2) {
    if (diverges(earlier[earlier.size() - left])) return earlier[earlier.size() - left];
  }
  for (const std::string& input : nodes.back().inputs) {
    if (std::ranges::contains(earlier, input) && diverges(input)) return input;
  }
  return std::nullopt;
}

// The passes join in one by one, on `ref`, so that no fast kernel has a part.
void DivergenceSearch::blame(Divergence& found) const {
  const auto diverges_without = [&](std::vector<std::string> skipped) {
    skipped.append_range(options_.skipped_passes);
    const SessionOptions plain = {.backends = {"ref"}, .adapter = options_.adapter, .skipped_passes = skipped};
    return error_of(run(plain, {found.tensor})[found.tensor], expected_.at(found.tensor)) > tolerance_;
  };
  const std::vector<std::string> passes = pass_names();
  if (diverges_without({}) && !diverges_without(passes)) {
    found.pass = *std::ranges::partition_point(passes, [&](const std::string& pass) {
      return !diverges_without({std::ranges::find(passes, pass) + 1, passes.end()});
    });
    return;
  }
  SessionOptions options = options_;
  options.outputs = {found.tensor};
  options.placements = placements_within(options.outputs, options.placements);
  for (const KernelRecord& record : Session(model_, options).profile(inputs_, 1)) {
    if (std::ranges::contains(record.nodes, found.node.name))
      found.kernels.push_back(text("{} on {}", record.kernel, record.backend));
  }
}

std::optional<Divergence> DivergenceSearch::trace_back(const std::string& tensor, const std::string& backend) {
  const std::vector<FileNode> nodes = model_.source().nodes_for(tensor);
  if (nodes.empty()) return std::nullopt;
  std::vector<std::string> names = outputs_of(nodes);
  if (!std::ranges::contains(names, tensor)) names.push_back(tensor);
  expected_ = baseline(backend, names);
  errors_.clear();
  // Most faults show with all tensors as outputs too, and then the first in the file's order is known at once.
  NamedTensors all = results(names);
  const auto first = std::ranges::find_if(names, [&](const std::string& name) {
    return error_of(all[name], expected_[name]) > tolerance_ && diverges(name);
  });
  std::string current = first != names.end() ? *first : tensor;
  if (!diverges(current)) return std::nullopt;
  while (const std::optional<std::string> earlier = earlier_than(current)) current = *earlier;
  Divergence found = {model_.source().nodes_for(current).back(), current, errors_[current]};
  blame(found);
  return found;
}

}  // namespace dunnock::cli
