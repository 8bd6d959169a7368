// The layers without weights that work on each pixel by itself.
#include <optional>

#include "backends/cpu/epilogue.h"
#include "core/axes.h"
#include "core/element.h"
#include "eval/known.h"
#include "ops/indexing.h"

namespace dunnock::cpu {
namespace {

// Above this, the table of picks would outweigh the data.
constexpr int64_t kMaxPickedChannels = 4096;
constexpr int64_t kPickedPixels = 64;

// For each output channel, the input channel that it copies, or -1 for the fill value.
struct ChannelSources {
  std::vector<int64_t> sources;
  float fill = 0;
};

std::optional<ChannelSources> channel_sources(const Node& node) {
  if (!node.as<Gather>() && !node.as<Slice>() && !node.as<Pad>()) return std::nullopt;
  const Value x = node.input(0);
  const int last = x.rank() - 1;
  const int64_t count = node.output().dim(last);
  if (count > kMaxPickedChannels || x.dim(last) > kMaxPickedChannels ||
      node.output().shape() != x.shape().with(last, count)) {
    return std::nullopt;
  }
  ChannelSources result;
  if (const auto* op = node.as<Gather>(); op != nullptr && op->axis == last && is_constant(node.input(1))) {
    result.sources = numbers_of<int64_t>(node.input(1));
    for (int64_t& source : result.sources) source = checked_index(source, x.dim(last));
  } else if (const auto* part = node.as<Slice>(); part != nullptr && part->step.back() != 1) {
    if (part->step != Dims::filled(x.rank(), 1).with(last, part->step.back())) return std::nullopt;
    for (int64_t i = 0; i < count; ++i) result.sources.push_back(part->start.back() + i * part->step.back());
  } else if (const auto* padding = node.as<Pad>(); padding != nullptr && is_constant(node.input(1))) {
    for (int64_t i = 0; i < count; ++i)
      result.sources.push_back(padded_index(i - padding->before.back(), x.dim(last), padding->mode));
    result.fill = static_cast<float>(scalar_of(node.input(1)).value_or(0));
  }
  return result.sources.empty() ? std::nullopt : std::optional(result);
}

// Covers the sources of each output vector with as few input vectors as possible.
std::vector<LanePick> plan_picks(std::vector<int64_t> sources, int64_t in_channels, int64_t lanes) {
  std::vector<LanePick> picks;
  const auto as_unsigned = [](int64_t source) { return static_cast<uint64_t>(source); };  // Puts -1 last.
  for (int64_t target = 0; target < std::ssize(sources); target += lanes) {
    const auto wanted = std::span(sources).subspan(target, std::min(lanes, std::ssize(sources) - target));
    do {
      const int64_t first =
          std::max<int64_t>(std::min(std::ranges::min(wanted, {}, as_unsigned), in_channels - lanes), 0);
      LanePick& pick = picks.emplace_back(LanePick{{}, static_cast<int32_t>(first), static_cast<int32_t>(target)});
      std::ranges::fill(pick.lanes, -1);
      for (size_t lane = 0; lane < wanted.size(); ++lane) {
        if (wanted[lane] < first || wanted[lane] >= first + lanes) continue;
        pick.lanes[lane] = static_cast<int8_t>(wanted[lane] - first);
        wanted[lane] = -1;
      }
    } while (std::ranges::max(wanted) >= 0);
  }
  return picks;
}

// Channel shuffles, strided slices of the channels, and padding of the channels.
class ChannelPickLayer final : public Layer {
 public:
  ChannelPickLayer(const Target& target, const Node& node, const Nodes& tail, const ChannelSources& map)
      : epilogue(target, &node, tail, false),
        simd_(target.simd()),
        in_channels_(node.input(0).dim(-1)),
        out_channels_(node.output().dim(-1)),
        has_bytes_(is_byte(node.output().dtype())),
        picks_(plan_picks(map.sources, in_channels_, has_bytes_ ? kMaxLanes : simd_.lanes)),
        fill_(map.fill) {
    is_pixelwise = true;
    inputs = {{true, false}};
    phases = {{"pick_channels"}};
    cycles = 1.5 * static_cast<double>(Extent(node.output().shape()).pixels() * std::ssize(picks_));
  }

  void run(const LayerCall& call) const override {
    const Image& in = call.inputs[0];
    call.for_each_run(0, call.rows, [&](Range rows) {
      const int64_t pixels = rows.size() * call.out.width;
      for (int64_t first = 0; first < pixels; first += kPickedPixels) {
        const Range block = {first, std::min(first + kPickedPixels, pixels)};
        const auto matrix = [&]<class T>(T) {
          return RowsOf<T, T>{in.row<T>(rows.begin) + first * in.pitch,
                              in.pitch,
                              call.out.row<T>(rows.begin) + first * call.out.pitch,
                              call.out.pitch,
                              block.size(),
                              out_channels_};
        };
        if (has_bytes_) {
          simd_.pick_bytes(matrix(uint8_t{}), in_channels_, picks_.data(), std::ssize(picks_),
                           static_cast<uint8_t>(static_cast<int>(fill_)));
        } else {
          simd_.pick_lanes(matrix(float{}), in_channels_, picks_.data(), std::ssize(picks_), fill_);
        }
        epilogue.run(call, rows.begin, block, {0, out_channels_});
      }
    });
  }

  const Epilogue epilogue;

 private:
  const Simd& simd_;
  int64_t in_channels_;
  int64_t out_channels_;
  bool has_bytes_;
  std::vector<LanePick> picks_;
  float fill_;
};

class ElementwiseLayer final : public Layer {
 public:
  ElementwiseLayer(const Target& target, const Nodes& chain)
      : epilogue(target, nullptr, chain, false), channels_(chain.back()->output().dim(-1)) {
    is_pixelwise = true;
    phases = {{""}};
  }

  void run(const LayerCall& call) const override {
    call.for_each_run(0, call.rows, [&](Range rows) {
      epilogue.run(call, rows.begin, {0, rows.size() * call.out.width}, {0, channels_});
    });
  }

  const Epilogue epilogue;

 private:
  int64_t channels_;
};

}  // namespace

bool can_pick_channels(const Node& node) {
  return channel_sources(node).has_value();
}

Stage channel_pick_stage(Target& target, Node& node, const Nodes& tail) {
  return stage_of<ChannelPickLayer>(target, node, tail, channel_sources(node).value_or(ChannelSources()));
}

Stage elementwise_stage(Target& target, const Nodes& chain) {
  const auto layer = std::make_shared<ElementwiseLayer>(target, chain);
  return layer->epilogue.complete(layer, {}, {});
}

}  // namespace dunnock::cpu
