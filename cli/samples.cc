#include "samples.h"

#include "core/check.h"
#include "inputs.h"
#include "runtime/signature.h"

namespace dunnock::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDepth = 8;
// Those after the first line cannot be read. They are listed so that they get an error, and are not passed over.
constexpr std::string_view kExtensions[] = {".npy", ".pb",  ".png", ".jpg",  ".jpeg", ".jfif", ".wav",  //
                                            ".npz", ".bmp", ".gif", ".heic", ".tif",  ".tiff", ".webp",
                                            ".mp3", ".flac"};

// A file for each input, by its name or as ONNX's test data names them. Empty if the folder holds none of them.
std::vector<fs::path> files_for(const std::vector<TensorInfo>& inputs, const fs::path& folder) {
  const std::vector<fs::path> present = list_folder(folder);
  std::vector<fs::path> files;
  for (const TensorInfo& input : inputs) {
    const auto fits = [&](const fs::path& file) {
      return !fs::is_directory(file) && (file.stem() == file_stem_for(input.name) || file.stem() == input.name ||
                                         file.filename() == text("input_{}.pb", files.size()));
    };
    const auto found = std::ranges::find_if(present, fits);
    if (found == present.end() && files.empty()) break;
    require(found != present.end(), "{}: there is no file for input '{}'", folder.string(), input.name);
    files.push_back(*found);
  }
  return files;
}

void find_sets(const std::vector<TensorInfo>& inputs, const fs::path& path, int depth,
               std::vector<std::vector<fs::path>>& sets) {
  if (!fs::is_directory(path)) {
    require(inputs.size() == 1,
            "{}: the model takes {}, so each sample needs a folder with a file of each of those names", path.string(),
            quoted_names(inputs));
    return sets.push_back({path});
  }
  // A picture that happens to have the name of the only input is one sample among the others of its folder.
  const auto is_tensor = [](const fs::path& file) { return file.extension() == ".pb" || file.extension() == ".npy"; };
  if (std::vector<fs::path> files = files_for(inputs, path);
      !files.empty() && (inputs.size() > 1 || (depth > 0 && is_tensor(files[0]))))
    return sets.push_back(std::move(files));
  require(depth < kMaxDepth, "{}: the folders are nested too deeply", path.string());
  for (const fs::path& inner : list_folder(path)) find_sets(inputs, inner, depth + 1, sets);
}

// The samples of one input's file.
class FileSamples {
 public:
  FileSamples(const fs::path& path, const TensorInfo& wanted, const media::ImageOptions& options)
      : path_(path), wanted_(wanted), options_(options) {
    if (path.extension() != ".npy" || !wanted.has_shape) return;
    const NpyFile& file = stack_.emplace(path);
    const Shape& shape = file.type().shape;
    const int rank = wanted.shape.size();
    // Either each entry is a whole input, or the entries take the place of a batch.
    const bool is_batch = shape.size() == rank && rank > 1 && wanted.shape[0] <= 1;
    if (shape.size() != rank + 1 && !is_batch) {
      stack_.reset();
      return;
    }
    count_ = shape[0];
    shape_ = is_batch ? shape.with(0, 1) : shape.range(1, rank + 1);
  }

  int64_t count() const { return count_; }

  Tensor sample(int64_t index) const {
    Tensor tensor = stack_ ? stack_->entry(index) : load_file(path_, wanted_, options_).tensor;
    if (stack_) tensor = {tensor.type().with_shape(shape_), tensor.data(), tensor.owner()};
    with_context([&] { return path_.string(); }, [&] { check_input(wanted_, tensor.type()); });
    return tensor;
  }

 private:
  fs::path path_;
  TensorInfo wanted_;
  media::ImageOptions options_;
  std::optional<NpyFile> stack_;
  Shape shape_;
  int64_t count_ = 1;
};

class Walker {
 public:
  Walker(std::vector<TensorInfo> inputs, const Arguments& arguments)
      : inputs_(std::move(inputs)), options_(arguments.image) {
    require(fs::exists(arguments.data), "{}: there is no such file or folder", arguments.data);
    find_sets(inputs_, arguments.data, 0, sets_);
  }

  int64_t count() const {
    int64_t total = 0;
    for (const std::vector<fs::path>& set : sets_) total += open(set)[0].count();
    return total;
  }

  std::optional<std::vector<Tensor>> operator()() {
    while (files_.empty() || next_sample_ == files_[0].count()) {
      if (next_set_ == sets_.size()) return std::nullopt;
      files_ = open(sets_[next_set_++]);
      next_sample_ = 0;
    }
    std::vector<Tensor> sample;
    for (const FileSamples& file : files_) sample.push_back(file.sample(next_sample_));
    ++next_sample_;
    return sample;
  }

 private:
  std::vector<FileSamples> open(const std::vector<fs::path>& set) const {
    std::vector<FileSamples> files;
    for (size_t i = 0; i < set.size(); ++i) {
      files.emplace_back(set[i], inputs_[i], options_);
      require(files[i].count() == files[0].count(), "{} holds {} sample(s), but {} holds {}", set[0].string(),
              files[0].count(), set[i].string(), files[i].count());
    }
    return files;
  }

  std::vector<TensorInfo> inputs_;
  media::ImageOptions options_;
  std::vector<std::vector<fs::path>> sets_;
  std::vector<FileSamples> files_;
  size_t next_set_ = 0;
  int64_t next_sample_ = 0;
};

}  // namespace

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string extension = lower_case(entry.path().extension().string());
    const bool is_sample = entry.is_directory() || std::ranges::contains(kExtensions, extension);
    if (is_sample && !entry.path().filename().string().starts_with('.') && entry.path().filename() != "__MACOSX")
      paths.push_back(entry.path());
  }
  require(!error, "{}: cannot read the folder: {}", folder.string(), error.message());
  std::ranges::sort(paths);
  return paths;
}

std::vector<fs::path> list_samples(const fs::path& path, int depth) {
  if (!fs::is_directory(path)) return {path};
  require(depth < kMaxDepth, "{}: the folders are nested too deeply", path.string());
  std::vector<fs::path> files;
  for (const fs::path& inner : list_folder(path))
    std::ranges::move(list_samples(inner, depth + 1), std::back_inserter(files));
  return files;
}

Samples open_samples(const std::vector<TensorInfo>& declared, const Arguments& arguments) {
  require(!declared.empty(), "{}: the model takes no input", arguments.model);
  const Walker walker(shaped_inputs(declared, arguments), arguments);
  const int64_t count = walker.count();
  require(count > 0, "{}: there are no samples; give .npy, ONNX .pb, PNG, JPEG or WAV files", arguments.data);
  return {count, walker};
}

}  // namespace dunnock::cli
