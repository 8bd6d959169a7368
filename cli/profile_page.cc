// The profile as one HTML page, with its plots as SVG.
#include <cmath>
#include <map>

#include "output.h"
#include "profile_report.h"

namespace dunnock::cli {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 14px system-ui, sans-serif; color: #222; background: #fff; max-width: 1180px; margin: 20px auto; padding: 0 16px }
h1 { font-size: 20px; overflow-wrap: anywhere } h2 { font-size: 16px; margin: 22px 0 4px } p { color: #555; margin: 4px 0 8px }
.pair { display: flex; flex-wrap: wrap; gap: 0 28px } .pair > div { flex: 1 1 440px }
table { border-collapse: collapse; width: 100% } th { color: #555 }
th, td { text-align: left; padding: 3px 8px; border-bottom: 1px solid #e6e6e6; white-space: nowrap }
.r { text-align: right; font-variant-numeric: tabular-nums } .w { white-space: normal; overflow-wrap: anywhere }
.bar { display: inline-block; height: 10px; margin-right: 6px }
svg { width: 100%; font-size: 12px } svg line { stroke: #e6e6e6 } svg text { fill: #555 } circle:hover { stroke: #000 }
</style>
)";
constexpr const char* kColours[] = {"#1f6fb2", "#c8501e", "#3d8b40", "#8456a8", "#a88400", "#666666"};
constexpr size_t kRowsShown = 12;

// The corners of a plot.
constexpr double kPlotLeft = 76;
constexpr double kPlotRight = 536;
constexpr double kPlotTop = 12;
constexpr double kPlotBottom = 262;

std::string escaped(std::string_view characters) {
  std::string result;
  for (const char c : printable(characters))
    result += std::string_view("&<>\"'").contains(c) ? text("&#{};", static_cast<int>(c)) : std::string(1, c);
  return result;
}

struct Axis {
  double at(double value) const {
    return start + (end - start) *
                       (is_logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low));
  }

  double low;
  double high;
  double start;
  double end;
  bool is_logarithmic;
  std::function<std::string(double)> show;
};

std::string plot(const Axis& x, const Axis& y, std::string_view x_title, const std::string& marks) {
  std::string svg = R"(<svg viewBox="0 0 570 300" role="img">)";
  for (const Axis* axis : {&x, &y}) {
    const auto count = axis->is_logarithmic ? std::lround(std::log10(axis->high / axis->low)) : 4;
    for (int i = 0; i <= count; ++i) {
      const double value = axis->is_logarithmic ? axis->low * std::pow(10, i) : axis->high * i / 4;
      svg += text(
          axis == &x
              ? R"(<line x1="{0:.1f}" x2="{0:.1f}" y1="{4}" y2="{5}"/><text x="{0:.1f}" y="{5}" dy="15" text-anchor="middle">{1}</text>)"
              : R"(<line y1="{0:.1f}" y2="{0:.1f}" x1="{2}" x2="{3}"/><text y="{0:.1f}" x="{2}" dx="-6" dy="4" text-anchor="end">{1}</text>)",
          axis->at(value), axis->show(value), kPlotLeft, kPlotRight, kPlotTop, kPlotBottom);
    }
  }
  return svg +
         text(R"(<text x="{}" y="296" text-anchor="middle">{}</text>{}</svg>)", (kPlotLeft + kPlotRight) / 2, x_title,
              marks) +
         "\n";
}

class Page {
 public:
  // The kernels of one step share its operands, so they count as one.
  Page(const Profile& profile, double bandwidth)
      : profile_(profile), bandwidth_(bandwidth), seconds_(std::max(profile.seconds(), 1e-12)) {
    for (const KernelRecord& record : profile.kernels) {
      if (!std::ranges::contains(backends_, record.backend)) backends_.push_back(record.backend);
      if (steps_.empty() || steps_.back().step != record.step) {
        steps_.push_back(record);
        continue;
      }
      KernelRecord& step = steps_.back();
      step.kernel += ", " + record.kernel;
      step.seconds += record.seconds;
      step.flops += record.flops;
      std::ranges::copy_if(record.nodes, std::back_inserter(step.nodes),
                           [&](const std::string& node) { return !std::ranges::contains(step.nodes, node); });
    }
  }

  std::string render() const {
    return std::string(kHead) +
           text(
               "<title>{0}</title></head><body><h1>{0}</h1><p>{1} in {2} kernels on {3} thread(s). Each time is a "
               "median.</p>\n",
               escaped(profile_.title), format_seconds(seconds_), profile_.kernels.size(), profile_.threads) +
           text(R"(<div class="pair"><div>{}</div><div>{}</div></div>)", roofline(), arena()) + costs() + placement() +
           "</body></html>\n";
  }

 private:
  const char* colour_of(const std::string& backend) const {
    return kColours[(std::ranges::find(backends_, backend) - backends_.begin()) % std::size(kColours)];
  }

  std::string share_cells(const std::string& backend, double seconds) const {
    return text(R"(<td class="r">{}<td><span class="bar" style="width:{:.0f}px;background:{}"></span>{:.1f}%)",
                format_seconds(seconds), 1 + 160 * seconds / seconds_, colour_of(backend), 100 * seconds / seconds_);
  }

  static std::string tip(const KernelRecord& step) {
    return text("<title>{}: {}\n{}</title>", escaped(step.kernel), format_seconds(step.seconds),
                escaped(node_list(step.nodes)));
  }

  std::string roofline() const {
    const auto number = [](double value) { return text("{:g}", value); };
    const double peak = profile_.peak_flops / 1e9;
    const double slope = bandwidth_ / 1e9;
    Axis x = {1, 10 * peak / slope, kPlotLeft, kPlotRight, true, number};
    Axis y = {peak / 10, peak, kPlotBottom, kPlotTop, true, number};
    std::vector<std::tuple<double, double, const KernelRecord*>> points;
    for (const KernelRecord& step : steps_) {
      if (step.flops > 0 && step.bytes > 0 && step.seconds > 0)
        points.emplace_back(step.flops / static_cast<double>(step.bytes), step.flops / step.seconds / 1e9, &step);
    }
    for (const auto& [intensity, rate, step] : points) {
      std::tie(x.low, x.high) = std::pair(std::min(x.low, intensity), std::max(x.high, intensity));
      std::tie(y.low, y.high) = std::pair(std::min(y.low, rate), std::max(y.high, rate));
    }
    for (Axis* axis : {&x, &y})
      std::tie(axis->low, axis->high) =
          std::pair(std::pow(10, std::floor(std::log10(axis->low))), std::pow(10, std::ceil(std::log10(axis->high))));
    const double first = std::max(x.low, y.low / slope);
    std::string marks = text(
        R"x(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}H{}" fill="none" stroke="#222"/><text transform="translate(22 137) rotate(-90)" text-anchor="middle">GFLOP/s</text>)x",
        x.at(first), y.at(first * slope), x.at(peak / slope), y.at(peak), kPlotRight);
    for (const auto& [intensity, rate, step] : points)
      marks += text(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}" fill="{}" fill-opacity=".55">{}</circle>)",
                    x.at(intensity), y.at(rate), 2.5 + 22 * std::sqrt(step->seconds / seconds_),
                    colour_of(step->backend), tip(*step));
    return "<h2>Roofline</h2>" + plot(x, y, "FLOP per byte of operands and weights", marks) +
           text(
               "<p>A larger circle takes longer. The roof is {:.0f} GFLOP/s in fp32, and one core's {:.0f} GB/s from "
               "memory. Caches, integers and Winograd's algorithm can pass it.</p>",
               peak, slope);
  }

  std::string arena() const {
    int64_t peak = 0;
    for (const KernelRecord& step : steps_) peak = std::max(peak, step.live_bytes);
    const Axis x = {0, seconds_, kPlotLeft, kPlotRight, false, format_seconds};
    const Axis y = {0,           static_cast<double>(std::max<int64_t>(peak, 4)),
                    kPlotBottom, kPlotTop,
                    false,       [](double bytes) { return format_bytes(std::llround(bytes)); }};
    std::string marks;
    double now = 0;
    for (const KernelRecord& step : steps_) {
      const double top = y.at(static_cast<double>(step.live_bytes));
      marks +=
          text(R"(<rect x="{:.2f}" y="{:.1f}" width="{:.2f}" height="{:.1f}" fill="{}" fill-opacity=".7">{}</rect>)",
               x.at(now), top, x.at(step.seconds) - kPlotLeft, kPlotBottom - top, colour_of(step.backend), tip(step));
      now += step.seconds;
    }
    return "<h2>Arena over time</h2>" + plot(x, y, "Time into the run", marks) +
           text("<p>The inner tensors that are live during each step, {} at most. Point at a step for its nodes.</p>",
                format_bytes(peak));
  }

  std::string costs() const {
    std::vector<KernelRecord> sorted = profile_.kernels;
    std::ranges::stable_sort(sorted, std::greater(), &KernelRecord::seconds);
    constexpr std::string_view kTable =
        R"(<table><tr><th class="r">Time<th>Share<th class="r">GFLOP/s<th>Kernel<th>Backend<th>Result<th>Nodes)";
    std::string html = text("<h2>Kernels by cost</h2>{}\n", kTable);
    for (size_t i = 0; i < sorted.size(); ++i) {
      const KernelRecord& r = sorted[i];
      if (i == kRowsShown) html += text("</table><details><summary>{} more</summary>{}", sorted.size() - i, kTable);
      html += text(R"(<tr>{}<td class="r">{}<td>{}<td>{}<td>{}<td class="w" title="{}">{})",
                   share_cells(r.backend, r.seconds),
                   r.flops > 0 && r.seconds > 0 ? text("{:.0f}", r.flops / r.seconds / 1e9) : "", escaped(r.kernel),
                   escaped(r.backend), escaped(r.result), escaped(join(r.nodes)), escaped(node_list(r.nodes))) +
              "\n";
    }
    return html + (sorted.size() > kRowsShown ? "</table></details>" : "</table>");
  }

  std::string placement() const {
    std::map<std::pair<std::string, std::string>, std::pair<int, double>> groups;
    for (const KernelRecord& record : profile_.kernels) {
      auto& [count, seconds] = groups[{record.backend, record.fallback_reason}];
      ++count;
      seconds += record.seconds;
    }
    std::string html =
        R"(<h2>Placement and copies</h2><table><tr><th class="r">Time<th>Share<th>Backend<th class="r">Kernels<th>Why it fell back)";
    for (const auto& [key, sums] : groups)
      html += text(R"(<tr>{}<td>{}<td class="r">{}<td class="w">{})", share_cells(key.first, sums.second),
                   escaped(key.first), sums.first, escaped(key.second)) +
              "\n";
    if (profile_.edges.empty()) return html + "</table>";
    html += R"(</table><p></p><table><tr><th>Edge<th class="r">Size<th>Memory<th>From<th>To)";
    for (const EdgeRecord& e : profile_.edges)
      html += text(R"(<tr><td>{}<td class="r">{}<td>{}<td class="w">{} {}<td class="w">{} {})", e.strategy,
                   format_bytes(e.bytes), escaped(e.memory), escaped(e.from_backend), escaped(e.from),
                   escaped(e.to_backend), escaped(e.to)) +
              "\n";
    return html + "</table>";
  }

  const Profile& profile_;
  double bandwidth_;
  double seconds_;
  std::vector<std::string> backends_;
  std::vector<KernelRecord> steps_;
};

}  // namespace

std::string profile_page(const Profile& profile, double bandwidth) {
  return Page(profile, bandwidth).render();
}

}  // namespace dunnock::cli
