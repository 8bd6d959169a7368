// Runs on a caller's own device buffers.
#include "core/check.h"
#include "runtime/engine.h"

namespace dunnock {
namespace {

struct End {
  bool overlaps(const End& other) const {
    const int64_t ends[] = {tensor->offset + tensor->type.bytes(), other.tensor->offset + other.tensor->type.bytes()};
    return tensor->buffer == other.tensor->buffer &&
           std::max(tensor->offset, other.tensor->offset) < std::ranges::min(ends);
  }

  const DeviceTensor* tensor;
  MemoryKind kind;
  BoundBuffer buffer;
  bool is_staged = false;
};

MemoryKind checked_kind(const BackendList& backends, const DeviceTensor& tensor) {
  tensor.type.validate();
  require(tensor.buffer != nullptr && tensor.offset >= 0 && tensor.offset % size_of(tensor.type.dtype) == 0,
          "it needs a buffer, and an offset that is a multiple of its elements' size");
  for (const Backend* backend : backends.all()) {
    const auto kind = std::ranges::find(backend->own_memory, tensor.memory, &MemoryKind::name);
    if (kind == backend->own_memory.end()) continue;
    if (kind->table->check != nullptr)
      kind->check(kind->table->check(kind->driver->state, {tensor.buffer, tensor.offset}, tensor.type.bytes()));
    return *kind;
  }
  fail("no backend of the session has a kind of memory named '{}'", tensor.memory);
}

}  // namespace

void Session::Engine::run_bound(std::span<const Binding> given, std::span<const Binding> wanted) {
  std::vector<Tensor> tensors[2];
  std::vector<End> ends;
  const auto side_of = [&](Port::Role role) -> std::vector<Tensor>& {
    return tensors[role == Port::Role::input ? 0 : 1];
  };
  for (const Port::Role role : {Port::Role::input, Port::Role::output}) {
    for (const Binding& binding : role == Port::Role::input ? given : wanted) {
      const auto* own = std::get_if<DeviceTensor>(&binding);
      const auto position = static_cast<int>(side_of(role).size());
      side_of(role).push_back(own != nullptr ? Tensor(own->type, nullptr) : std::get<Tensor>(binding));
      if (own == nullptr) continue;
      with_context([&] { return text("bound {} {}", role == Port::Role::input ? "input" : "output", position); },
                   [&] {
                     const End end = {
                         own, checked_kind(backends(), *own), {role, position, {own->buffer, own->offset}}};
                     require(role == Port::Role::input ||
                                 std::ranges::none_of(ends, [&](const End& other) { return end.overlaps(other); }),
                             "it shares memory with another argument");
                     ends.push_back(end);
                   });
    }
  }

  const std::shared_ptr<const Stage> stage = only_stage(tensors[0]);
  std::vector<BoundBuffer> buffers;
  DeviceLane lane;
  for (End& end : ends) {
    const auto takes_it = [&](const Port& port) {
      return port.role == end.buffer.role && port.position == end.buffer.position && port.kind == end.kind;
    };
    if (stage && std::ranges::any_of(stage->plan.ports(), takes_it)) {
      buffers.push_back(end.buffer);
      continue;
    }
    require(end.kind.is_mappable(), "the plan cannot reach the memory '{}'", end.kind.name());
    const Tensor& staged = side_of(end.buffer.role)[end.buffer.position] = Tensor(end.tensor->type);
    end.is_staged = staged.elements() > 0;
    if (end.is_staged && end.buffer.role == Port::Role::input)
      end.kind.check(end.kind.table->read(lane.idle_queue(end.kind.driver), end.buffer.address, staged.data(),
                                          staged.type().bytes()));
  }
  run(tensors[0], tensors[1], nullptr, buffers);
  for (const End& end : ends) {
    if (!end.is_staged || end.buffer.role == Port::Role::input) continue;
    const Tensor& staged = tensors[1][end.buffer.position];
    end.kind.check(end.kind.table->write(lane.idle_queue(end.kind.driver), end.buffer.address, staged.data(),
                                         staged.type().bytes()));
  }
}

}  // namespace dunnock
