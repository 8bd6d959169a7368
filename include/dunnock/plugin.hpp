// C++ views for the authors of plug-ins. They are header-only, and stand on plugin.h alone.
#pragma once

#include <algorithm>
#include <compare>
#include <functional>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "dunnock/plugin.h"

#pragma GCC visibility push(hidden)
namespace dunnock::plugin {

// Its address goes in the plug-in's table.
inline const dnk_host* host = nullptr;

using Ints = std::vector<int64_t>;

inline int64_t product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

inline int64_t size_of(dnk_dtype dtype) {
  constexpr int64_t kSizes[] = {4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return kSizes[dtype];
}

// Runs `work`, and gives the message of what it throws.
template <class Work>
dnk_fault guarded(Work work) noexcept {
  static thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

// Each function gives nothing, or its fallback, if there is no such attribute.
class Attributes {
 public:
  explicit Attributes(const dnk_attributes* handle) : handle_(handle) {}

  Ints integers(const char* name) const { return read<Ints>(host->integers, name); }
  std::vector<double> reals(const char* name) const { return read<std::vector<double>>(host->reals, name); }
  std::string text(const char* name) const { return read<std::string>(host->text, name); }
  int64_t integer(const char* name, int64_t fallback = 0) const {
    host->integers(handle_, name, &fallback, 1);
    return fallback;
  }
  double real(const char* name, double fallback = 0) const {
    host->reals(handle_, name, &fallback, 1);
    return fallback;
  }

 private:
  template <class List, class Get>
  List read(Get get, const char* name) const {
    List entries(get(handle_, name, nullptr, 0), {});
    get(handle_, name, entries.data(), entries.size());
    return entries;
  }

  const dnk_attributes* handle_;
};

class Node;

class Value {
 public:
  explicit Value(dnk_value handle) : handle_(handle) {}

  dnk_value handle() const { return handle_; }
  dnk_dtype dtype() const { return info().type.dtype; }
  int rank() const { return info().type.rank; }
  Ints shape() const {
    const dnk_type type = info().type;
    return {type.shape, type.shape + type.rank};
  }
  // Negative axes count from the end.
  int64_t dim(int64_t axis) const { return info().type.shape[axis < 0 ? axis + rank() : axis]; }
  int64_t elements() const { return product(shape()); }
  int64_t bytes() const { return elements() * size_of(dtype()); }
  bool is_constant() const { return info().is_constant != 0; }
  // The elements of a constant. T is their type, or a byte.
  template <class T>
  std::vector<T> read() const {
    std::vector<T> elements(bytes() / sizeof(T));
    if (const dnk_fault fault = host->read_constant(handle_, elements.data())) throw std::runtime_error(fault);
    return elements;
  }

  Node producer() const;
  std::vector<Node> readers() const;

  bool operator==(const Value& other) const { return key() == other.key(); }
  bool operator<(const Value& other) const { return key() < other.key(); }

 private:
  std::pair<const dnk_node*, size_t> key() const { return {handle_.producer, handle_.output}; }
  dnk_value_info info() const {
    dnk_value_info result;
    host->describe_value(handle_, &result);
    return result;
  }

  dnk_value handle_;
};

class Node {
 public:
  explicit Node(const dnk_node* handle) : handle_(handle) {}

  const dnk_node* handle() const { return handle_; }
  std::string_view op() const { return {info().op.data, info().op.size}; }
  std::string_view name() const { return {info().name.data, info().name.size}; }
  Attributes attributes() const { return Attributes(info().attributes); }
  size_t input_count() const { return info().input_count; }
  Value input(size_t index = 0) const { return Value(host->input(handle_, index)); }
  Value output(size_t index = 0) const { return Value({handle_, index}); }
  std::vector<Value> inputs() const { return list(input_count(), &Node::input); }
  std::vector<Value> outputs() const { return list(info().output_count, &Node::output); }

  auto operator<=>(const Node&) const = default;

 private:
  std::vector<Value> list(size_t count, Value (Node::*get)(size_t) const) const {
    std::vector<Value> values;
    while (values.size() < count) values.push_back((this->*get)(values.size()));
    return values;
  }
  dnk_node_info info() const {
    dnk_node_info result;
    host->describe_node(handle_, &result);
    return result;
  }

  const dnk_node* handle_;
};

using Nodes = std::vector<Node>;
using Values = std::vector<Value>;

inline Node Value::producer() const {
  return Node(handle_.producer);
}

inline Nodes Value::readers() const {
  Nodes nodes;
  for (size_t i = 0, count = info().reader_count; i < count; ++i) nodes.emplace_back(host->reader(handle_, i));
  return nodes;
}

inline Nodes nodes_of(const dnk_nodes& list) {
  return Nodes(list.nodes, list.nodes + list.count);
}

// The attributes of a convolution or a pool, with one entry for each spatial axis.
struct Window {
  explicit Window(const Attributes& a)
      : size(a.integers("size")),
        stride(a.integers("stride")),
        dilation(a.integers("dilation")),
        pad_before(a.integers("pad_before")),
        pad_after(a.integers("pad_after")) {}

  Ints size;
  Ints stride;
  Ints dilation;
  Ints pad_before;
  Ints pad_after;
};

// See dnk_claim.
struct Claim {
  struct Input {
    Value value;
    std::string form = {};
    int64_t form_bytes = 0;
  };

  void send(dnk_answer* answer, void* kernel) const {
    std::vector<const dnk_node*> members;
    std::vector<dnk_input> read;
    std::vector<dnk_value> written;
    for (const Node& node : nodes) members.push_back(node.handle());
    for (const Input& input : inputs)
      read.push_back({input.value.handle(), input.form.empty() ? nullptr : input.form.c_str(), input.form_bytes});
    for (const Value& output : outputs) written.push_back(output.handle());
    const dnk_claim claim = {{members.data(), members.size()},
                             read.data(),
                             read.size(),
                             written.data(),
                             written.size(),
                             kernel,
                             name.c_str(),
                             scratch_bytes};
    host->claim(answer, &claim);
  }

  std::string name;
  Nodes nodes;
  std::vector<Input> inputs = {};
  Values outputs = {};
  int64_t scratch_bytes = 0;
};

}  // namespace dunnock::plugin
#pragma GCC visibility pop
