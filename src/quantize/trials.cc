#include "quantize/trials.h"

#include <cmath>
#include <unordered_set>

#include "core/element.h"
#include "quantize/weights.h"

namespace dunnock {

std::string to_string(Form form) {
  constexpr const char* kNames[] = {"int8", "weights4", "weights8", "float"};
  return kNames[static_cast<int>(form)];
}

Trials::Trials(const Quantizable& model, const Calibration& calibration, Form fewest, int threads)
    : model_(model),
      sites_(model.sites()),
      calibration_(calibration),
      threads_(threads),
      bytes_(sites_.size()),
      nibbles_(sites_.size()),
      floats_(open(Forms(sites_.size(), Form::floats))) {
  for (size_t i = 0; i < sites_.size(); ++i) {
    if (!sites_[i].weights) continue;
    std::vector<double> means = calibration.input_means(i);
    if (!std::ranges::all_of(means, [](double mean) { return std::isfinite(mean); })) means.clear();
    bytes_[i] = round_weights(sites_[i], 8, means);
    if (fewest == Form::weights4) nibbles_[i] = round_weights(sites_[i], 4, means);
  }
  for (const SampleInputs& sample : calibration.kept_samples()) expected_.push_back(floats_.run(sample));
}

Forms Trials::settled(Forms forms) const {
  std::unordered_set<std::string_view> offered;
  const auto is_finite = [&](const std::string& name) { return calibration_.is_finite(name); };
  for (size_t i = 0; i < sites_.size(); ++i) {
    const Site& site = sites_[i];
    Form& form = forms[i];
    if (form == Form::int8 && (site.kind == Site::Kind::table || !std::ranges::all_of(site.inputs, is_finite)))
      form = Form::weights8;
    if (form == Form::weights4 && !nibbles_[i]) form = Form::weights8;
    if (!bytes_[i] && (site.weights || form != Form::int8)) form = Form::floats;
    if (site.weights && form == Form::int8) offered.insert(site.inputs[0]);
  }
  for (size_t i = 0; i < sites_.size(); ++i) {
    const auto is_offered = [&](const std::string& name) { return offered.contains(name); };
    if (!sites_[i].weights && !std::ranges::all_of(sites_[i].inputs, is_offered)) forms[i] = Form::floats;
    if (forms[i] == Form::int8) offered.insert(sites_[i].outputs.begin(), sites_[i].outputs.end());
  }
  std::unordered_set<std::string_view> taken;
  for (size_t i = sites_.size(); i-- > 0;) {
    const auto is_taken = [&](const std::string& name) { return taken.contains(name); };
    if (!sites_[i].weights && std::ranges::none_of(sites_[i].outputs, is_taken)) forms[i] = Form::floats;
    if (forms[i] == Form::int8) taken.insert(sites_[i].inputs.begin(), sites_[i].inputs.end());
  }
  return forms;
}

Model Trials::build(const Forms& forms) const {
  std::vector<SiteChoice> choices;
  for (size_t i = 0; i < forms.size(); ++i) {
    const std::optional<CodedWeights>& coded = (forms[i] == Form::weights4 ? nibbles_ : bytes_)[i];
    choices.push_back({forms[i] == Form::int8, forms[i] != Form::floats && coded ? &*coded : nullptr});
  }
  return model_.with(choices, grids);
}

Session Trials::open(const Forms& forms) const {
  return Session(build(forms), {.threads = threads_, .outputs = model_.telling_tensors()});
}

double Trials::error(const Forms& forms, size_t samples) const {
  const Session session = open(forms);
  std::vector<double> errors(session.outputs().size());
  std::vector<double> sizes(errors.size());
  for (size_t sample = 0; sample < std::min(samples, expected_.size()); ++sample) {
    const std::vector<Tensor> results = session.run(calibration_.kept_samples()[sample]);
    for (size_t i = 0; i < results.size(); ++i) {
      const std::vector<double> wanted = to_vector<double>(expected_[sample][i]);
      std::vector<double> found = to_vector<double>(results[i]);
      if (found.size() != wanted.size()) found.assign(wanted.size(), 0);
      for (size_t j = 0; j < wanted.size(); ++j) {
        if (!std::isfinite(wanted[j])) continue;
        errors[i] += std::isfinite(found[j]) ? (found[j] - wanted[j]) * (found[j] - wanted[j]) : HUGE_VAL;
        sizes[i] += wanted[j] * wanted[j];
      }
    }
  }
  double worst = 0;
  for (size_t i = 0; i < errors.size(); ++i)
    worst = std::max(worst, errors[i] > 0 ? std::sqrt(errors[i] / sizes[i]) : 0);
  return worst;
}

}  // namespace dunnock
