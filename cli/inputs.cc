#include "inputs.h"

#include <charconv>
#include <random>

#include "core/check.h"
#include "core/element.h"
#include "core/file_bytes.h"
#include "media/audio.h"
#include "output.h"
#include "runtime/signature.h"

namespace dunnock::cli {
namespace {

// Matches [NAME=]VALUE words to inputs. Words with no name take the inputs that are left, in order.
std::vector<std::string> assign(const std::vector<TensorInfo>& inputs, const std::vector<std::string>& words) {
  std::vector<std::string> values(inputs.size());
  std::vector<std::string> unnamed;
  for (const std::string& word : words) {
    // Names and paths may both hold an equals sign, so the names are tried first.
    const auto named =
        std::ranges::find_if(inputs, [&](const TensorInfo& input) { return word.starts_with(input.name + "="); });
    std::error_code ignored;
    if (named != inputs.end()) {
      std::string& value = values[named - inputs.begin()];
      if (!value.empty()) throw UsageError(text("input '{}' is given twice", named->name));
      value = word.substr(named->name.size() + 1);
    } else if (word.contains('=') && !std::filesystem::exists(word, ignored)) {
      fail("there is no input named '{}'; the inputs are {}", word.substr(0, word.find('=')), quoted_names(inputs));
    } else {
      unnamed.push_back(word);
    }
  }
  for (const std::string& word : unnamed) {
    const auto free = std::ranges::find(values, "");
    require(free != values.end(), "'{}' is one too many: the inputs are {}", word, quoted_names(inputs));
    *free = word;
  }
  return values;
}

Shape parse_shape(const std::string& word) {
  Shape shape;
  for (const char* at = word.c_str(); shape.empty() || *at++ != '\0';) {
    int64_t size = -1;
    at = std::from_chars(at, word.c_str() + word.size(), size).ptr;
    if (size < 0 || (*at != '\0' && *at != 'x' && *at != ','))
      throw UsageError(text("'{}' is not a shape such as 1x3x224x224", word));
    shape.push_back(size);
  }
  return shape;
}

Tensor invent(const TensorInfo& input, uint32_t seed) {
  const std::optional<TensorType> type = concrete_type(input);
  if (!type)
    throw UsageError(text("input '{}' is {}; give its shape with --shape, or a file with -i", input.name, input));
  Tensor tensor(*type);
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> uniform;
  for (int64_t i = 0, count = tensor.elements(); i < count; ++i) {
    store_element(type->dtype, tensor.data(), i, is_float(type->dtype) ? uniform(random) : 1);
  }
  return tensor;
}

}  // namespace

// The content tells the format, except for ONNX tensors, which have no signature.
media::Prepared load_file(const std::string& path, const TensorInfo& wanted, const media::ImageOptions& options) {
  const auto place = [&] { return path; };
  const FileBytes file = with_context(place, [&] { return FileBytes::map(path); });
  const std::string_view bytes = file.view();
  if (bytes.starts_with("\x93NUMPY") || path.ends_with(".npz")) return {load_npy(path)};
  if (path.ends_with(".pb")) return {load_onnx_tensor(path)};
  return with_context(place, [&] {
    if (media::is_png(bytes)) return prepare_image(media::decode_png(bytes), wanted, options);
    if (media::is_jpeg(bytes)) return prepare_image(media::decode_jpeg(bytes), wanted, options);
    const bool is_wave = bytes.size() > 12 && bytes.substr(8, 4) == "WAVE";
    require(is_wave, "not a .npy, ONNX .pb, PNG, JPEG or WAV file");
#ifdef DUNNOCK_WITHOUT_SOUND
    unsupported("a static program reads no WAV files; give the samples as .npy");
#else
    return media::load_audio(path, wanted);
#endif
  });
}

std::string lower_case(std::string word) {
  std::ranges::transform(word, word.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return word;
}

std::string file_stem_for(const std::string& name) {
  std::string stem = name.substr(0, 200);
  std::ranges::replace_if(
      stem, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
  return stem.empty() || stem[0] == '.' ? "_" + stem : stem;
}

std::vector<TensorInfo> shaped_inputs(const std::vector<TensorInfo>& declared, const Arguments& arguments) {
  std::vector<TensorInfo> inputs = declared;
  const std::vector<std::string> shapes = assign(declared, arguments.shapes);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (shapes[i].empty()) continue;
    inputs[i] = {declared[i].name, declared[i].dtype, parse_shape(shapes[i]), true, declared[i].quantization};
    check_input(declared[i], {inputs[i].dtype, inputs[i].shape});
  }
  return inputs;
}

std::optional<TensorType> concrete_type(const TensorInfo& input) {
  TensorInfo single = input;
  if (!single.shape.empty() && single.shape[0] < 0) single.shape[0] = 1;
  return single.is_concrete() ? std::optional(TensorType{single.dtype, single.shape}) : std::nullopt;
}

std::vector<Tensor> load_inputs(const std::vector<TensorInfo>& declared, const Arguments& arguments, bool may_invent) {
  const std::vector<TensorInfo> wanted = shaped_inputs(declared, arguments);
  const std::vector<std::string> paths = assign(declared, arguments.inputs);
  std::vector<Tensor> tensors;
  for (uint32_t i = 0; i < wanted.size(); ++i) {
    if (paths[i].empty()) {
      if (!may_invent)
        throw UsageError(text("input '{}', {}, has no file; give one with -i", wanted[i].name, wanted[i]));
      tensors.push_back(invent(wanted[i], i));
      continue;
    }
    const media::Prepared prepared = load_file(paths[i], wanted[i], arguments.image);
    with_context([&] { return paths[i]; }, [&] { check_input(wanted[i], prepared.tensor.type()); });
    if (!prepared.applied.empty())
      std::cerr << printable(text("{} <- {}: {}", wanted[i].name, paths[i], prepared.applied)) << '\n';
    tensors.push_back(prepared.tensor);
  }
  return tensors;
}

}  // namespace dunnock::cli
