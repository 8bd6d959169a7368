#include "backends/plugin/backend.h"

#include <unordered_map>

#include "backends/plugin/host.h"
#include "core/check.h"
#include "eval/known.h"
#include "graph/origins.h"
#include "ops/movement.h"
#include "plan/ports.h"
#include "plan/screening.h"

namespace dunnock::hosting {
namespace {

class PluginKernel final : public Kernel {
 public:
  PluginKernel(const Backend& backend, const Claim& claim)
      : driver_(backend.driver), handle_(claim.kernel), accepted_(backend.accepted_memory) {
    phases = {{claim.name}};
    for (const Node* node : claim.nodes) phases[0].flops += flops_of(*node);
    assign(std::vector(claim.inputs.size() + claim.outputs.size() + (claim.scratch_bytes > 0 ? 1 : 0),
                       MemoryKind::host()));
  }

  KernelPtr with_memory(const std::vector<MemoryKind>& kinds) const override {
    const auto bound = std::make_shared<PluginKernel>(*this);
    bound->assign(kinds);
    return bound;
  }

  // The outputs follow the inputs in a plan's table.
  void run(const KernelCall& call) const override {
    auto* arguments = reinterpret_cast<dnk_argument*>(call.scratch);
    for (size_t i = 0; i < kinds_.size(); ++i) arguments[i] = {address_of(call.inputs[i], kinds_[i]), positions_[i]};
    DeviceLane& lane = *call.context.devices;
    double seconds = -1;
    driver_->check(driver_->table.enqueue(lane.queue_for(driver_), handle_.get(), arguments,
                                          call.clock != nullptr ? &seconds : nullptr));
    // The next step may reuse the host's memory.
    if (call.clock != nullptr || std::ranges::any_of(kinds_, &MemoryKind::is_host)) lane.wait();
    if (call.clock != nullptr && seconds >= 0) call.clock->report(seconds);
  }

 private:
  void assign(const std::vector<MemoryKind>& kinds) {
    kinds_ = kinds;
    positions_.clear();
    for (const MemoryKind& kind : kinds)
      positions_.push_back(std::ranges::find(accepted_, kind.name()) - accepted_.begin());
    scratch_bytes = static_cast<int64_t>(kinds.size() * sizeof(dnk_argument));
  }

  DriverPtr driver_;
  std::shared_ptr<void> handle_;
  std::vector<std::string_view> accepted_;
  std::vector<MemoryKind> kinds_;
  std::vector<size_t> positions_;
};

class PluginBackend final : public Backend {
 public:
  PluginBackend(DriverPtr opened, const dnk_backend_info& info)
      : description_(info.description != nullptr ? info.description : "") {
    driver = std::move(opened);
    for (const dnk_memory& kind : std::span(info.kinds, info.kind_count)) own_memory.push_back({&kind, driver});
    if (info.accepted_count > 0) accepted_memory.assign(info.accepted, info.accepted + info.accepted_count);
    crossing_seconds = info.crossing_seconds;
  }

  std::string_view name() const override { return driver->table.name; }
  std::string_view device() const override { return description_; }

  std::string refusal(const Node& node) const override {
    const dnk_fault reason = driver->table.refuse(driver->state, handle_of(&node));
    return reason != nullptr ? reason : "";
  }

  bool has_kernel_for(const Node& composite) const override { return refusal(composite).empty(); }

  Answer take(const Subgraph& offered, const Terms&) override {
    const std::vector<Nodes> partitions = acyclic_partitions(offered.nodes());
    std::vector<dnk_nodes> views;
    for (const Nodes& nodes : partitions)
      views.push_back({reinterpret_cast<const dnk_node* const*>(nodes.data()), nodes.size()});
    dnk_answer given = {driver};
    if (const dnk_fault fault = driver->table.take(driver->state, views.data(), views.size(), &given)) {
      Answer none;
      for (Node* node : offered.nodes()) none.failed.push_back({node, fault});
      return none;
    }
    views_.clear();
    for (const Claim& claim : given.claims) add(claim, given.rest);
    return std::move(given.rest);
  }

  KernelPtr compile(const Node& node) override { return std::move(views_.at(&node)); }

