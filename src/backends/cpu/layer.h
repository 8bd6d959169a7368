// A layer computes any band of rows of a channels-last image. That lets a pipeline split it between threads, and run
// several layers band by band, with only a few rows of each inner image in memory.
#pragma once

#include <limits>

#include "backends/cpu/target.h"
#include "eval/parts.h"
#include "plan/kernel.h"

namespace dunnock::cpu {

// Any tensor seen as images. Sequences and matrices are one pixel wide.
struct Extent {
  Extent() = default;
  explicit Extent(const Shape& shape);

  int64_t pixels() const { return height * width; }

  int64_t batch = 1;
  int64_t height = 1;
  int64_t width = 1;
  int64_t channels = 1;
};

// One image in memory. An operand that broadcasts over pixels has pitches of 0.
struct Image {
  template <class T = float>
  T* row(int64_t y) const {
    return reinterpret_cast<T*>(at(y));
  }
  std::byte* at(int64_t y, int64_t pixel = 0, int64_t channel = 0) const {
    return data + ((ring > 0 ? y % ring : y) * row_pitch + pixel * pitch + channel) * size;
  }
  // The end of the rows from y on that follow each other in memory.
  int64_t run_end(int64_t y) const { return ring > 0 ? y - y % ring + ring : std::numeric_limits<int64_t>::max(); }

  std::byte* data;
  int64_t pitch;  // From pixel to pixel.
  int64_t row_pitch;
  int64_t width;
  int64_t ring;  // If not 0, only this many rows are kept, in a circle.
  bool repeats;  // It has one channel, which stands for all.
  int size;      // Of an element, in bytes.
};

struct LayerCall {
  // Calls visit(rows) for stretches that are contiguous in the output, and in the inputs from `first_input` on.
  template <class Visit>
  void for_each_run(size_t first_input, Range band, Visit visit) const {
    for (int64_t y = band.begin; y < band.end;) {
      int64_t end = std::min(band.end, out.run_end(y));
      for (const Image& input : inputs.subspan(first_input)) end = std::min(end, input.run_end(y));
      visit(Range{y, end});
      y = end;
    }
  }

  // Charges the time so far to one of the layer's phases.
  void charge(int phase) const {
    if (clock != nullptr) clock->charge(first_phase + phase);
  }

  std::span<const Image> inputs;
  Image out;
  Range rows;
  const Operand* weights;  // What each of the layer's packings reads.
  const std::byte* packed;
  Range parts;  // Of the layer's channel_parts.
  float* scratch;
  PhaseClock* clock;
  int first_phase;
};

// Brings weights into the form that a layer reads, some parts at a time.
struct Packing {
  int64_t bytes;
  int64_t parts;
  int64_t scratch_floats;
  std::function<void(RowReader& from, std::byte* to, Range parts, float* scratch)> fill;
  int64_t enlargement = 0;  // See HeldWeight.
};

// Constant weights are packed once, and those that a run computes at the start of each call of the kernel.
struct PackedWeights {
  template <class T = float>
  const T* in(const LayerCall& call) const {
    return reinterpret_cast<const T*>(constant.data() != nullptr ? constant.data() : call.packed + offset);
  }

  Tensor constant;
  int64_t offset = 0;
};

// Input 0 may be read through a window. The others line up with the output, pixel for pixel.
class Layer {
 public:
  virtual ~Layer() = default;
  virtual void run(const LayerCall& call) const = 0;
  // The rows of input 0 that these output rows need.
  virtual Range input_rows(Range rows) const { return rows; }

  // `form` identifies the packing.
  PackedWeights hold(Target& target, Value source, Digest form, Packing packing);
  // Padded to whole vectors. Zeros if it is absent.
  PackedWeights hold_bias(Target& target, Value bias, int64_t channels);

  std::vector<Phase> phases;  // For the whole batch.
  std::vector<InputAccess> inputs;
  bool is_pixelwise = false;       // Input 0 lines up with the output too, so images of any width will do.
  bool has_dense_output = false;   // It cannot leave gaps between its pixels.
  int64_t row_step = 1;            // Bands begin at multiples of this.
  int64_t channel_parts = 1;       // Shares of the output channels that can be computed apart.
  bool splits_by_channel = false;  // Threads should take channels rather than rows, as the weights outweigh the image.
  int64_t scratch_floats = 0;
  int64_t weight_bytes = 0;
  double cycles = 0;           // For one image.
  bool stacks_images = false;  // It runs alone, on the batch as one tall image.

  // For the weights that a run computes. The last two are valid only while planning.
  std::vector<Packing> packings;
  int64_t packed_bytes = 0;
  Values packed_from;
  Nodes weight_views;
};

// A layer with its place in the graph.
struct Stage {
  std::shared_ptr<const Layer> layer;
  Nodes nodes;
  Values inputs;
  std::vector<HeldWeight> weights = {};

  Value output() const { return nodes.back()->output(); }
};

using StageMaker = Stage (*)(Target&, Node&, const Nodes&);

// Each of these takes the main node, which its can_ function accepts, and the element-wise nodes after it.
bool can_convolve(const Node& node);
Stage convolution_stage(Target& target, Node& node, const Nodes& tail);
bool can_convolve_integers(const Node& node);
Stage integer_convolution_stage(Target& target, Node& node, const Nodes& tail);
Stage integer_depthwise_stage(Target& target, Node& node, const Nodes& tail);

// How many neighbouring pixels an integer convolution should compute as one.
int64_t best_pixel_group(const Target& target, const Node& node);
Stage pixel_group_stage(Target& target, Node& node, const Nodes& tail, int64_t count);

// For a node with an 8-bit result that is not a convolution. Null if there is no layer for it.
StageMaker byte_stage_maker(const Node& node);

bool can_slide(const Node& node);
Stage window_stage(Target& target, Node& node, const Nodes& tail);

bool can_resize(const Node& node);
Stage resize_stage(Target& target, Node& node, const Nodes& tail);

bool can_pick_channels(const Node& node);
Stage channel_pick_stage(Target& target, Node& node, const Nodes& tail);

// True if `operand` broadcasts to `shape` in a way that an Image can express.
bool is_image_operand(Value operand, const Shape& shape);
Stage elementwise_stage(Target& target, const Nodes& chain);

}  // namespace dunnock::cpu
