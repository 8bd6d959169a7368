// What a run sees of a backend with a queue or with memory of its own. dunnock/plugin.h has the rules of each call.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "dunnock/plugin.h"

namespace dunnock {

constexpr std::string_view kHostMemory = "host";

// An open backend of a plug-in. Plans and buffers keep it open.
class Driver {
 public:
  Driver(const dnk_backend& table, void* state) : table(table), state(state) {}
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() { table.close(state); }

  // Throws a fault, with the backend's name.
  void check(dnk_fault fault) const;

  const dnk_backend& table;
  void* const state;
};

using DriverPtr = std::shared_ptr<const Driver>;

enum class EdgeStrategy : uint8_t { direct, exported, copied, impossible };

struct MemoryKind {
  static const MemoryKind& host();

  std::string_view name() const { return table->name; }
  bool is_host() const { return !driver; }
  bool is_mappable() const { return table->read != nullptr && table->write != nullptr; }
  // A type of handle that this kind exports and the other imports, or 0.
  uint32_t handle_for(const MemoryKind& to) const;
  EdgeStrategy strategy_to(const MemoryKind& to) const;
  void check(dnk_fault fault) const;
  std::shared_ptr<void> allocate(int64_t bytes) const;

  bool operator==(const MemoryKind& other) const { return table == other.table && driver == other.driver; }

  const dnk_memory* table;
  DriverPtr driver;
};

// The queues and the buffers of one run at a time.
class DeviceLane {
 public:
  // For new work. The other queues are done first, since they may share memory with this one.
  void* queue_for(const DriverPtr& driver);
  // For a call that finishes its own work. Null for the host.
  void* idle_queue(const DriverPtr& driver);
  // Throws the first fault, once all queues are done.
  void wait(const Driver* except = nullptr);

  // Buffers are lent in the same order in each run, and grow to fit.
  void* borrow(const MemoryKind& kind, int64_t bytes);
  size_t borrowed = 0;

 private:
  struct Queue {
    DriverPtr driver;
    std::shared_ptr<void> handle;
    bool is_busy = false;
  };
  struct Buffer {
    MemoryKind kind = MemoryKind::host();
    std::shared_ptr<void> handle;
    int64_t bytes = -1;
  };

  Queue& find(const DriverPtr& driver);

  std::vector<Queue> queues_;
  std::vector<Buffer> buffers_;
};

}  // namespace dunnock
