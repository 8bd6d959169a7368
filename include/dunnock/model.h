// A model as its file describes it, before any input shape is known.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dunnock/tensor.h"

namespace dunnock {
class ModelSource;
}  // namespace dunnock

#pragma GCC visibility push(default)
namespace dunnock {

// real = scale * (stored - zero_point)
struct Quantization {
  float scale;
  int32_t zero_point;
};

struct TensorInfo {
  // True if no dimension is open.
  bool is_concrete() const;

  std::string name;
  DType dtype = DType::f32;
  Shape shape;                                              // -1 marks an open dimension.
  bool has_shape = true;                                    // False if the file does not even give the rank.
  std::optional<Quantization> quantization = std::nullopt;  // If the file gives the tensor one scale.
  std::vector<std::string> dimension_names = {};            // Up to the last that the file names.
};

// "float32[?,3,224,224]".
std::string to_string(const TensorInfo& info);

// Immutable and cheap to copy. Sessions made from one Model share its weights.
class Model {
 public:
  // Opens an ONNX or TFLite file; the format is told from the content.
  static Model load(const std::filesystem::path& path);
  // The same from memory. The bytes are copied.
  static Model from_bytes(std::span<const std::byte> bytes);

  explicit Model(std::shared_ptr<const ModelSource> source) : source_(std::move(source)) {}

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  // A TFLite file may have several entry points, each with its own names for inputs and outputs.
  const std::vector<std::string>& signatures() const;
  // An empty key changes nothing.
  Model with_signature(const std::string& key) const;
  // The model with the weights of an adapter or a checkpoint that was trained on it. The others are shared.
  Model with_adapter(const std::filesystem::path& path) const;

  // Everything that keeps the model from running and shows without input shapes, a line for each cause.
  std::vector<std::string> blockers() const;
  const ModelSource& source() const { return *source_; }
  const std::shared_ptr<const ModelSource>& shared_source() const { return source_; }

 private:
  std::shared_ptr<const ModelSource> source_;
};

}  // namespace dunnock
#pragma GCC visibility pop