 private:
  void add(const Claim& claim, Answer& answer) {
    require(!claim.nodes.empty(), "it gave an empty claim");
    const auto kernel = std::make_shared<PluginKernel>(*this, claim);
    const Node& first = *claim.nodes[0];
    const bool is_plain = claim.inputs.size() == 1 && claim.inputs[0].value == first.input(0) &&
                          claim.inputs[0].form.empty() && claim.outputs == first.outputs() && claim.scratch_bytes == 0;
    // These stay, so that they may become aliases.
    if (claim.nodes.size() == 1 && is_plain && (first.as<Reshape>() || first.as<Slice>())) {
      views_[&first] = kernel;
      return answer.untouched.push_back(claim.nodes[0]);
    }
    answer.substituted.push_back({claim.nodes, replacement_for(claim, kernel)});
  }

  std::unique_ptr<Graph> replacement_for(const Claim& claim, const KernelPtr& kernel) const {
    const Subgraph part(claim.nodes);
    const Values read = part.inputs();
    const auto check = [&](bool holds, std::string_view what) {
      if (!holds) fail("its kernel for {} {}", describe_origin(*claim.nodes[0]), what);
    };
    for (const Value value : read)
      check(produced_by<ConstantOp>(value) || std::ranges::contains(claim.inputs, value, &Claim::Input::value),
            "leaves out an input");
    size_t changes = 0;
    for (const Node* node : claim.nodes) changes += node->op().changed_inputs();
    check(changes == 0 || (claim.nodes.size() == 1 &&
                           std::ranges::equal(claim.nodes[0]->inputs().first(changes),
                                              std::span(claim.inputs).first(std::min(changes, claim.inputs.size())), {},
                                              {}, &Claim::Input::value)),
          "does not keep the inputs that change in their places");

    std::unique_ptr<Graph> graph = part.start_replacement();
    Values operands;
    for (const Claim::Input& input : claim.inputs) {
      const size_t position = std::ranges::find(read, input.value) - read.begin();
      check(position < read.size(), "has an input that its nodes do not read from outside");
      check(input.form.empty() || produced_by<ConstantOp>(input.value), "asks for a form of what is not a constant");
      operands.push_back(input.form.empty() ? graph->inputs()[position]->output()
                                            : graph->add_constant(in_form(claim, operands.size())));
    }
    Types types;
    for (const Value result : claim.outputs) {
      check(part.contains(result.producer()), "gives what is not a result of its nodes");
      types.push_back(result.type());
    }
    if (claim.scratch_bytes > 0) types.push_back({DType::u8, {claim.scratch_bytes}});
    check(!types.empty(), "gives nothing");
    const Node& compiled = graph->add(std::make_shared<CompiledOp>(kernel, types, changes), operands);
    for (const Value result : part.outputs()) {
      const auto position = static_cast<int>(std::ranges::find(claim.outputs, result) - claim.outputs.begin());
      check(position < std::ssize(claim.outputs), "leaves out a result that is read");
      graph->add_output(std::to_string(graph->outputs().size()), compiled.output(position));
    }
    return graph;
  }

  ConstantPtr in_form(const Claim& claim, size_t index) const {
    const Claim::Input& input = claim.inputs[index];
    const ConstantPtr stored = constant_of(input.value);
    const TensorType type = {DType::u8, {input.form_bytes}};
    const auto prepare = [stored, type, index, driver = driver, kernel = claim.kernel] {
      Tensor prepared = Tensor::zeros(type);
      driver->check(driver->table.prepare(kernel.get(), index, stored->get().data(), prepared.data()));
      return prepared;
    };
    return std::make_shared<Constant>(type, stored->identity().then(name(), device(), input.form, input.form_bytes),
                                      prepare, stored->steps() + 1);
  }

  std::string description_;
  std::unordered_map<const Node*, KernelPtr> views_;  // Of the nodes that the last answer left untouched.
};

}  // namespace

std::unique_ptr<Backend> open_backend(const dnk_backend& table, const BackendSettings& settings) {
  const std::string prefix = text("{}.", table.name);
  std::vector<dnk_option> options;
  for (const auto& [key, value] : settings.options) {
    if (key.starts_with(prefix)) options.push_back({key.c_str() + prefix.size(), value.c_str()});
  }
  const dnk_settings given = {settings.threads, static_cast<dnk_dtype>(settings.precision), settings.cache_dir.c_str(),
                              options.data(), options.size()};
  dnk_backend_info info = {};
  void* state = nullptr;
  if (const dnk_fault fault = table.open(&given, &info, &state)) {
    if (info.is_unavailable != 0) throw Unavailable(fault);
    fail("backend '{}': {}", table.name, fault);
  }
  return std::make_unique<PluginBackend>(std::make_shared<Driver>(table, state), info);
}

}  // namespace dunnock::hosting
