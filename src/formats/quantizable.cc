#include "formats/quantizable.h"

#include "formats/onnx/importer.h"
#include "formats/onnx/qdq.h"

namespace dunnock {

struct Quantizable::Content {
  onnx::SitedModel sited;
  std::string label;
};

Quantizable::Quantizable(const Model& model, const Probe& probe, bool needs_blocks) {
  const std::string& label = model.source().label;
  const auto probe_proto = [&](const onnx::ModelProto& proto, const std::vector<std::string>& names) {
    return probe(onnx::model_of(proto, label), names);
  };
  // DequantizeLinear has an axis from opset 13, and blocks from 21.
  content_ = std::make_unique<Content>(
      Content{onnx::find_sites(*onnx::proto_of(model.source()), probe_proto, needs_blocks ? 21 : 13), label});
}

Quantizable::~Quantizable() = default;

const std::vector<Site>& Quantizable::sites() const {
  return content_->sited.sites;
}

const std::vector<std::string>& Quantizable::telling_tensors() const {
  return content_->sited.telling_tensors;
}

Model Quantizable::with(std::span<const SiteChoice> choices, const Grids& grids) const {
  return onnx::model_of(onnx::with_quantization(content_->sited, choices, grids), content_->label);
}

}  // namespace dunnock
