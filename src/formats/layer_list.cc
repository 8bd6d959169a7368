#include "formats/layer_list.h"

#include "core/check.h"
#include "dunnock/layers.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/window.h"

namespace dunnock {
namespace {

// One entry of the list.
struct Entry {
  // A number for all spatial axes, or one for each.
  Dims per_axis(std::string_view key, const Dims& fallback, int64_t lowest = 1) const {
    const Dims given = keys.has(key) || fallback.empty()
                           ? keys.has_list(key) ? keys.dims(key, lowest) : Dims{keys.integer(key, std::nullopt, lowest)}
                           : fallback;
    return given.size() == 1 ? Dims::filled(spatial_dims(x.shape()).size(), given[0]) : given;
  }

  Window window(bool is_pool) const {
    Window result = {per_axis("size", is_pool ? Dims{2} : Dims())};
    result.stride = per_axis("stride", is_pool ? result.size : Dims{1});
    result.dilation = per_axis("dilation", {1});
    if (keys.has("padding") && !keys.has_word("padding")) {
      result.pad_before = result.pad_after = per_axis("padding", {}, 0);
    } else if (keys.choice("padding", is_pool ? "valid same" : "same valid") == (is_pool ? 1 : 0)) {
      return with_same_padding(result, x.shape());
    }
    return completed(result, x.shape());
  }

  int64_t count(std::string_view key) const { return keys.integer(key, std::nullopt, 1); }
  float real(std::string_view key, double fallback) const { return static_cast<float>(keys.real(key, fallback)); }
  bool has_bias() const { return keys.flag("bias", true); }

