// Nodes that become one kernel: at most one with launches of its own, and element-wise work and views around it.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "backends/opencl/text.h"

namespace dunnock::opencl {

// What the rendering of kernels knows about the device.
struct Target {
  int64_t compute_units = 1;
  int64_t largest_group = 64;  // A power of two, of work-items.
  bool has_double = false;
  bool has_half = false;
  bool rounds_division = false;  // Correctly.
  dnk_dtype precision = DNK_FLOAT32;
};

// How a constant fp32 matrix is stored for a kernel.
struct Form {
  std::string name() const { return fmt::format("{}x{} {} {}", rows, columns, is_transposed, static_cast<int>(dtype)); }
  void prepare(const float* stored, void* prepared) const;

  int64_t rows = 0;
  int64_t columns = 0;
  bool is_transposed = false;
  dnk_dtype dtype = DNK_FLOAT32;
};

// The source of one OpenCL kernel, in which @ stands for its name, and what its parameters are, in their order.
struct Launch {
  struct Operand {
    bool is_output;
    size_t index;
  };

  Code source;
  std::vector<Operand> operands;  // Each is a buffer and an offset.
  std::vector<std::string> tables;
  std::vector<uint32_t> numbers;
  bool checks_indices = false;
  std::array<int64_t, 3> groups;
  std::array<int64_t, 3> group_size;
};

struct Group {
  bool contains(const Node& node) const { return std::ranges::contains(claim.nodes, node); }

  const Target* target;
  plugin::Claim claim;
  std::optional<Node> anchor = std::nullopt;
  std::vector<Form> forms = {};  // For each input.
  std::vector<Launch> launches = {};

  // An anchor that can be tuned names its problem, and lists its variants, the likeliest first. All give the same bits.
  std::string problem = {};
  std::vector<int> variants = {};
  int variant = -1;
};

// Gathers a partition into groups, which are not rendered yet.
std::vector<Group> find_groups(const plugin::Nodes& partition, const Target& target);
// Fills in the inputs and the launches. A lone reshape has no launch, and is a copy.
Group rendered(Group group, int variant = -1);

}  // namespace dunnock::opencl
