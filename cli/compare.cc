// dunnock compare
#include <set>
#include <utility>

#include "core/check.h"
#include "divergence.h"
#include "inputs.h"
#include "json.h"
#include "output.h"
#include "runtime/backend_list.h"

namespace dunnock::cli {
namespace {

namespace fs = std::filesystem;

// As ONNX's tests name it, or as `dunnock run -o` does. Empty if there is none.
fs::path recorded_file(const fs::path& folder, std::string_view kind, size_t index, const std::string& name) {
  for (const std::string& file :
       {text("{}_{}.pb", kind, index), file_stem_for(name) + ".npy", text("{}_{}.npy", kind, index)}) {
    if (!folder.empty() && fs::exists(folder / file)) return folder / file;
  }
  return {};
}

std::set<fs::path> cases_in(const fs::path& folder) {
  require(fs::is_directory(folder), "{}: there is no such folder", folder.string());
  std::set<fs::path> cases;
  for (const fs::path& entry : fs::directory_iterator(folder)) {
    if (entry.filename().string().starts_with("test_data_set_")) cases.insert(entry);
  }
  return cases.empty() ? std::set{folder} : cases;
}

class Comparison {
 public:
  explicit Comparison(const Arguments& arguments)
      : arguments_(arguments),
        options_(arguments.session),
        model_(Model::load(arguments.model)),
        tolerance_(arguments.tolerance.value_or(options_.precision == "fp32" ? 1e-3 : 0.05)) {
    model_ = model_.with_signature(std::exchange(options_.signature, {}));
    for (size_t i = 0; arguments.session.outputs.empty() && i < model_.outputs().size(); ++i)
      options_.outputs.push_back(model_.outputs()[i].name);
    // A backend that is passed over would make any comparison succeed.
    for (const std::vector<std::string>& backends : {options_.backends, {arguments.against}}) {
      const SessionOptions options = {.backends = backends, .backend_options = options_for(options_, backends)};
      const std::vector<std::string> missing = BackendList(options, 1).unavailable;
      require(missing.empty(), "{}", join(missing, "; "));
    }
  }

  // The folder is empty for a comparison with a backend.
  Json run(const fs::path& folder) {
    DivergenceSearch search(model_, options_, inputs_from(folder), tolerance_);
    const NamedTensors actual = search.results(options_.outputs);
    const NamedTensors expected =
        folder.empty() ? search.baseline(arguments_.against, options_.outputs) : outputs_from(folder);
    Json report = {{"baseline", folder.empty() ? arguments_.against : folder.string()},
                   {"tolerance", tolerance_},
                   {"agrees", true},
                   {"outputs", Json::array()},
                   {"divergence", nullptr}};
    std::vector<std::vector<std::string>> rows;
    std::optional<std::string> first;
    for (const std::string& name : options_.outputs) {
      const Tensor& own = actual.at(name);
      const double error = error_of(own, expected.at(name));
      report["outputs"].push_back({{"name", name}, {"error", error}, {"agrees", error <= tolerance_}});
      rows.push_back({name, to_string(own.type()),
                      own.shape() == expected.at(name).shape() ? text("error {:.1e}", error)
                                                               : text("not {}", expected.at(name).type()),
                      error <= tolerance_ ? "agrees" : "DIVERGES"});
      if (error > tolerance_ && !first) first = name;
    }
    say("Against {}, within {:g}", report["baseline"].get<std::string>(), tolerance_);
    if (!arguments_.json) print_table("llll", rows);
    if (first) report.update({{"agrees", false}, {"divergence", explain(search, *first, folder)}});
    return report;
  }

 private:
  template <class... Args>
  void say(std::string_view pattern, const Args&... words) const {
    if (!arguments_.json) print_line(pattern, words...);
  }

  std::vector<Tensor> inputs_from(const fs::path& folder) const {
    Arguments own = arguments_;
    for (size_t i = 0; arguments_.inputs.empty() && i < model_.inputs().size(); ++i) {
      const std::string& name = model_.inputs()[i].name;
      if (const fs::path file = recorded_file(folder, "input", i, name); !file.empty())
        own.inputs.push_back(text("{}={}", name, file.string()));
    }
    return load_inputs(model_.inputs(), own, folder.empty());
  }

  NamedTensors outputs_from(const fs::path& folder) const {
    NamedTensors all;
    for (const std::string& name : options_.outputs) {
      const size_t index = std::ranges::find(model_.outputs(), name, &TensorInfo::name) - model_.outputs().begin();
      const fs::path file = recorded_file(folder, "output", index, name);
      require(!file.empty(), "{}: it has neither {}.npy nor output_{}.pb", folder.string(), file_stem_for(name), index);
      all[name] = load_file(file, {name}, {}).tensor;
    }
    return all;
  }

  // For when our own reference disagrees with the recording too.
  std::optional<Divergence> first_recorded(const DivergenceSearch& search, const std::string& output,
                                           const fs::path& folder) const {
    for (const FileNode& node : model_.source().nodes_for(output)) {
      for (const std::string& name : node.outputs) {
        const fs::path file = folder / (file_stem_for(name) + ".npy");
        if (name != output && !fs::exists(file)) continue;
        const double error =
            error_of(search.results({name})[name], name == output ? outputs_from(folder)[name] : load_npy(file));
        if (error > tolerance_) return Divergence{node, name, error};
      }
    }
    return std::nullopt;
  }

  Json explain(DivergenceSearch& search, const std::string& output, const fs::path& folder) const {
    std::optional<Divergence> found = search.trace_back(output, arguments_.against);
    const bool is_ours = found.has_value();
    if (!found && !folder.empty()) found = first_recorded(search, output, folder);
    if (!found) return nullptr;
    say("The first {}node that diverges is '{}' ({}), by {:.1e} in '{}'.", is_ours ? "" : "recorded ", found->node.name,
        found->node.type, found->error, found->tensor);
    if (!found->pass.empty()) say("The pass {0} is responsible. --skip-pass {0} leaves it out.", found->pass);
    if (!found->kernels.empty()) say("No pass is responsible. The node runs as {}.", join(found->kernels));
    if (!is_ours)
      say("The plain reference gives the same, so no pass or kernel is responsible. Check the inputs, or record inner "
          "tensors too.");
    return {{"node", found->node.name},
            {"op_type", found->node.type},
            {"tensor", found->tensor},
            {"error", found->error},
            {"pass", found->pass.empty() ? Json() : Json(found->pass)},
            {"kernels", found->kernels}};
  }

  const Arguments& arguments_;
  SessionOptions options_;
  Model model_;
  double tolerance_;
};

}  // namespace

void compare(const Arguments& arguments) {
  Comparison comparison(arguments);
  Json cases = Json::array();
  for (const fs::path& folder : arguments.expected.empty() ? std::set<fs::path>{""} : cases_in(arguments.expected))
    cases.push_back(comparison.run(folder));
  const bool agrees = std::ranges::all_of(cases, [](const Json& one) { return one["agrees"].get<bool>(); });
  if (arguments.json) print_json({{"agrees", agrees}, {"cases", cases}});
  require(agrees, "{}: the results diverge", arguments.model);
}

}  // namespace dunnock::cli
