#include "curves.h"

#include "core/text.h"

namespace dunnock::cli {
namespace {

constexpr int kPanelWidth = 420;
constexpr int kHeight = 300;
// The plot's corners within its panel.
constexpr double kLeft = 60;
constexpr double kRight = 400;
constexpr double kTop = 40;
constexpr double kBottom = 260;

struct Curve {
  const char* name;
  const char* colour;
  Metrics EpochRecord::* metrics;
};
constexpr Curve kCurves[] = {{"training", "#1f6fb2", &EpochRecord::training},
                             {"validation", "#c8501e", &EpochRecord::validation}};

// 1, 2 or 5 times a power of ten, that cuts the span into up to five parts.
double tick_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 5)));
  return power * (span <= 5 * power ? 1 : span <= 10 * power ? 2 : span <= 25 * power ? 5 : 10);
}

std::string label(double x, double y, const char* anchor, const std::string& words, const char* colour = "#333") {
  return text(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)"
              "\n",
              x, y, anchor, colour, words);
}

// Empty if nothing was measured.
std::string panel(const std::vector<EpochRecord>& history, const char* title, double Metrics::* measure) {
  std::vector<double> values;
  for (const EpochRecord& record : history)
    values.insert(values.end(), {record.training.*measure, record.validation.*measure});
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return "";
  const auto [least, most] = std::ranges::minmax(values);
  const double step = tick_step(std::max({most - least, std::abs(most) * 1e-2, 1e-9}));
  const double low = std::floor(least / step) * step;
  const int ticks = static_cast<int>((most - low) / step) + 1;
  const auto epochs = static_cast<double>(std::max<size_t>(history.size(), 2));
  const auto x_of = [&](int64_t epoch) {
    return kLeft + (kRight - kLeft) * static_cast<double>(epoch - 1) / (epochs - 1);
  };
  const auto y_of = [&](double value) { return kBottom - (kBottom - kTop) * (value - low) / (ticks * step); };

  std::string svg =
      label(kLeft, kTop - 16, "start", title) + label((kLeft + kRight) / 2, kBottom + 34, "middle", "epoch");
  for (int i = 0; i <= ticks; ++i) {
    const double y = y_of(low + i * step);
    svg += text(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", kLeft, y, kRight) +
           label(kLeft - 6, y + 4, "end", text("{:.4g}", low + i * step));
  }
  const auto every = static_cast<int64_t>(std::max(tick_step(epochs), 1.0));
  for (int64_t epoch = every; epoch <= std::ssize(history); epoch += every)
    svg += label(x_of(epoch), kBottom + 16, "middle", std::to_string(epoch));
  for (const Curve& curve : kCurves) {
    std::string points;
    for (const EpochRecord& record : history) {
      const double value = record.*curve.metrics.*measure;
      if (!std::isfinite(value)) continue;
      points += text("{:.1f},{:.1f} ", x_of(record.epoch), y_of(value));
      svg +=
          text(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", x_of(record.epoch), y_of(value), curve.colour);
    }
    if (points.empty()) continue;
    svg += text(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="1.5"/>)", points, curve.colour);
    svg += label(kRight - (&curve == kCurves ? 80 : 0), kTop - 16, "end", curve.name, curve.colour);
  }
  return svg;
}

}  // namespace

std::string history_as_csv(const std::vector<EpochRecord>& history) {
  std::string csv = "epoch,step,loss,accuracy,validation_loss,validation_accuracy,lr,seconds\n";
  for (const EpochRecord& r : history) {
    const double numbers[] = {r.training.loss, r.training.accuracy, r.validation.loss, r.validation.accuracy, r.lr,
                              r.seconds};
    csv += text("{},{},{}\n", r.epoch, r.step,
                join(numbers, ",", [](double x) { return std::isnan(x) ? "" : text("{:.7g}", x); }));
  }
  return csv;
}

std::string history_as_svg(const std::vector<EpochRecord>& history) {
  const std::string accuracy = panel(history, "accuracy", &Metrics::accuracy);
  return text(R"svg(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} {}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{}<g transform="translate({})">{}</g>
</svg>
)svg",
              kPanelWidth * (accuracy.empty() ? 1 : 2), kHeight, panel(history, "loss", &Metrics::loss), kPanelWidth,
              accuracy);
}

}  // namespace dunnock::cli
