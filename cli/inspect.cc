// dunnock inspect
#include <map>
#include <set>

#include "core/check.h"
#include "core/write_file.h"
#include "inputs.h"
#include "json.h"
#include "memory_report.h"
#include "output.h"

namespace dunnock::cli {
namespace {

struct Findings {
  std::vector<std::string> signatures;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<std::string> blockers;
  std::optional<PlanReport> plan;
  std::vector<WeightInfo> weights;
};

Findings examine(const Arguments& arguments) {
  const Model model = Model::load(arguments.model).with_signature(arguments.session.signature);
  Findings found = {model.signatures(), shaped_inputs(model.inputs(), arguments), model.outputs()};
  if (arguments.session.outputs.empty()) found.blockers = model.blockers();
  if (!found.blockers.empty()) return found;
  try {
    found.weights = list_weights(model);
  } catch (const Error&) {
    if (arguments.weights) throw;  // A model that cannot be trained may still run.
  }
  try {
    std::vector<TensorType> types;
    for (const TensorInfo& input : found.inputs) {
      if (const std::optional<TensorType> type = concrete_type(input)) types.push_back(*type);
    }
    if (types.size() < found.inputs.size()) {
      found.outputs = Session(model, arguments.session).outputs();
      return found;
    }
    found.plan = Session::inspect(model, arguments.session, types);
    if (!arguments.session.outputs.empty()) found.outputs.clear();
    for (const std::string& name : arguments.session.outputs) found.outputs.push_back({name, DType::f32, {}, false});
    const bool is_fixed = std::ranges::all_of(model.inputs(), &TensorInfo::is_concrete);
    for (size_t i = 0; i < found.plan->outputs.size(); ++i) {
      TensorInfo& output = found.outputs[i];
      if (is_fixed || !output.has_shape)
        output = {output.name, found.plan->outputs[i].dtype, found.plan->outputs[i].shape, true, output.quantization};
    }
  } catch (const Unsupported& error) {
    found.blockers.emplace_back(error.what());
  }
  return found;
}

void print_tensors(std::string_view title, const std::vector<TensorInfo>& tensors,
                   const std::vector<TensorType>& planned = {}) {
  std::vector<std::vector<std::string>> rows;
  for (size_t i = 0; i < tensors.size(); ++i) {
    rows.push_back({tensors[i].name, to_string(tensors[i]),
                    i < planned.size() && !tensors[i].is_concrete() ? text("here {}", planned[i]) : ""});
  }
  print_line("{}", title);
  print_table("lll", rows);
}

// Each run of kernels on one backend, for one reason, makes a line. So does each tensor between backends.
void print_split(const PlanReport& plan) {
  std::vector<std::vector<std::string>> rows;
  std::set<std::string> listed;
  for (const KernelRecord& record : plan.kernels) {
    if (record.backend == "core") continue;
    if (rows.empty() || rows.back()[0] != record.backend || rows.back()[1] != record.fallback_reason) {
      rows.push_back({record.backend, record.fallback_reason, ""});
      listed.clear();
    }
    for (const std::string& node : record.nodes) {
      if (listed.insert(node).second) rows.back()[2] += text("{}'{}'", listed.size() > 1 ? ", " : "", node);
    }
  }
  if (rows.size() == 1 && rows[0][1].empty()) rows.clear();
  for (const auto& row : rows)
    print_line("  {} runs on {}{}", row[2], row[0], row[1].empty() ? "" : ", after " + row[1]);
  if (plan.edges.empty()) return;
  rows.clear();
  const auto side = [](const std::string& name, const std::string& backend) {
    return backend.empty() ? text("'{}'", name) : text("{} '{}'", backend, name);
  };
  for (const EdgeRecord& e : plan.edges)
    rows.push_back({e.strategy, format_bytes(e.bytes), "in " + e.memory,
                    text("{} -> {}", side(e.from, e.from_backend), side(e.to, e.to_backend))});
  print_line("Edges");
  print_table("lrll", rows);
}

void print_plan(const PlanReport& plan) {
  std::map<std::pair<std::string, std::string>, int> counts;
  double flops = 0;
  for (const KernelRecord& record : plan.kernels) {
    ++counts[{record.backend, record.kernel}];
    flops += record.flops;
  }
  std::vector<std::vector<std::string>> rows;
  for (const auto& [kind, count] : counts) rows.push_back({kind.first, std::to_string(count), kind.second});
  print_line("Placement");
  print_table("lrl", rows);
  print_split(plan);
  if (!plan.is_complete) print_line("  A shape or a branch depends on data here, so the rest is planned during a run.");
  print_memory(plan.memory);
  print_line("Arithmetic: {:.1f} MFLOP", flops * static_cast<double>(plan.memory.micro_batches) / 1e6);
}

void print_weights(const std::vector<WeightInfo>& weights, bool lists_all) {
  int64_t tensors = 0;
  int64_t numbers = 0;
  std::vector<std::vector<std::string>> rows;
  for (const WeightInfo& weight : weights) {
    const bool is_trainable = weight.role == "weight" || weight.role == "bias";
    tensors += is_trainable ? 1 : 0;
    numbers += is_trainable ? weight.type.elements() : 0;
    rows.push_back({weight.name, to_string(weight.type), weight.role, weight.nodes[0]});
  }
  if (!weights.empty())
    print_line("Trainable weights: {} numbers in {} tensors{}", numbers, tensors,
               lists_all ? "" : "; --weights lists them");
  if (lists_all) print_table("llll", rows);
}

void print_findings(const Findings& found, const Arguments& arguments) {
  if (!found.signatures.empty()) print_line("Signatures: {}", join(found.signatures));
  print_tensors("Inputs", found.inputs);
  print_tensors("Outputs", found.outputs, found.plan ? found.plan->outputs : std::vector<TensorType>());
  print_weights(found.weights, arguments.weights);
  if (!found.blockers.empty()) print_line("Blockers");
  for (const std::string& blocker : found.blockers) print_line("  {}", blocker);
  if (found.plan) {
    print_plan(*found.plan);
    if (arguments.graph) std::cout << "Graph\n" << printable(found.plan->text, true);
  } else if (found.blockers.empty()) {
    print_line("Give the open input shapes with --shape to see placement and memory.");
  }
}

}  // namespace

void inspect(const Arguments& arguments) {
  if (arguments.model.ends_with(".toml")) return inspect_recipe(arguments);
  const Findings found = examine(arguments);
  if (arguments.json) {
    Json report = {{"signatures", found.signatures},
                   {"inputs", json_of(found.inputs)},
                   {"outputs", json_of(found.outputs)},
                   {"blockers", found.blockers},
                   {"weights", Json::array()}};
    for (const WeightInfo& weight : found.weights) {
      Json& entry =
          report["weights"].emplace_back(json_of(TensorInfo{weight.name, weight.type.dtype, weight.type.shape}));
      entry.update({{"role", weight.role}, {"nodes", weight.nodes}});
    }
    if (found.plan) {
      report.update({{"complete", found.plan->is_complete},
                     {"kernels", json_of(found.plan->kernels)},
                     {"edges", json_of(found.plan->edges)},
                     {"memory", json_of_memory(found.plan->memory)}});
    }
    print_json(report);
  } else {
    print_findings(found, arguments);
  }
  require(found.blockers.empty(), "{}: the model cannot run: {}", arguments.model, join(found.blockers, "; "));
  if (arguments.dot.empty()) return;
  if (!found.plan) throw UsageError("--dot needs the open input shapes; give them with --shape");
  write_file(arguments.dot, {found.plan->dot});
}

}  // namespace dunnock::cli
