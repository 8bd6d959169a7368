#include "datasets.h"

#include <numeric>

#include "core/check.h"
#include "core/digest.h"
#include "core/element.h"
#include "dunnock/tensor_file.h"
#include "inputs.h"
#include "media/idx.h"
#include "runtime/signature.h"
#include "samples.h"

namespace dunnock::cli {
namespace {

namespace fs = std::filesystem;

Shape without_ones(const Shape& shape) {
  Shape kept;
  std::ranges::for_each(shape, [&](int64_t size) { kept = size != 1 ? kept + Dims{size} : kept; });
  return kept;
}

// Makes one sample of an array into one of a model's input.
class SampleFitter {
 public:
  SampleFitter(const TensorType& given, const TensorInfo& wanted, const media::ImageOptions& options)
      : type_{wanted.dtype, given.shape} {
    const Shape declared = wanted.shape.range(std::min(wanted.shape.size(), 1), wanted.shape.size());
    const bool is_flat = given.shape.size() == 1 && given.elements() == declared.product();
    if (wanted.has_shape && !declared.contains(-1) && (is_flat || without_ones(declared) == without_ones(given.shape)))
      type_.shape = declared;
    TensorInfo one = wanted;
    one.shape = Dims{-1} + declared;
    check_input(one, type_.with_shape(Dims{1} + type_.shape));
    // Bytes are pixels, as for `dunnock run`.
    const bool are_pixels = given.dtype == DType::u8;
    mean_ = options.mean.empty() ? std::vector{are_pixels && wanted.dtype == DType::i8 ? 128.0 : 0} : options.mean;
    scale_ = options.scale.empty() ? std::vector{are_pixels && is_float(wanted.dtype) ? 1 / 255.0 : 1} : options.scale;
    const auto channels = static_cast<int64_t>(std::max(mean_.size(), scale_.size()));
    const bool is_last = channels == 1 || (!type_.shape.empty() && type_.shape.back() == channels);
    const auto is_whole = [&](const std::vector<double>& list) {
      return list.size() == 1 || std::ssize(list) == channels;
    };
    require(is_whole(mean_) && is_whole(scale_) && (is_last || (!type_.shape.empty() && type_.shape[0] == channels)),
            "mean and scale need one number, or one for each channel of {}", type_.shape);
    run_ = is_last ? 1 : type_.elements() / channels;
    changes_ = given.dtype != type_.dtype || mean_ != std::vector{0.0} || scale_ != std::vector{1.0};
  }

  Tensor operator()(const Tensor& given) const {
    if (!changes_) return {type_, given.data(), given.owner()};
    Tensor sample(type_);
    const bool is_uniform = mean_.size() + scale_.size() == 2;
    const auto real = [&](double value, int64_t i) {
      return is_uniform ? (value - mean_[0]) * scale_[0]
                        : (value - mean_[i / run_ % mean_.size()]) * scale_[i / run_ % scale_.size()];
    };
    if (given.dtype() == DType::u8 && type_.dtype == DType::f32) {
      int64_t i = 0;
      std::ranges::transform(given.values<uint8_t>(), sample.values<float>().begin(),
                             [&](uint8_t pixel) { return static_cast<float>(real(pixel, i++)); });
      return sample;
    }
    for (int64_t i = 0, count = type_.elements(); i < count; ++i) {
      const double value = real(load_element<double>(given.dtype(), given.data(), i), i);
      store_element(type_.dtype, sample.data(), i, value);
      require(is_float(type_.dtype) || load_element<double>(type_.dtype, sample.data(), i) == value,
              "{} does not fit an input of {}", value, type_.dtype);
    }
    return sample;
  }

