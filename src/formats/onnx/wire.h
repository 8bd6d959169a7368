// Reading protobuf fields, with the checks that protozero leaves to its caller.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace dunnock::onnx {

class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  // Moves to the next field, which the caller then reads or skips. Returns its number, or 0 at the end.
  uint32_t next() { return reader_.next() ? reader_.tag() : 0; }
  void skip() { reader_.skip(); }

  int64_t integer() { return as(Wire::varint).get_int64(); }
  std::string_view bytes() {
    const protozero::data_view view = as(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  // A repeated number comes either packed or one entry at a time.
  void append(std::vector<int64_t>& list) {
    list.reserve(4);
    if (!is_packed()) return list.push_back(integer());
    for (const int64_t value : reader_.get_packed_int64()) list.push_back(value);
  }
  void append(std::vector<float>& list) {
    if (!is_packed()) return list.push_back(as(Wire::fixed32).get_float());
    for (const float value : reader_.get_packed_float()) list.push_back(value);
  }
  void append(std::vector<double>& list) {
    if (!is_packed()) return list.push_back(as(Wire::fixed64).get_double());
    for (const double value : reader_.get_packed_double()) list.push_back(value);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader& as(Wire expected) {
    if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
    return reader_;
  }

  protozero::pbf_reader reader_;
};

}  // namespace dunnock::onnx
