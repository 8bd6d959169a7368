// A float ONNX model as the quantiser sees it: the places that could work on integers, and the model with some of them
// doing so.
#pragma once

#include <functional>
#include <map>

#include "dunnock/model.h"
#include "ops/quantize.h"

namespace dunnock {

// One node, with the bias and the clamp that follow it.
struct Site {
  enum class Kind : uint8_t {
    layer,       // A convolution, or a product with constant weights.
    table,       // A look-up of rows of constant weights.
    arithmetic,  // It works on integers only between others that do, as does the next kind.
    selection,   // Its outputs are copies of its input's elements, so they share its grid.
  };

  Kind kind;
  std::string name;
  std::string op_type;
  std::vector<std::string> inputs;  // The fp32 tensors that a run computes.
  std::vector<std::string> outputs;

  ConstantPtr weights;
  ConstantPtr bias;      // A vector. Null if the layer can have none.
  int filter_axis = 0;   // Of the weights: along the output channels, or along a table's rows.
  int depth_axis = 1;    // Of the weights: along the input channels of one group, or along a row.
  int64_t groups = 1;    // 0 if each output takes only some of the weights.
  int channel_axis = 1;  // Of the input.
  // For each tap of a convolution, the share of the outputs for which it lies inside the input.
  std::vector<double> coverage;
};

// scales * (codes - zeros), with a scale for each filter, or for each `block` entries along the depth axis too.
struct CodedWeights {
  ConstantPtr codes;
  ConstantPtr scales;
  ConstantPtr zeros;
  int bits = 8;
  int64_t block = 0;
  ConstantPtr bias;  // In place of the site's.
};

struct SiteChoice {
  bool takes_integers = false;
  const CodedWeights* weights = nullptr;  // Null leaves them as they are.
};

// The grid of a tensor.
using Grids = std::map<std::string, Grid, std::less<>>;

class Quantizable {
 public:
  // Gives the named tensors of a model, for one sample input.
  using Probe = std::function<std::vector<Tensor>(const Model&, const std::vector<std::string>&)>;

  // The model is_onnx. Scales and shifts that follow a convolution, such as batch norm, are folded into it.
  Quantizable(const Model& model, const Probe& probe, bool needs_blocks);
  ~Quantizable();

  // In the order in which they run.
  const std::vector<Site>& sites() const;
  // The tensors that show how good a model is: its outputs, or its last layers' if it goes on to pick from them.
  const std::vector<std::string>& telling_tensors() const;

  // There is a choice for each site, and a grid for each input of those that take integers.
  Model with(std::span<const SiteChoice> choices, const Grids& grids) const;

 private:
  struct Content;
  std::unique_ptr<Content> content_;
};

}  // namespace dunnock