 private:
  TensorType type_;
  std::vector<double> mean_;
  std::vector<double> scale_;
  int64_t run_;  // Elements from one channel to the next.
  bool changes_;
};

class Opener {
 public:
  Opener(const Recipe& recipe, const std::vector<TensorInfo>& inputs)
      : recipe_(recipe), inputs_(inputs), has_classes_(recipe.trainer.losses.at(0).kind == "cross_entropy") {
    const Settings keys = recipe.keys.table("data");
    image_ = {static_cast<media::Layout>(keys.choice("layout", "auto nchw nhwc")),
              static_cast<media::Fit>(keys.choice("resize", "stretch crop none")), keys.flag("bgr", false),
              keys.reals("mean"), keys.reals("scale")};
  }

  // `more` lists the keys that the table may have besides those of its source.
  Dataset open(const Settings& keys, std::string_view more) {
    const Settings first = recipe_.keys.table("data");
    const int sources = (keys.has("folder") ? 1 : 0) + (keys.has("csv") ? 1 : 0) + (keys.has("inputs") ? 1 : 0);
    const bool is_first = keys.path() == first.path();
    keys.allow(text("{} {}", more,
                    sources != 1         ? "folder csv inputs labels label ignore header decimal"
                    : keys.has("folder") ? (is_first ? "folder layout resize bgr" : "folder")
                    : keys.has("csv")    ? (is_first ? "csv label ignore header decimal" : "csv")
                                         : "inputs labels"));
    require(sources == 1, "{}: it needs one of folder, csv and inputs", keys.place());
    if (keys.has("folder")) return open_folder(recipe_.resolve(keys.word("folder")), is_first);
    if (keys.has("inputs")) return open_arrays(keys);
    const fs::path path = recipe_.resolve(keys.word("csv"));
    return with_context([&] { return path.string(); },
                        [&] {
                          TableData table = read_table(path, first, has_classes_, vocabulary);
                          return of_arrays(table.all, [path, lines = std::move(table.lines)](int64_t index) {
                            return text("{}, line {}", path.string(), lines[index]);
                          });
                        });
  }

  Vocabulary vocabulary;

 private:
  Dataset open_folder(const fs::path& folder, bool settles) {
    require(inputs_.size() == 1, "a folder gives one input, but the model takes {}", quoted_names(inputs_));
    std::vector<std::pair<fs::path, int64_t>> files;
    std::vector<std::string>& classes = vocabulary.classes;
    for (const fs::path& own : list_folder(folder)) {
      require(fs::is_directory(own), "{}: it lies outside the folders of the classes", own.string());
      if (settles) classes.push_back(own.filename().string());
      const int64_t number = std::ranges::find(classes, own.filename().string()) - classes.begin();
      require(number < std::ssize(classes), "{}: the training data has no such class", own.string());
      const std::vector<fs::path> found = list_samples(own);
      require(!found.empty(), "{}: there are no samples in it", own.string());
      for (const fs::path& file : found) files.emplace_back(file, number);
    }
    require(!files.empty(), "{}: it needs a folder of samples for each class", folder.string());
    vocabulary.class_count = std::ssize(classes);
    TensorInfo wanted = inputs_[0];
    if (!wanted.shape.empty()) wanted.shape[0] = 1;
    const auto sample = [files, wanted, options = image_](int64_t index) {
      const auto& [path, number] = files[index];
      const media::Prepared loaded = load_file(path, wanted, options);
      const Tensor& input = loaded.tensor;
      const int skipped =
          input.shape().size() == wanted.shape.size() && !wanted.shape.empty() && input.shape()[0] == 1 ? 1 : 0;
      Tensor one = {input.type().with_shape(input.shape().range(skipped, input.shape().size())), input.data(),
                    input.owner()};
      with_context([&] { return files[index].first.string(); },
                   [&] {
                     const bool scales = !options.mean.empty() || !options.scale.empty();
                     if (scales && !loaded.is_scaled) one = SampleFitter(one.type(), wanted, options)(one);
                     check_input(wanted, one.type().with_shape(Dims{1} + one.shape()));
                   });
      return Batch{{one}, {Tensor::from<int64_t>({}, {number})}};
    };
    return {std::ssize(files), sample, [files](int64_t index) { return files[index].first.string(); }};
  }

