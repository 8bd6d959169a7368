#include "backends/tosa/program.h"

#include <flatbuffers/flatbuffers.h>

namespace dunnock::tosa {
namespace {

// The limit of the level 8K.
constexpr size_t kMaxRank = 6;

class Serializer {
 public:
  using Offset = flatbuffers::Offset<void>;
  // An absent field is a null offset.
  using Slot = std::variant<int32_t, uint8_t, Offset>;

  Offset table(const std::vector<Slot>& slots) {
    const flatbuffers::uoffset_t start = builder.StartTable();
    for (size_t i = 0; i < slots.size(); ++i) {
      const flatbuffers::voffset_t place = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(i));
      if (const auto* offset = std::get_if<Offset>(&slots[i])) builder.AddOffset(place, *offset);
      if (const auto* number = std::get_if<int32_t>(&slots[i])) builder.AddElement(place, *number);
      if (const auto* byte = std::get_if<uint8_t>(&slots[i])) builder.AddElement(place, *byte);
    }
    return {builder.EndTable(start)};
  }

  Offset text(const std::string& words) { return builder.CreateSharedString(words).Union(); }
  Offset list(const std::vector<Offset>& items) { return builder.CreateVector(items).Union(); }
  Slot slot(int32_t number) { return number; }
  Slot slot(bool flag) { return static_cast<uint8_t>(flag); }
  Slot slot(const Ints& numbers) {
    return builder.CreateVector(std::vector<int32_t>(numbers.begin(), numbers.end())).Union();
  }
  Slot slot(const Bytes& bytes) {
    builder.ForceVectorAlignment(bytes.size(), 1, 8);
    return builder.CreateVector(bytes).Union();
  }

  flatbuffers::FlatBufferBuilder builder;
};

}  // namespace

int64_t size_of(Type type) {
  return type == Type::i32 || type == Type::f32 ? 4 : type == Type::i16 ? 2 : 1;
}

Tensor Program::add(Op op, const std::vector<Tensor>& operands, Type type, const Ints& shape,
                    std::vector<Field> fields) {
  if (shape.size() > kMaxRank) throw std::runtime_error("TOSA has tensors of up to 6 axes");
  Entry& entry = entries_.emplace_back(Entry{
      {entries_.size(), type, shape}, "t" + std::to_string(entries_.size()), op, {}, std::move(fields), location});
  for (const Tensor& operand : operands) entry.operands.push_back(operand.number);
  return entry.result;
}

Tensor Program::input(Type type, const Ints& shape) {
  const Tensor tensor = add({}, {}, type, shape);
  entries_.back().name = "input" + std::to_string(inputs.size());
  return inputs.emplace_back(tensor);
}

// A result that is also an input, a constant or another output needs a name of its own.
void Program::output(const Tensor& tensor) {
  const bool is_own = !tensor.content && entries_[tensor.number].name.starts_with('t');
  const Tensor named = is_own ? tensor : add(Op::identity, {tensor}, tensor.type, tensor.shape);
  entries_[named.number].name = "output" + std::to_string(outputs.size());
  outputs.push_back(named);
}

Tensor Program::constant(Type type, const Ints& shape, Bytes content) {
  add(type == Type::shape ? Op::const_shape : Op::constant, {}, type, shape);
  entries_.back().result.content = std::make_shared<Bytes>(std::move(content));
  return entries_.back().result;
}

Tensor Program::sizes(const Ints& values) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
  return constant(Type::shape, {std::ssize(values)}, {bytes, bytes + values.size() * sizeof(int64_t)});
}

Bytes Program::serialize() const {
  std::vector<bool> is_needed(entries_.size());
  for (const auto* ends : {&inputs, &outputs}) {
    for (const Tensor& end : *ends) is_needed[end.number] = true;
  }
  int64_t bytes = 0;
  for (size_t i = entries_.size(); i-- > 0;) {
    for (const size_t operand : entries_[i].operands) is_needed[operand] = is_needed[operand] || is_needed[i];
    if (is_needed[i] && entries_[i].result.content) bytes += std::ssize(*entries_[i].result.content);
  }
  if (bytes > 2'000'000'000) throw std::runtime_error("its weights do not fit a TOSA file of 2 GB");

  Serializer s;
  using Offset = Serializer::Offset;
  std::vector<Offset> operators;
  std::vector<Offset> tensors;
  std::vector<Offset> shapes;
  const auto names_of = [&](const auto& items, auto number) {
    std::vector<Offset> names;
    for (const auto& item : items) names.push_back(s.text(entries_[std::invoke(number, item)].name));
    return s.list(names);
  };
  for (const Entry& entry : entries_) {
    const Tensor& result = entry.result;
    if (!is_needed[result.number]) continue;
    const Serializer::Slot content = result.content ? s.slot(*result.content) : Offset();
    if (result.type == Type::shape) {
      shapes.push_back(s.table({s.text(entry.name), static_cast<int32_t>(result.shape[0]), content}));
    } else {
      tensors.push_back(
          s.table({s.text(entry.name), s.slot(result.shape), static_cast<int32_t>(result.type), content}));
    }
    if (entry.op == Op{}) continue;
    std::vector<Serializer::Slot> fields;
    for (const Field& field : entry.fields)
      fields.push_back(std::visit([&](const auto& value) { return s.slot(value); }, field));
    // The union of attributes has the order of the operators.
    operators.push_back(s.table({static_cast<int32_t>(entry.op), static_cast<uint8_t>(entry.op), s.table(fields),
                                 names_of(entry.operands, std::identity()), s.list({s.text(entry.name)}),
                                 entry.location.empty() ? Offset() : s.table({s.text(entry.location)})}));
  }
  const Offset block = s.table({s.text("main"), s.list(operators), s.list(tensors), names_of(inputs, &Tensor::number),
                                names_of(outputs, &Tensor::number), s.list(shapes)});
  const Offset version = s.table({1, 0, 0, uint8_t{0}});
  s.builder.Finish(s.table({version, s.list({s.table({s.text("main"), s.list({block})})})}), "TOSA");
  return {s.builder.GetBufferPointer(), s.builder.GetBufferPointer() + s.builder.GetSize()};
}

}  // namespace dunnock::tosa
