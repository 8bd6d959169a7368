#include "core/check.h"
#include "formats/model_source.h"
#include "formats/onnx/importer.h"
#include "formats/tflite/importer.h"

namespace dunnock {
namespace {

struct Signature {
  std::string_view start;
  const char* what;
};

// Files that people mistake for a model that we can open.
constexpr Signature kForeignFiles[] = {
    {"version https://git-lfs", "a Git LFS pointer; fetch the model with `git lfs pull`"},
    {"PK\x03\x04", "a zip archive, perhaps a PyTorch or Keras model; unpack it, or export it to ONNX"},
    {"\x89HDF", "an HDF5 file; convert the Keras model to TFLite or ONNX"},
    {"\x1f\x8b", "a gzip archive; unpack it first"},
    {"\x80\x02", "a Python pickle; export the model to ONNX"},
    {"GGUF", "a GGUF file; a language model runs with `dunnock generate`, or in a Generator"},
    {"\x89PNG", "a PNG image"},
    {"\xff\xd8\xff", "a JPEG image"},
    {"\x93NUMPY", "a NumPy array"},
    {"<", "an HTML or XML page, perhaps from a failed download"},
};

std::shared_ptr<ModelSource> parse(const FileBytes& file, const std::optional<std::filesystem::path>& path) {
  const std::string_view bytes = file.view();
  require(!bytes.empty(), "the file is empty");
  const bool is_tflite = tflite::has_identifier(bytes);
  for (const Signature& foreign : kForeignFiles) {
    require(is_tflite || !bytes.starts_with(foreign.start), "not an ONNX or TFLite model: it is {}", foreign.what);
  }
  std::shared_ptr<ModelSource> source = is_tflite ? tflite::open(file) : onnx::open(file, path);
  source->file = file;
  source->content = file.identity_of(bytes).then(source->content.value_or(Digest()));
  file.release(bytes);
  return source;
}

}  // namespace

Model Model::load(const std::filesystem::path& path) {
  const auto label = [&] { return path.string(); };
  const std::shared_ptr<ModelSource> source = with_context(label, [&] { return parse(FileBytes::map(path), path); });
  source->label = label();
  return Model(source);
}

Model Model::from_bytes(std::span<const std::byte> bytes) {
  return Model(
      with_context([] { return "the model"; }, [&] { return parse(FileBytes::copy_of(bytes), std::nullopt); }));
}

const std::vector<TensorInfo>& Model::inputs() const {
  return source_->inputs;
}

const std::vector<TensorInfo>& Model::outputs() const {
  return source_->outputs;
}

const std::vector<std::string>& Model::signatures() const {
  return source_->signatures;
}

void ModelFiles::check_target(const std::filesystem::path& path) const {
  std::error_code ignored;
  require(!std::filesystem::equivalent(path, label, ignored), "writing {} would overwrite the model itself",
          path.string());
}

Model Model::with_signature(const std::string& key) const {
  if (key.empty()) return *this;
  const auto found = std::ranges::find(signatures(), key);
  require(found != signatures().end(), "{}: there is no signature '{}'; it has {}", source_->label, key,
          signatures().empty() ? "none" : join(signatures()));
  const std::shared_ptr<ModelSource> source = source_->with_signature(found - signatures().begin());
  source->label = source_->label;
  source->signature = key;
  source->file = source_->file;
  source->family = source_->family;
  source->content = source_->content.transform([&](Digest whole) { return whole.then(key); });
  return Model(source);
}

std::vector<std::string> Model::blockers() const {
  std::vector<std::string> names;
  for (const TensorInfo& output : outputs()) names.push_back(output.name);
  return source_->blockers(names);
}

std::vector<OperatorInfo> supported_operators() {
  std::vector<OperatorInfo> all = onnx::list_operators();
  all.append_range(tflite::list_operators());
  return all;
}

void BlockerList::add(const std::string& cause, std::string_view node) {
  Entry& entry = entries_[cause];
  if (entry.count++ == 0) entry.first_node = node;
}

std::vector<std::string> BlockerList::lines() const {
  std::vector<std::string> result;
  for (const auto& [cause, entry] : entries_) {
    const std::string others = entry.count > 1 ? text(" and {} more", entry.count - 1) : "";
    result.push_back(text("{}{}: {}", entry.first_node, others, cause));
  }
  return result;
}

}  // namespace dunnock
