#include "dunnock/session.h"

#include "core/check.h"
#include "formats/model_source.h"
#include "runtime/engine.h"
#include "runtime/profile.h"
#include "runtime/signature.h"

namespace dunnock {
namespace {

// Puts the model's name in front of any error.
template <class Work>
auto in_model(const Model& model, Work work) {
  return with_context([&] { return model.source().label; }, work);
}

// Tensors with no elements behind them, for the calls that need only types.
std::vector<Tensor> placeholders(std::span<const TensorType> types) {
  std::vector<Tensor> tensors;
  for (const TensorType& type : types) tensors.emplace_back(type, nullptr);
  return tensors;
}

}  // namespace

Session::Session(const Model& model, const SessionOptions& options) {
  const Model entry = model.with_signature(options.signature);
  engine_ = in_model(entry, [&] { return std::make_unique<Engine>(entry, options); });
  in_model(entry, [&] { engine_->plan_if_concrete(); });
}

Session::Session(const std::filesystem::path& path, const SessionOptions& options)
    : Session(Model::load(path), options) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<TensorInfo>& Session::inputs() const {
  return engine_->inputs;
}

const std::vector<TensorInfo>& Session::outputs() const {
  return engine_->outputs;
}

int Session::threads() const {
  return engine_->threads;
}

int64_t Session::plans_made() const {
  return engine_->plans.insertions();
}

size_t Session::input_index(std::string_view name) const {
  return in_model(engine_->model, [&] { return position_of_input(inputs(), name); });
}

std::vector<Tensor> Session::run(std::span<const Tensor> inputs) const {
  return in_model(engine_->model, [&] { return engine_->run(inputs, std::nullopt); });
}

void Session::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  in_model(engine_->model, [&] { engine_->run(inputs, outputs); });
}

void Session::run_bound(std::span<const Binding> inputs, std::span<const Binding> outputs) const {
  in_model(engine_->model, [&] { engine_->run_bound(inputs, outputs); });
}

void* Session::native_handle(std::string_view backend, const std::string& name) const {
  const Backend* found = engine_->backends().find(backend);
  require(found, "the session does not use a backend named '{}'", backend);
  const DriverPtr& driver = found->driver;
  void* handle =
      driver && driver->table.native != nullptr ? driver->table.native(driver->state, name.c_str()) : nullptr;
  require(handle, "backend '{}' has no handle named '{}'", backend, name);
  return handle;
}

std::vector<std::string> Session::unavailable_backends() const {
  return engine_->backends().unavailable;
}

void Session::cancel() const {
  ++engine_->cancellations;
}

void Session::set_adapter(const std::filesystem::path& path) {
  in_model(engine_->model, [&] { engine_->set_adapter(path); });
}

void Session::reset() {
  const std::lock_guard turn(engine_->state->mutex);
  engine_->state->reset();
}

Tensor Session::state(std::string_view input) const {
  const std::lock_guard turn(engine_->state->mutex);
  return in_model(engine_->model, [&] { return engine_->state->get(input); });
}

void Session::set_state(std::string_view input, const Tensor& value) {
  const std::lock_guard turn(engine_->state->mutex);
  in_model(engine_->model, [&] { engine_->state->set(input, value); });
}

std::vector<TensorType> Session::output_types(std::span<const TensorType> inputs) const {
  return in_model(engine_->model, [&] {
    const std::shared_ptr<const Stage> stage = engine_->first_stage(placeholders(inputs));
    if (!stage->is_last)
      unsupported("its output shapes depend on the content of its inputs, so only a run can tell them");
    return Types(stage->output_types.begin(), stage->output_types.begin() + std::ssize(outputs()));
  });
}

PlanReport Session::inspect(std::span<const TensorType> inputs) const {
  return in_model(engine_->model, [&] { return engine_->inspect(placeholders(inputs)); });
}

PlanReport Session::inspect(const Model& model, const SessionOptions& options, std::span<const TensorType> inputs) {
  const Model entry = model.with_signature(options.signature);
  return in_model(entry, [&] { return Engine(entry, options).inspect(placeholders(inputs)); });
}

std::vector<KernelRecord> Session::profile(std::span<const Tensor> inputs, int repeats) const {
  const auto run = [&] {
    std::vector<KernelRecord> records;
    engine_->run(inputs, std::nullopt, &records);
    return records;
  };
  return in_model(engine_->model, [&] {
    run();  // It makes the plans and warms the caches.
    return median_times(repeats, run);
  });
}

}  // namespace dunnock
