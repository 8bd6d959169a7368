// Builds the model with each site in a given form, and measures its error.
#pragma once

#include "quantize/calibration.h"

namespace dunnock {

// From the fewest bits to the most. A site that cannot have a form takes the next that it can.
enum class Form : uint8_t { int8, weights4, weights8, floats };
using Forms = std::vector<Form>;

std::string to_string(Form form);

class Trials {
 public:
  Trials(const Quantizable& model, const Calibration& calibration, Form fewest, int threads);

  // What the sites really get. Arithmetic and selections take integers only between layers that do.
  Forms settled(Forms wanted) const;
  Model build(const Forms& forms) const;
  // The largest relative L2 error of a telling tensor, over the first `samples` of the kept ones.
  double error(const Forms& forms, size_t samples = SIZE_MAX) const;

  Grids grids;

 private:
  Session open(const Forms& forms) const;

  const Quantizable& model_;
  const std::vector<Site>& sites_;
  const Calibration& calibration_;
  int threads_;
  std::vector<std::optional<CodedWeights>> bytes_;
  std::vector<std::optional<CodedWeights>> nibbles_;
  Session floats_;  // While it lives, each trial shares the packed weights that it leaves alone.
  std::vector<std::vector<Tensor>> expected_;
};

}  // namespace dunnock