  Layers& layers;
  const Settings& keys;
  std::string name;
  Values inputs;
  Value x;
};

// "same" gives an image that is `stride` times as large.
Value transposed_convolution(const Entry& e) {
  Window window = e.window(false);
  const bool is_same = !e.keys.has("padding") || (e.keys.has_word("padding") && e.keys.word("padding") == "same");
  for (int axis = 0; is_same && axis < window.size.size(); ++axis) {
    const int64_t total = WindowAxis(window, axis).extent() - window.stride[axis];
    window.pad_before[axis] = std::max<int64_t>(total, 0) / 2;
    window.pad_after[axis] = total - window.pad_before[axis];
  }
  return e.layers.conv_transpose(e.name, e.x, e.count("filters"), window, e.has_bias());
}

template <Value (Layers::*kLayer)(const std::string&, Value, int64_t, bool)>
Value recurrent(const Entry& e) {
  Values sides;
  for (int side = 0; side <= static_cast<int>(e.keys.flag("bidirectional", false)); ++side) {
    const Value states = (e.layers.*kLayer)(e.name + (side == 0 ? "" : ".backwards"), e.x, e.count("units"), side == 1);
    sides.push_back(e.keys.flag("sequence", false) ? states : take(states, 1, side == 0 ? states.dim(1) - 1 : 0));
  }
  return concat(sides, -1);
}

template <ReduceKind kKind>
Value global_pool(const Entry& e) {
  const Dims axes = Dims::iota(spatial_dims(e.x.shape()).size() + 1).range(1, e.x.rank() - 1);
  return drop_axes(reduce(kKind, e.x, axes), axes);
}

Value sum(const Entry& e) {
  Value total = e.x;
  for (const Value other : std::span(e.inputs).subspan(1)) total = total + other;
  return total;
}

struct LayerType {
  std::string_view name;
  Value (*build)(const Entry&);
  std::string_view keys = {};
  bool joins = false;  // It takes several inputs.
};

// clang-format off
constexpr LayerType kLayerTypes[] = {
    {"dense", [](const Entry& e) { return e.layers.dense(e.name, e.x, e.count("units"), e.has_bias()); },
     "units bias init"},
    {"conv", [](const Entry& e) {
       return e.layers.conv(e.name, e.x, e.count("filters"), e.window(false), e.keys.integer("groups", 1), e.has_bias());
     }, "filters size stride dilation padding groups bias init"},
    {"depthwise", [](const Entry& e) {
       return e.layers.conv(e.name, e.x, e.x.dim(-1), e.window(false), e.x.dim(-1), e.has_bias());
     }, "size stride dilation padding bias init"},
    {"conv_transpose", transposed_convolution, "filters size stride padding bias init"},
    {"max_pool", [](const Entry& e) { return max_pool(e.x, e.window(true)); }, "size stride padding"},
    {"average_pool", [](const Entry& e) { return average_pool(e.x, e.window(true)); }, "size stride padding"},
    {"global_max_pool", global_pool<ReduceKind::max>},
    {"global_average_pool", global_pool<ReduceKind::mean>},
    {"upsample", [](const Entry& e) {
       return upsample(e.x, e.keys.integer("factor", 2), e.keys.choice("mode", "nearest linear") == 1);
     }, "factor mode"},
    {"batch_norm", [](const Entry& e) {
       return e.layers.batch_norm(e.name, e.x, e.real("epsilon", 1e-5), e.real("momentum", 0.1));
     }, "epsilon momentum"},
    {"layer_norm", [](const Entry& e) { return e.layers.layer_norm(e.name, e.x, e.real("epsilon", 1e-5)); }, "epsilon"},
    {"dropout", [](const Entry& e) { return dropout(e.x, e.real("rate", 0.5)); }, "rate"},
    {"embedding", [](const Entry& e) { return e.layers.embedding(e.name, e.x, e.count("entries"), e.count("units")); },
     "entries units"},
    {"positions", [](const Entry& e) {
       return e.x + e.layers.weights(e.name + ".weight", e.x.shape().range(1, e.x.rank()), Initializer::xavier);
     }},
    {"lstm", recurrent<&Layers::lstm>, "units sequence bidirectional"},
    {"gru", recurrent<&Layers::gru>, "units sequence bidirectional"},
    {"attention", [](const Entry& e) {
       return e.layers.attention(e.name, e.x, e.count("heads"), e.keys.flag("causal", false));
     }, "heads causal"},
    {"flatten", [](const Entry& e) { return reshape(e.x, {e.x.dim(0), -1}); }},
    {"reshape", [](const Entry& e) { return reshape(e.x, Dims{e.x.dim(0)} + e.keys.dims("shape", -1)); }, "shape"},
    {"add", sum, "", true},
    {"concat", [](const Entry& e) { return concat(e.inputs, -1); }, "", true},
    {"activation", [](const Entry& e) { return e.x; }},
};
// clang-format on

constexpr std::string_view kActivationNames = "none relu relu6 gelu silu hard_swish sigmoid tanh softmax";
constexpr Value (*kActivations[])(Value) = {[](Value x) { return x; },
                                            relu,
                                            [](Value x) { return clamp(x, 0, 6); },
                                            gelu,
                                            silu,
                                            hard_swish,
                                            sigmoid,
                                            tanh,
                                            [](Value x) { return softmax(x); }};

// With a batch of 1, views that drop axes of size 1 would lose track of it.
constexpr int64_t kBuiltBatch = 2;

}  // namespace

Model model_from_layers(const Settings& model, uint64_t seed) {
  model.allow("input dtype layers seed");
  const std::vector<Settings> list = model.tables("layers");
  require(!list.empty() && model.has("input"), "{}: a model needs an input and at least one layer",
          model.place("layers"));
  Builder builder;
  Layers layers(builder, model.integer("seed", seed));
  constexpr DType kTypesOfInput[] = {DType::f32, DType::i64, DType::i32};
  const DType dtype = !model.has("dtype") && list[0].word("type", "") == "embedding"
                          ? DType::i64
                          : kTypesOfInput[model.choice("dtype", "float32 int64 int32")];
  Value last = builder.input("input", Dims{kBuiltBatch} + model.dims("input"), dtype);
  std::vector<std::string> names = {"input"};
  Values results = {last};
  std::map<std::string_view, int> counts;
  for (const Settings& keys : list) {
    keys.word("type");
    const LayerType& type = kLayerTypes[keys.choice(
        "type", join(kLayerTypes, " ", [](const LayerType& t) { return std::string(t.name); }))];
    keys.allow(text("type name from activation {}", type.keys));
    Entry entry = {layers, keys, keys.word("name", text("{}{}", type.name, ++counts[type.name]))};
    require(!std::ranges::contains(names, entry.name), "{}: two layers are named '{}'", keys.place("name"), entry.name);
    for (const std::string& name : keys.words("from")) {
      const auto found = std::ranges::find(names, name);
      require(found != names.end(), "{}: no earlier layer is named '{}'{}", keys.place("from"), name,
              suggestion(name, names));
      entry.inputs.push_back(results[found - names.begin()]);
    }
    if (entry.inputs.size() < (type.joins ? 2 : 1)) entry.inputs.insert(entry.inputs.begin(), last);
    require(type.joins == (entry.inputs.size() > 1), "{}: {} takes {}", keys.place("from"), type.name,
            type.joins ? "at least one more input" : "one input");
    entry.x = entry.inputs[0];
    const int activation = keys.choice("activation", kActivationNames);
    layers.initializer = keys.choice("init", "xavier he") == 0 ? Initializer::xavier : Initializer::he;
    try {
      last = kActivations[activation](type.build(entry));
    } catch (const Error& error) {
      if (std::string_view(error.what()).find(keys.path()) != std::string_view::npos) throw;
      fail("{} ({} of {}): {}", keys.place(), type.name, entry.x.shape().range(1, entry.x.rank()), error.what());
    }
    names.push_back(entry.name);
    results.push_back(last);
  }
  builder.output("output", last);
  return builder.model();
}

}  // namespace dunnock
