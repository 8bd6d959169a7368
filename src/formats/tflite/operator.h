// What the lowering of one TFLite operator sees, and the table that lists them.
#pragma once

#include "core/check.h"
#include "formats/lowering.h"
#include "formats/operator_function.h"
#include "formats/tflite/file.h"

namespace dunnock::tflite {

class Translator;

// One operator of the file, with its inputs lowered.
class Call {
 public:
  Call(Translator& translator, Lowering& lowering, const FileGraph& graph, const FileOperator& op, Values inputs)
      : translator_(translator), lowering_(lowering), graph_(graph), op_(op), inputs_(std::move(inputs)) {}

  Translator& translator() const { return translator_; }
  Lowering& lowering() const { return lowering_; }
  Graph& graph() const { return lowering_.graph(); }

  const Values& inputs() const { return inputs_; }
  // Throws if the input is left out.
  Value input(size_t index) const;
  // Absent if the input is left out.
  Value optional(size_t index) const { return index < inputs_.size() ? inputs_[index] : Value(); }
  // The content of an input that decides a shape.
  Dims dims(size_t index) const { return lowering_.known_dims(input(index)); }
  int64_t integer(size_t index) const { return lowering_.known_integer(input(index)); }

  int64_t output_count() const { return std::ssize(op_.outputs); }
  // What the file declares about an output.
  const FileTensor& declared(size_t output = 0) const;
  // The same for an input, or for a value inside the operator. Null if it is left out.
  const FileTensor* declared_input(size_t index) const { return tensor_at(op_.inputs, index); }
  const FileTensor* intermediate(size_t index) const { return tensor_at(op_.intermediates, index); }
  bool is_quantized(size_t input) const { return declared_input(input) && declared_input(input)->coding; }
  DType output_dtype(size_t output = 0) const { return declared(output).info.dtype; }

  // Gives a new value to an input that is a variable tensor.
  void assign(size_t input, Value value) const;
  const schema::Operator& stored() const { return *op_.stored; }
  std::span<const uint8_t> custom_options() const;
  // Lowers the operator as that of a plug-in.
  Values lower_custom() const;
  // A table with every field at its default if the operator has no options.
  template <class Options>
  const Options& options() const {
    const bool matches = op_.stored->builtin_options_type() == schema::BuiltinOptionsTraits<Options>::enum_value;
    const void* table = matches ? op_.stored->builtin_options() : nullptr;
    return *static_cast<const Options*>(table != nullptr ? table : empty_table());
  }

 private:
  static const void* empty_table();
  const FileTensor* tensor_at(const std::vector<int>& list, size_t index) const;

  Translator& translator_;
  Lowering& lowering_;
  const FileGraph& graph_;
  const FileOperator& op_;
  Values inputs_;
};

struct Operator {
  std::string_view name;
  OperatorFunction<Call> lower;
};

using Operators = std::vector<Operator>;

Operators math_operators();
Operators shape_operators();
Operators layer_operators();
Operators indexing_operators();
Operators control_flow_operators();
Operators recurrent_operators();
Operators signal_operators();
Operators detection_operators();
// All of them.
const Operators& operators();

// Null if there is none.
const Operator* find_operator(std::string_view name);

// Applies an ActivationFunctionType.
Value activate(Value x, int code);

}  // namespace dunnock::tflite
