// The memory of a plan that lies outside the host's arena, and gets its address during a run.
#pragma once

#include "plan/device.h"
#include "plan/kernel.h"

namespace dunnock {

struct Port {
  enum class Role : uint8_t { own, constant, input, output, imported };
  // An entry of the plan's table of operands.
  struct Reader {
    int operand;
    int64_t offset;
  };

  Role role;
  MemoryKind kind;
  int64_t bytes;
  int position = 0;  // Of an input or an output.
  bool is_written = false;
  std::shared_ptr<void> constant = nullptr;
  std::vector<Reader> readers = {};
};

// A caller's own buffer, in place of the host's memory.
struct BoundBuffer {
  Port::Role role;
  int position;
  dnk_address address;
};

dnk_address address_of(const Operand& operand, const MemoryKind& kind);

// Gives the ports their addresses for one run. Whatever was exported or imported stays so until that ends.
class Binder {
 public:
  Binder(std::span<const Port> ports, Operand* operands, RunContext& context);
  Binder(const Binder&) = delete;
  Binder& operator=(const Binder&) = delete;
  ~Binder();

  void bind(const Operand* inputs, const Operand* outputs, std::span<const BoundBuffer> bound);
  // `result` is an operand that reads the port.
  void import(const Operand& result, const MemoryKind& from, dnk_address address);
  // Waits for the queues, and brings the results to the caller.
  void finish();

 private:
  // Memory of one kind that a port of another stands for.
  struct Link {
    const Port* port;
    void* buffer;
    const MemoryKind* from;
    dnk_address address;
    bool is_shared;
    dnk_handle handle = {};
  };

  void resolve(const Port& port, dnk_address address);
  void share(const Port& port, const MemoryKind& from, dnk_address address);
  void stage(const Port& port, void* host);
  void end(const Link& link, bool keeps_writes);

  std::span<const Port> ports_;
  Operand* operands_;
  RunContext& context_;
  DeviceLane& lane_;
  Binder* outer_;
  size_t borrowed_;
  std::vector<Link> links_;
};

KernelPtr copy_kernel(const MemoryKind& from, const MemoryKind& to, int64_t bytes, std::string name);
// Its result is all of an imported port.
KernelPtr import_kernel(const MemoryKind& from);

}  // namespace dunnock