  Dataset open_arrays(const Settings& keys) {
    Batch all;
    for (const auto& [key, tensors] : {std::pair("inputs", &all.inputs), {"labels", &all.labels}}) {
      for (const std::string& name : keys.words(key)) {
        const fs::path path = recipe_.resolve(name);
        const bool is_numpy = path.extension() == ".npy" || path.extension() == ".npz";
        tensors->push_back(is_numpy
                               ? load_npy(path)
                               : with_context([&] { return path.string(); }, [&] { return media::load_idx(path); }));
      }
    }
    const std::string files = join(keys.words(keys.has("labels") ? "labels" : "inputs"));
    return with_context(
        [&] { return keys.place("inputs"); },
        [&] { return of_arrays(all, [files](int64_t index) { return text("{}, sample {}", files, index); }); });
  }

  Dataset of_arrays(const Batch& all, const std::function<std::string(int64_t)>& place) {
    check_input_count(inputs_, all.inputs.size());
    const Dataset plain = Dataset::of(all);
    require(plain.size > 0, "there are no samples");
    std::vector<SampleFitter> fitters;
    for (const Tensor& one : plain.sample(0).inputs)
      fitters.emplace_back(one.type(), inputs_[fitters.size()], fitters.empty() ? image_ : media::ImageOptions());
    if (recipe_.fits_head_to_data && has_classes_ && !all.labels.empty() && vocabulary.class_count == 0) {
      const Tensor& labels = all.labels[0];
      const bool are_shares = is_float(labels.dtype()) && labels.shape().size() == 2 && labels.shape()[1] > 1;
      vocabulary.class_count =
          are_shares ? labels.shape()[1] : convert<int64_t>(std::ranges::max(to_vector<double>(labels)) + 1);
    }
    const auto sample = [=](int64_t index) {
      Batch one = plain.sample(index);
      with_context([&] { return place(index); },
                   [&] {
                     for (size_t i = 0; i < fitters.size(); ++i) one.inputs[i] = fitters[i](one.inputs[i]);
                   });
      return one;
    };
    return {plain.size, sample, place, true};
  }

  const Recipe& recipe_;
  const std::vector<TensorInfo>& inputs_;
  bool has_classes_;
  media::ImageOptions image_;
};

Dataset subset(const Dataset& all, std::span<const int64_t> chosen) {
  std::vector<int64_t> indices(chosen.begin(), chosen.end());
  std::ranges::sort(indices);
  return {std::ssize(indices), [=](int64_t i) { return all.sample(indices[i]); },
          [=](int64_t i) { return all.place(indices[i]); }, all.is_cheap};
}

}  // namespace

RecipeData open_data(const Recipe& recipe, const std::vector<TensorInfo>& inputs) {
  Opener opener(recipe, inputs);
  RecipeData data = {opener.open(recipe.keys.table("data"), "shuffle flip crop mean scale")};
  const Settings keys = recipe.keys.table("validation");
  if (keys.has("split")) {
    keys.allow("split");
    std::vector<int64_t> order(data.training.size);
    std::ranges::iota(order, 0);
    std::ranges::sort(order, {}, [&](int64_t index) { return Digest{}.then(recipe.trainer.seed, index).low; });
    const auto count = convert<int64_t>(std::round(keys.real("split") * static_cast<double>(order.size())));
    require(count > 0 && count < std::ssize(order),
            "{}: it must be a share that leaves some of the {} samples on each side", keys.place("split"),
            order.size());
    data.validation = subset(data.training, std::span(order).first(count));
    data.training = subset(data.training, std::span(order).subspan(count));
  } else if (recipe.keys.has("validation")) {
    data.validation = opener.open(keys, "split");
  }
  data.vocabulary = opener.vocabulary;
  return data;
}

}  // namespace dunnock::cli
