// Calibrates, measures each site's damage, and gives the worst sites more bits until the error is within bounds.
#include "dunnock/quantize.h"

#include <chrono>
#include <cmath>
#include <numeric>

#include "core/check.h"
#include "core/sorting.h"
#include "formats/export.h"
#include "formats/model_source.h"
#include "quantize/trials.h"
#include "runtime/export.h"

namespace dunnock {
namespace {

// Damage only ranks the sites, so a few samples will do.
constexpr size_t kDamageSamples = 4;
// Clipping harms some models far more than its share of the squared error suggests, so each of these is tried.
constexpr double kClippingWeights[] = {1, 8, 1e9};

Form form_named(const std::string& mode) {
  for (const Form form : {Form::int8, Form::weights4, Form::weights8}) {
    if (to_string(form) == mode) return form;
  }
  fail("the mode must be int8, weights8 or weights4, not '{}'", mode);
}

// Gives one site more bits.
struct Concession {
  size_t site;
  Form form;
  double gain;  // In squared error, as the errors of sites add up much like independent noise.
};

class Search {
 public:
  Search(const Quantizable& model, const Calibration& calibration, Form fewest, const QuantizeOptions& options)
      : trials(model, calibration, fewest, options.threads),
        sites_(model.sites()),
        options_(options),
        start_(trials.settled(Forms(sites_.size(), fewest))),
        damage_(sites_.size()) {
    error_of_all = HUGE_VAL;
    Grids best;
    for (const double weight :
         std::span(kClippingWeights).first(fewest == Form::int8 ? std::size(kClippingWeights) : 1)) {
      trials.grids = calibration.grids(weight);
      if (const double error = trials.error(start_); best.empty() || error < error_of_all)
        std::tie(error_of_all, best) = std::pair(error, trials.grids);
    }
    trials.grids = best;
  }

  // The forms with the fewest concessions that meet the bound. With all of them, the model is the float one.
  Forms within(double max_error) {
    const std::vector<Concession> concessions = measure_damage(error_of_all > max_error);
    const auto after = [&](size_t count) {
      Forms forms = start_;
      for (const Concession& step : std::span(concessions).first(count))
        forms[step.site] = std::max(forms[step.site], step.form);
      return trials.settled(forms);
    };
    size_t too_few = 0;
    size_t enough = error_of_all > max_error ? concessions.size() : 0;
    for (int64_t round = 1; enough > too_few + 1; ++round) {
      const size_t middle = std::midpoint(too_few, enough);
      (trials.error(after(middle)) <= max_error ? enough : too_few) = middle;
      tell("Meeting the error bound", round, std::bit_width(concessions.size()));
    }
    return after(enough);
  }

  std::vector<QuantizedNode> describe(const Forms& forms) const {
    std::vector<QuantizedNode> nodes;
    for (size_t i = 0; i < sites_.size(); ++i) {
      if (is_measured(i)) nodes.push_back({sites_[i].name, sites_[i].op_type, to_string(forms[i]), damage_[i]});
    }
    sort_falling(nodes, &QuantizedNode::damage);
    return nodes;
  }

  Trials trials;
  double error_of_all;

 private:
  bool is_measured(size_t site) const {
    return start_[site] != Form::floats && sites_[site].kind != Site::Kind::selection;
  }

  void tell(std::string_view stage, int64_t done, int64_t total) const {
    if (options_.on_progress) options_.on_progress(stage, done, total);
  }

  double damage_of(size_t site, Form form) const {
    Forms forms(sites_.size(), Form::floats);
    forms[site] = form;
    return trials.error(forms, kDamageSamples);
  }

  // Returns the concessions, the greatest gain first.
  std::vector<Concession> measure_damage(bool needs_concessions) {
    std::vector<Concession> concessions;
    for (size_t i = 0; i < sites_.size(); ++i) {
      tell("Measuring each node", static_cast<int64_t>(i + 1), std::ssize(sites_));
      if (!is_measured(i)) continue;
      damage_[i] = damage_of(i, start_[i]);
      const bool has_middle = needs_concessions && sites_[i].weights && start_[i] != Form::weights8;
      const double rest = has_middle ? std::min(damage_of(i, Form::weights8), damage_[i]) : damage_[i];
      if (has_middle && rest < damage_[i])
        concessions.push_back({i, Form::weights8, damage_[i] * damage_[i] - rest * rest});
      concessions.push_back({i, Form::floats, rest * rest});
    }
    sort_falling(concessions, &Concession::gain);
    return concessions;
  }

  const std::vector<Site>& sites_;
  const QuantizeOptions& options_;
  Forms start_;
  std::vector<double> damage_;
};

double median_seconds(const Model& model, const SampleInputs& sample, int threads) {
  using Clock = std::chrono::steady_clock;
  const Session session(model, {.threads = threads});
  session.run(sample);
  std::vector<double> seconds;
  for (const auto end = Clock::now() + std::chrono::milliseconds(200);
       seconds.size() < 3 || (Clock::now() < end && seconds.size() < 1000);) {
    const auto start = Clock::now();
    session.run(sample);
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

}  // namespace

QuantizeReport quantize(const Model& model, const std::filesystem::path& output, const SampleSource& source,
                        const QuantizeOptions& options) {
  const Form fewest = form_named(options.mode);
  QuantizeReport report;
  report.max_error = options.max_error.value_or(fewest == Form::weights4 ? 0.15 : 0.05);
  require(report.max_error >= 0, "the error bound must be 0 or more, not {}", report.max_error);
  std::error_code ignored;
  require(std::filesystem::is_directory(std::filesystem::absolute(output, ignored).parent_path(), ignored),
          "{}: cannot write the file: its folder does not exist", output.string());
  model.source().check_target(output);

  SampleReader samples(model, source);
  const Quantizable::Probe probe = [&](const Model& probed, const std::vector<std::string>& names) {
    return Session(probed, {.threads = options.threads, .outputs = names}).run(samples.first());
  };
  const Quantizable quantizable(as_onnx(model, samples.first()), probe, fewest == Form::weights4);
  require(std::ranges::any_of(quantizable.sites(), [](const Site& site) { return site.weights != nullptr; }),
          "{}: its main graph has no convolution, product or table with constant fp32 weights, so there is nothing to "
          "quantise",
          model.source().label);
  const Calibration calibration(quantizable, samples, fewest == Form::int8, options);
  Search search(quantizable, calibration, fewest, options);
  const Forms forms = search.within(report.max_error);
  const Model result = search.trials.build(forms);

  report.samples = samples.count();
  report.error = search.trials.error(forms);
  report.error_of_all = search.error_of_all;
  report.nodes = search.describe(forms);
  report.seconds_before = median_seconds(model, samples.first(), options.threads);
  report.seconds_after = median_seconds(result, samples.first(), options.threads);
  report.bytes_before = model.source().file_bytes;
  report.bytes_after = write_onnx(result, output);
  return report;
}

}  // namespace dunnock
