#include "plan/device.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/check.h"
#include "core/memory.h"

namespace dunnock {
namespace {

dnk_fault move_bytes(void* to, const void* from, int64_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
  return nullptr;
}

constexpr dnk_memory kHostTable = {
    .name = kHostMemory.data(),
    .exports = DNK_HANDLE_POINTER,
    .imports = DNK_HANDLE_POINTER,
    .read = [](void*, dnk_address from, void* to, int64_t bytes) { return move_bytes(to, from.buffer, bytes); },
    .write = [](void*, dnk_address to, const void* from, int64_t bytes) { return move_bytes(to.buffer, from, bytes); },
    .start_export = [](void*, dnk_address from, int64_t, dnk_handle* handle) -> dnk_fault {
      handle->pointer = from.buffer;
      return nullptr;
    },
    .end_export = [](void*, dnk_address, const dnk_handle*) {},
    .start_import = [](void*, const dnk_handle* handle, int64_t, int, void** buffer) -> dnk_fault {
      *buffer = handle->pointer;
      return nullptr;
    },
    .end_import = [](void*, void*, int64_t, int) -> dnk_fault { return nullptr; }};

}  // namespace

void Driver::check(dnk_fault fault) const {
  if (fault != nullptr) fail("backend '{}': {}", table.name, fault);
}

const MemoryKind& MemoryKind::host() {
  static const MemoryKind kind = {&kHostTable, nullptr};
  return kind;
}

uint32_t MemoryKind::handle_for(const MemoryKind& to) const {
  const uint32_t common = table->exports & to.table->imports;
  return common & (0 - common);
}

EdgeStrategy MemoryKind::strategy_to(const MemoryKind& to) const {
  if (*this == to) return EdgeStrategy::direct;
  if (handle_for(to) != 0) return EdgeStrategy::exported;
  return is_mappable() && to.is_mappable() ? EdgeStrategy::copied : EdgeStrategy::impossible;
}

void MemoryKind::check(dnk_fault fault) const {
  if (driver) driver->check(fault);
}

std::shared_ptr<void> MemoryKind::allocate(int64_t bytes) const {
  bytes = std::max<int64_t>(bytes, 1);
  if (is_host()) return dunnock::allocate(bytes);
  void* buffer = nullptr;
  if (const dnk_fault fault = table->allocate(driver->state, bytes, &buffer))
    fail("backend '{}': cannot allocate {} bytes of its memory: {}", driver->table.name, bytes, fault);
  return {buffer, [kind = *this](void* held) { kind.table->release(kind.driver->state, held); }};
}

DeviceLane::Queue& DeviceLane::find(const DriverPtr& driver) {
  if (const auto found = std::ranges::find(queues_, driver, &Queue::driver); found != queues_.end()) return *found;
  void* handle = driver->state;
  if (driver->table.open_queue != nullptr) driver->check(driver->table.open_queue(driver->state, &handle));
  const auto close = [driver](void* held) {
    if (driver->table.close_queue != nullptr) driver->table.close_queue(held);
  };
  return queues_.emplace_back(Queue{driver, {handle, close}});
}

void* DeviceLane::queue_for(const DriverPtr& driver) {
  wait(driver.get());
  Queue& queue = find(driver);
  queue.is_busy = true;
  return queue.handle.get();
}

void* DeviceLane::idle_queue(const DriverPtr& driver) {
  return driver ? find(driver).handle.get() : nullptr;
}

// Only the queue that got work last can be busy.
void DeviceLane::wait(const Driver* except) {
  for (Queue& queue : queues_) {
    if (queue.driver.get() == except || !std::exchange(queue.is_busy, false)) continue;
    if (queue.driver->table.wait != nullptr) queue.driver->check(queue.driver->table.wait(queue.handle.get()));
  }
}

void* DeviceLane::borrow(const MemoryKind& kind, int64_t bytes) {
  if (borrowed == buffers_.size()) buffers_.emplace_back();
  Buffer& buffer = buffers_[borrowed++];
  if (buffer.kind != kind || buffer.bytes < bytes) {
    buffer = {};
    buffer = {kind, kind.allocate(bytes), bytes};
  }
  return buffer.handle.get();
}

}  // namespace dunnock
