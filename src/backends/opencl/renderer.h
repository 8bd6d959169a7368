// Writes the source of one launch. What a group computes around its anchor becomes functions that the launch calls.
#pragma once

#include "backends/opencl/group.h"

namespace dunnock::opencl {

class Renderer {
 public:
  explicit Renderer(Group& group) : group_(group) {}

  const Target& target() const { return *group_.target; }

  // These give the names of macros.
  // name(position) is an element, from memory or computed on the spot.
  Code reader(Value value);
  // The same as a float, for a constant in this form.
  Code weights(Value constant, const Form& form);
  // name(position, element) takes an element of the anchor's result through the rest of the group, and stores it.
  Code writer();
  // name(...) calls a function with this body, whose parameters are of the type uint.
  Code function(const Code& type, const Code& parameters, const Code& body);

  // These give the names of pointers.
  Code output(size_t index = 0);
  Code changed_input(Value value);
  Code scratch(dnk_dtype dtype, int64_t elements);
  template <class T>
  Code table(const std::vector<T>& entries) {
    return table(std::is_same_v<T, float> ? "float" : "uint",
                 {reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(T)});
  }

  // A number that is given at run time, so that kernels which differ only in it share their source.
  Code number(int64_t value);
  // Brings an index into [0, length). One that is out of range fails the run.
  Code checked(const Code& index, int64_t length);

  // Each of these two ends the rendering, and adds the launch to the group.
  void launch(const Code& body, std::array<int64_t, 3> groups, std::array<int64_t, 3> group_size);
  // Runs `body` for each `i` below `count`.
  void for_each(int64_t count, const Code& body);

 private:
  struct Scope {
    Code statements;
    std::map<Value, Code> names;
  };

  Code compute(Value value, Scope& scope);
  Code load(Value value);
  Code input(Value value, const Form& form, const Code& type, bool is_changed = false);
  Code pointer(Launch::Operand operand, const Code& type, bool is_written);
  Code table(const Code& type, std::string bytes);
  Code macro(const Code& parameters, const Code& body);

  Group& group_;
  Launch launch_;
  Code definitions_;
  std::vector<Code> pointer_types_;
  std::vector<Code> table_types_;
  std::map<Value, Code> readers_;
  int names_ = 0;
};

}  // namespace dunnock::opencl
