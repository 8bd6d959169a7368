// Finding the places of an ONNX model that could work on integers, and writing QuantizeLinear and DequantizeLinear
// there.
#pragma once

#include "formats/onnx/editor.h"
#include "formats/quantizable.h"

namespace dunnock::onnx {

struct SitedModel {
  // Where a site is among the main graph's nodes.
  struct Place {
    size_t node;
    size_t bias_node;  // The site's own node, or an Add after it.
    size_t bias_input;
  };

  ModelProto model;
  std::vector<Site> sites;
  std::vector<Place> places;
  std::vector<std::string> telling_tensors;
};

using ProtoProbe = std::function<std::vector<Tensor>(const ModelProto&, const std::vector<std::string>&)>;

// Also raises the model to `opset`, if it is older.
SitedModel find_sites(const ModelProto& model, const ProtoProbe& probe, int64_t opset);

ModelProto with_quantization(const SitedModel& sited, std::span<const SiteChoice> choices, const Grids& grids);

}  // namespace dunnock::onnx
