// A chain of element-wise nodes, run as one loop over blocks that stay in the first-level cache.
#pragma once

#include "backends/cpu/integer_instruction.h"
#include "backends/cpu/target.h"

namespace dunnock::cpu {

class Program {
 public:
  // These bound the stack that a run takes.
  static constexpr int kMaxNodes = 24;
  static constexpr int kMaxOperands = 2 * kMaxNodes + 3;

  static bool supports(const Node& node);

  Program() = default;
  // `nodes` are in topological order, and the last gives the result. `operands` lists all that they read from outside.
  Program(const Target& target, const Nodes& nodes, const Values& operands);

  bool empty() const { return instructions_.empty(); }
  // For each element, in units of one vector load and store.
  double cost() const { return cost_; }

  // `out` may be the memory of an operand that has the result's shape.
  void run(const Block* operands, void* out, int64_t out_pitch, int64_t rows, int64_t columns) const;

 private:
  struct Instruction {
    MapFunction function;
    int arity;
    int sources[3];  // An operand, or a temporary counted on from the last operand.
    int target;      // A temporary.
    float a;
    float b;

    IntegerInstruction integer;
  };

  void run_in_blocks(const Block* operands, void* out, int64_t out_pitch, int64_t rows, int64_t columns) const;
  int64_t run_side_by_side(const Block* operands, void* out, int64_t rows, int64_t columns) const;
  void run_block(const Block* operands, void* out, int64_t out_pitch, Range rows, Range columns) const;

  std::vector<Instruction> instructions_;
  std::vector<int> sizes_;  // Of the elements of each operand.
  int out_size_ = 0;
  int operand_count_ = 0;
  int64_t capacity_ = 0;  // Of a temporary.
  double cost_ = 0;
};

}  // namespace dunnock::cpu
