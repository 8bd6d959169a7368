#include "plan/ports.h"

#include <ranges>
#include <utility>

#include "core/check.h"

namespace dunnock {
namespace {

class CopyKernel final : public Kernel {
 public:
  CopyKernel(MemoryKind from, MemoryKind to, int64_t bytes, std::string name)
      : from_(std::move(from)), to_(std::move(to)), bytes_(bytes) {
    phases = {{std::move(name)}};
    scratch_bytes = from_.is_host() || to_.is_host() ? 0 : bytes;
  }

  void run(const KernelCall& call) const override {
    DeviceLane& lane = *call.context.devices;
    std::byte* on_host = from_.is_host() ? call.inputs[0].data : to_.is_host() ? call.outputs[0].data : call.scratch;
    if (!from_.is_host()) {
      lane.wait();
      from_.check(from_.table->read(lane.idle_queue(from_.driver), address_of(call.inputs[0], from_), on_host, bytes_));
    }
    if (!to_.is_host())
      to_.check(to_.table->write(lane.queue_for(to_.driver), address_of(call.outputs[0], to_), on_host, bytes_));
  }

 private:
  MemoryKind from_;
  MemoryKind to_;
  int64_t bytes_;
};

class ImportKernel final : public Kernel {
 public:
  explicit ImportKernel(MemoryKind from) : from_(std::move(from)) { phases = {{"import"}}; }

  void run(const KernelCall& call) const override {
    if (!from_.is_host()) call.context.devices->wait();
    call.context.binder->import(call.outputs[0], from_, address_of(call.inputs[0], from_));
  }

 private:
  MemoryKind from_;
};

}  // namespace

dnk_address address_of(const Operand& operand, const MemoryKind& kind) {
  return {operand.data, kind.is_host() ? 0 : operand.pitch};
}

Binder::Binder(std::span<const Port> ports, Operand* operands, RunContext& context)
    : ports_(ports),
      operands_(operands),
      context_(context),
      lane_(*context.devices),
      outer_(std::exchange(context.binder, this)),
      borrowed_(lane_.borrowed) {}

// After a failure, the device must be done with the caller's memory before the caller hears of it.
Binder::~Binder() {
  const auto quietly = [](const auto& work) {
    try {
      work();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the first fault is on its way already.
    }
  };
  quietly([&] { lane_.wait(); });
  for (const auto& link : links_ | std::views::reverse) quietly([&] { end(link, false); });
  lane_.borrowed = borrowed_;
  context_.binder = outer_;
}

void Binder::resolve(const Port& port, dnk_address address) {
  for (const auto [index, offset] : port.readers) {
    Operand& operand = operands_[index];
    operand.data = static_cast<std::byte*>(address.buffer) + (port.kind.is_host() ? offset : 0);
    if (!port.kind.is_host()) operand.pitch = address.offset + offset;
  }
}

void Binder::bind(const Operand* inputs, const Operand* outputs, std::span<const BoundBuffer> bound) {
  size_t used = 0;
  for (const Port& port : ports_) {
    const auto is_for_port = [&](const BoundBuffer& b) { return b.role == port.role && b.position == port.position; };
    if (port.role == Port::Role::own) {
      resolve(port, {lane_.borrow(port.kind, port.bytes)});
    } else if (port.role == Port::Role::constant) {
      resolve(port, {port.constant.get()});
    } else if (const auto given = std::ranges::find_if(bound, is_for_port); given != bound.end()) {
      resolve(port, given->address);
      ++used;
    } else if (port.role == Port::Role::imported) {
      operands_[port.readers[0].operand].pitch = &port - ports_.data();
    } else {
      stage(port, (port.role == Port::Role::input ? inputs : outputs)[port.position].data);
    }
  }
  require(used == bound.size(), "the plan changed while buffers were being bound to it");
}

void Binder::stage(const Port& port, void* host) {
  const MemoryKind& kind = port.kind;
  if (MemoryKind::host().handle_for(kind) != 0 && port.bytes > 0) return share(port, MemoryKind::host(), {host});
  void* buffer = lane_.borrow(kind, port.bytes);
  resolve(port, {buffer});
  if (port.bytes == 0) return;
  if (port.role == Port::Role::input)
    kind.check(kind.table->write(lane_.queue_for(kind.driver), {buffer}, host, port.bytes));
  links_.push_back({&port, buffer, &MemoryKind::host(), {host}, false});
}

// The result of the import is the first operand to read its port, and holds the number of that.
void Binder::import(const Operand& result, const MemoryKind& from, dnk_address address) {
  share(ports_[result.pitch], from, address);
}

void Binder::share(const Port& port, const MemoryKind& from, dnk_address address) {
  dnk_handle handle = {from.handle_for(port.kind), -1};
  from.check(from.table->start_export(lane_.idle_queue(from.driver), address, port.bytes, &handle));
  Link& link = links_.emplace_back(Link{&port, nullptr, &from, address, true, handle});
  void* buffer = nullptr;
  port.kind.check(port.kind.table->start_import(lane_.idle_queue(port.kind.driver), &handle, port.bytes,
                                                port.is_written ? 1 : 0, &buffer));
  link.buffer = buffer;
  resolve(port, {buffer});
}

void Binder::end(const Link& link, bool keeps_writes) {
  const MemoryKind& kind = link.port->kind;
  void* queue = lane_.idle_queue(kind.driver);
  const bool is_written = keeps_writes && link.port->is_written;
  if (!link.is_shared) {
    if (is_written) kind.check(kind.table->read(queue, {link.buffer}, link.address.buffer, link.port->bytes));
    return;
  }
  const dnk_fault fault = link.buffer != nullptr
                              ? kind.table->end_import(queue, link.buffer, link.port->bytes, is_written ? 1 : 0)
                              : nullptr;
  const std::string message = fault != nullptr ? fault : "";
  link.from->table->end_export(lane_.idle_queue(link.from->driver), link.address, &link.handle);
  if (fault != nullptr) kind.check(message.c_str());
}

void Binder::finish() {
  lane_.wait();
  while (!links_.empty()) {
    const Link link = links_.back();
    links_.pop_back();
    end(link, true);
  }
}

KernelPtr copy_kernel(const MemoryKind& from, const MemoryKind& to, int64_t bytes, std::string name) {
  return std::make_shared<CopyKernel>(from, to, bytes, std::move(name));
}

KernelPtr import_kernel(const MemoryKind& from) {
  return std::make_shared<ImportKernel>(from);
}

}  // namespace dunnock
