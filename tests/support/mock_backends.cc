#include "support/mock_backends.h"

#include <gtest/gtest.h>

#include <cstring>
#include <set>

#include "eval/evaluate.h"
#include "graph/subgraph.h"

namespace dunnock::mock {
namespace {

Script* script = nullptr;

constexpr const char* kNames[] = {"a", "b", "c", "d"};

struct Backend {
  std::string_view name;
  std::vector<const char*> accepted;
  dnk_memory memory;
};

struct Queue {
  const Backend& backend;
  std::vector<std::function<void()>> pending = {};
};

std::byte* data_at(dnk_address address, std::string_view kind) {
  EXPECT_EQ(static_cast<Buffer*>(address.buffer)->kind, kind);
  return static_cast<Buffer*>(address.buffer)->data + address.offset;
}

dnk_fault wait(void* queue) {
  return plugin::guarded([&] {
    for (const auto& work : std::exchange(static_cast<Queue*>(queue)->pending, {})) work();
  });
}

std::byte* once_done(void* queue, dnk_address address) {
  EXPECT_EQ(wait(queue), nullptr);
  return data_at(address, static_cast<Queue*>(queue)->backend.name);
}

dnk_fault copy(void* to, const void* from, int64_t bytes) {
  script->copied_bytes += bytes;
  std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  return nullptr;
}

void release(void* /*backend*/, void* buffer) {
  --script->live_buffers;
  delete static_cast<Buffer*>(buffer);
}

constexpr dnk_memory kMemory = {
    .allocate = [](void* backend, int64_t bytes, void** handle) -> dnk_fault {
      if (bytes > script->memory_limit) return "it is full";
      auto* buffer = new Buffer{static_cast<Backend*>(backend)->name, nullptr, std::vector(bytes, std::byte{0xff})};
      buffer->data = buffer->own.data();
      ++script->live_buffers;
      *handle = buffer;
      return nullptr;
    },
    .release = release,
    .read = [](void* queue, dnk_address from, void* to,
               int64_t bytes) { return copy(to, once_done(queue, from), bytes); },
    .write = [](void* queue, dnk_address to, const void* from,
                int64_t bytes) { return copy(once_done(queue, to), from, bytes); },
    .start_export = [](void* queue, dnk_address from, int64_t, dnk_handle* handle) -> dnk_fault {
      handle->pointer = once_done(queue, from);
      return nullptr;
    },
    .end_export = [](void*, dnk_address, const dnk_handle*) {},
    .start_import = [](void* queue, const dnk_handle* handle, int64_t, int, void** buffer) -> dnk_fault {
      ++script->live_buffers;
      *buffer = new Buffer{static_cast<Queue*>(queue)->backend.name, static_cast<std::byte*>(handle->pointer)};
      return nullptr;
    },
    .end_import = [](void*, void* buffer, int64_t, int) -> dnk_fault {
      release(nullptr, buffer);
      return nullptr;
    }};

template <int kIndex>
dnk_fault open(const dnk_settings* /*settings*/, dnk_backend_info* info, void** handle) {
  constexpr uint32_t kExports[] = {0, DNK_HANDLE_POINTER, DNK_HANDLE_DMA_BUF, 0};
  constexpr uint32_t kImports[] = {0, DNK_HANDLE_POINTER, 0, DNK_HANDLE_DMA_BUF};
  auto* backend = new Backend{kNames[kIndex], {kNames[kIndex]}, kMemory};
  if (kIndex == 0) backend->accepted.push_back(kNames[1]);
  std::tie(backend->memory.name, backend->memory.exports, backend->memory.imports) =
      std::tuple(kNames[kIndex], kExports[kIndex], kImports[kIndex]);
  *info = {"a mock", &backend->memory, 1, backend->accepted.data(), backend->accepted.size(), script->crossing_seconds};
  *handle = backend;
  return nullptr;
}

// Unlike a real plug-in, these look behind the handles, so that the reference can do their work.
Node* behind(const dnk_node* handle) {
  return const_cast<Node*>(reinterpret_cast<const Node*>(handle));
}

plugin::Value view_of(Value value) {
  return plugin::Node(reinterpret_cast<const dnk_node*>(&value.producer())).output(value.index());
}

Subgraph part_of(const plugin::Nodes& nodes) {
  Nodes own;
  for (const plugin::Node& node : nodes) own.push_back(behind(node.handle()));
  return Subgraph(own);
}

plugin::Claim claim_for(const plugin::Nodes& nodes) {
  plugin::Claim claim = {std::string(nodes[0].op()), nodes};
  for (const Value input : part_of(nodes).inputs()) claim.inputs.push_back({view_of(input)});
  for (const Value result : part_of(nodes).outputs()) claim.outputs.push_back(view_of(result));
  return claim;
}

Graph* kernel_for(const Subgraph& part) {
  std::unique_ptr<Graph> graph = part.start_replacement();
  std::unordered_map<Value, Value, ValueHash> copies;
  for (const Value input : part.inputs()) copies.emplace(input, graph->inputs()[copies.size()]->output());
  for (const Node* node : part.nodes()) {
    Values operands = node->operands();
    for (Value& operand : operands) operand = copies.at(operand);
    for (const Value result : graph->add(node->shared_op(), operands).outputs())
      copies[node->output(result.index())] = result;
  }
  for (const Value result : part.outputs())
    graph->add_output(std::to_string(graph->outputs().size()), copies.at(result));
  return graph.release();
}

dnk_fault take(void* backend, const dnk_nodes* partitions, size_t count, dnk_answer* answer) {
  std::vector<plugin::Claim> claims;
  const auto fails = [&](const plugin::Node& node) {
    return script->fails(static_cast<Backend*>(backend)->name, *behind(node.handle()));
  };
  for (const dnk_nodes& partition : std::span(partitions, count)) {
    const plugin::Nodes all = plugin::nodes_of(partition);
    for (size_t first = 0, size = script->merges_partitions ? all.size() : 1; first < all.size(); first += size) {
      const plugin::Nodes nodes(all.begin() + first, all.begin() + first + size);
      if (std::ranges::none_of(nodes, fails)) {
        claims.push_back(claim_for(nodes));
        continue;
      }
      for (const plugin::Node& node : nodes) plugin::host->decline(answer, node.handle(), "it failed late");
    }
  }
  script->edit_claims(claims);
  for (const plugin::Claim& claim : claims) claim.send(answer, kernel_for(part_of(claim.nodes)));
  return nullptr;
}

dnk_fault enqueue(void* handle, void* kernel, const dnk_argument* arguments, double* /*seconds*/) {
  Queue& queue = *static_cast<Queue*>(handle);
  const Graph& graph = *static_cast<Graph*>(kernel);
  const auto next = [&](const TensorType& type) {
    const dnk_argument& argument = *arguments++;
    return Tensor(type, data_at(argument.address, queue.backend.accepted.at(argument.kind)));
  };
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  for (const Node* input : graph.inputs()) inputs.push_back(next(input->output().type()));
  for (const Node* output : graph.outputs()) outputs.push_back(next(output->input(0).type()));
  queue.pending.emplace_back([&graph, inputs, outputs] {
    const std::vector<Tensor> results = evaluate(graph, inputs);
    for (size_t i = 0; i < results.size(); ++i) std::ranges::copy(results[i].bytes(), outputs[i].data());
  });
  return nullptr;
}

template <int kIndex>
constexpr dnk_backend kBackend = {.size = sizeof(dnk_backend),
                                  .name = kNames[kIndex],
                                  .open = open<kIndex>,
                                  .close = [](void* backend) { delete static_cast<Backend*>(backend); },
                                  .refuse = [](void*, const dnk_node* node) -> dnk_fault {
                                    return script->refuses(kNames[kIndex], *behind(node)) ? "it lacks the op" : nullptr;
                                  },
                                  .take = take,
                                  .release_kernel = [](void* kernel) { delete static_cast<Graph*>(kernel); },
                                  .open_queue = [](void* backend, void** queue) -> dnk_fault {
                                    *queue = new Queue{*static_cast<Backend*>(backend)};
                                    return nullptr;
                                  },
                                  .close_queue = [](void* queue) { delete static_cast<Queue*>(queue); },
                                  .enqueue = enqueue,
                                  .wait = wait};
constexpr const dnk_backend* kBackends[] = {&kBackend<0>, &kBackend<1>, &kBackend<2>, &kBackend<3>};
constexpr dnk_plugin kTable = {DNK_PLUGIN_VERSION, sizeof(dnk_plugin), &plugin::host, kBackends, std::size(kBackends)};

}  // namespace

Script::Script() {
  script = this;
  add_plugin(kTable);
}

Script::~Script() {
  EXPECT_EQ(live_buffers, 0);
  script = nullptr;
}

}  // namespace dunnock::mock
