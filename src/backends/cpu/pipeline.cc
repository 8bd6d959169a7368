// Runs one layer, or several band by band, on as many threads as repay it.
#include <utility>
#include "backends/cpu/bands.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/program.h"

namespace dunnock::cpu {
namespace {

class Pipeline final : public Kernel {
 public:
  Pipeline(const Target& target, std::span<const Stage> stages, Values& operands) {
    const BandPlanner planner(target, stages);
    for (int i = 0; i < std::ssize(stages); ++i)
      add_step(stages[i], [&](size_t input) { return planner.source_of(i, input); }, operands);
    if (stages.size() == 1 && steps_[0].layer->is_pixelwise) flatten(steps_[0]);
    if (steps_[0].layer->stacks_images) stack_images(steps_[0]);
    plan_tasks(target, planner, Extent(stages.back().output().shape()).batch);
    for (Step& step : steps_) {
      if (&step == &steps_.back()) break;
      step.ring_pitch =
          step.layer->has_dense_output ? step.out.channels : target.best_pitch(step.out.channels, step.size);
      step.ring_offset = task_floats_;
      task_floats_ += ceil_div(step.ring * step.out.width * step.ring_pitch * step.size, kCacheLine) * kLineFloats;
    }
    output_any_pitch = !steps_.back().layer->has_dense_output;
    scratch_tasks = static_cast<int>(tasks_.size());
    task_scratch_bytes = task_floats_ * kFloatBytes;
    add_packings(target, operands);
  }

  void run(const KernelCall& call) const override {
    if (packing_tasks_ > 0) {
      call.in_parallel(packing_tasks_, [&](int task) { pack_weights(call, task); });
      if (call.clock != nullptr) call.clock->charge(static_cast<int>(phases.size()) - 1);
    }
    call.in_parallel(static_cast<int>(tasks_.size()), [&](int index) {
      const Task& task = tasks_[index];
      float* scratch = call.scratch_of<float>(index);
      for (int64_t image = task.images.begin; image < task.images.end; ++image) {
        for (const BandPlanner::Work& work : task.calls)
          run_work(call, task, image, work, scratch, index == 0 ? call.clock : nullptr);
      }
    });
  }

 private:
  struct Source {
    int step;  // -1 if it is an operand.
    int operand;
    Extent extent;
    bool spans_pixels;
    bool repeats;
    int size;  // Of an element, as in Step.
  };

  struct Step {
    std::shared_ptr<const Layer> layer;
    std::vector<Source> sources;
    Extent out;
    int first_phase;
    int size;
    int64_t ring = 0;
    int64_t ring_pitch = 0;
    int64_t ring_offset = 0;
    int first_weights = 0;  // Among the operands.
    int64_t packed_offset = 0;
  };

  struct Task {
    Range images;
    std::vector<BandPlanner::Work> calls;
    Range parts;  // Empty for all.
  };

  template <class SourceOf>
  void add_step(const Stage& stage, SourceOf source_of, Values& operands) {
    const Layer& layer = *stage.layer;
    Step step = {
        stage.layer, {}, Extent(stage.output().shape()), static_cast<int>(phases.size()), element_size(stage.output())};
    for (size_t i = 0; i < stage.inputs.size(); ++i) {
      const Extent extent(stage.inputs[i].shape());
      const bool is_main = i == 0 && !layer.is_pixelwise;
      step.sources.push_back({source_of(i), static_cast<int>(operands.size()), extent,
                              is_main || extent.pixels() == step.out.pixels(), extent.channels < step.out.channels,
                              element_size(stage.inputs[i])});
      if (source_of(i) >= 0) continue;
      operands.push_back(stage.inputs[i]);
      inputs.push_back(layer.inputs[i]);
    }
    phases.append_range(layer.phases);
    weights.append_range(stage.weights);
    task_floats_ = std::max(task_floats_, round_up(layer.scratch_floats, kLineFloats));
    // In a group, another task may still need the rows that this one would overwrite.
    if (!steps_.empty()) {
      for (InputAccess& input : inputs) input.may_be_output = false;
    }
    steps_.push_back(std::move(step));
  }

  void add_packings(const Target& target, Values& operands) {
    for (Step& step : steps_) {
      step.first_weights = static_cast<int>(operands.size());
      step.packed_offset = std::exchange(scratch_bytes, scratch_bytes + step.layer->packed_bytes);
      operands.append_range(step.layer->packed_from);
      for (const Packing& packing : step.layer->packings)
        task_scratch_bytes = std::max(task_scratch_bytes, packing.scratch_floats * kFloatBytes);
    }
    if (scratch_bytes == 0) return;
    packing_tasks_ = target.tasks_for(static_cast<double>(scratch_bytes) / 16, target.threads());
    scratch_tasks = std::max(scratch_tasks, packing_tasks_);
    phases.push_back({"pack_weights"});
  }

  void pack_weights(const KernelCall& call, int task) const {
    for (const Step& step : steps_) {
      const Operand* source = call.inputs + step.first_weights;
      std::byte* packed = call.scratch + step.packed_offset;
      for (const Packing& packing : step.layer->packings) {
        const Range parts = share_of(packing.parts, task, packing_tasks_);
        RowReader from(source->data);
        if (!parts.empty()) packing.fill(from, packed, parts, call.scratch_of<float>(task));
        ++source;
        packed += packing.bytes;
      }
    }
  }

  static void stack_images(Step& step) {
    for (Source& source : step.sources) {
      // An operand that all images share has as many pixels as they do, if that is one.
      source.spans_pixels &= source.extent.batch == step.out.batch;
      source.extent.height *= std::exchange(source.extent.batch, 1);
    }
    step.out.height *= std::exchange(step.out.batch, 1);
  }

  // Makes each pixel a row, and the whole batch one image if it can, so that work splits evenly and runs are long.
  static void flatten(Step& step) {
    const auto is_uniform = [&](const Source& source) {
      const int64_t rows = source.extent.batch * source.extent.pixels();
      return rows == 1 || rows == step.out.batch * step.out.pixels();
    };
    const bool joins_batch = std::ranges::all_of(step.sources, is_uniform);
    const auto reshape = [&](Extent& e) {
      e = Extent({joins_batch ? 1 : e.batch, (joins_batch ? e.batch : 1) * e.pixels(), 1, e.channels});
    };
    reshape(step.out);
    for (Source& source : step.sources) {
      reshape(source.extent);
      source.spans_pixels = source.extent.pixels() == step.out.pixels();
    }
  }

  void plan_tasks(const Target& target, const BandPlanner& planner, int64_t batch) {
    const Layer& last = *steps_.back().layer;
    const Extent& out = steps_.back().out;
    const bool is_alone = steps_.size() == 1;
    double cycles = 0;
    for (const Step& step : steps_) cycles += step.layer->cycles * static_cast<double>(batch);
    const int wanted = target.tasks_for(cycles, target.threads());
    const int64_t bands = ceil_div(out.height, last.row_step);
    const bool by_channel =
        is_alone && (last.splits_by_channel || (bands * out.batch < wanted && last.channel_parts > bands));
    const bool by_image = !by_channel && out.batch >= wanted && (out.batch % wanted == 0 || out.batch > bands);
    const int count = target.tasks_for(cycles, by_channel ? last.channel_parts : by_image ? out.batch : bands);

    std::vector<int64_t> rings(steps_.size());
    for (int i = 0; i < count; ++i) {
      const Range rows = by_channel || by_image ? Range{0, out.height} : share_of(out.height, i, count, last.row_step);
      tasks_.push_back({by_image ? share_of(out.batch, i, count) : Range{0, out.batch},
                        is_alone ? std::vector<BandPlanner::Work>{{0, rows}} : planner.schedule(rows, rings),
                        by_channel ? share_of(last.channel_parts, i, count) : Range()});
    }
    for (size_t i = 0; i < steps_.size(); ++i) steps_[i].ring = std::max<int64_t>(rings[i], 1);
  }

  static Image image_of(const Operand& operand, const Source& source, int64_t image) {
    const Extent& extent = source.extent;
    const int64_t pitch = source.spans_pixels ? operand.pitch : 0;
    std::byte* data = operand.data + (extent.batch > 1 ? image : 0) * extent.pixels() * operand.pitch * source.size;
    return {data, pitch, pitch * extent.width, extent.width, 0, source.repeats, source.size};
  }

  static Image ring_of(const Step& step, float* scratch, bool repeats) {
    return {reinterpret_cast<std::byte*>(scratch + step.ring_offset),
            step.ring_pitch,
            step.ring_pitch * step.out.width,
            step.out.width,
            step.ring,
            repeats,
            step.size};
  }

  void run_work(const KernelCall& call, const Task& task, int64_t image, const BandPlanner::Work& work, float* scratch,
                PhaseClock* clock) const {
    const Step& step = steps_[work.stage];
    Image images[Program::kMaxOperands];
    for (size_t i = 0; i < step.sources.size(); ++i) {
      const Source& s = step.sources[i];
      images[i] =
          s.step >= 0 ? ring_of(steps_[s.step], scratch, s.repeats) : image_of(call.inputs[s.operand], s, image);
    }
    const Image out = &step == &steps_.back()
                          ? image_of(call.outputs[0], {-1, 0, step.out, true, false, step.size}, image)
                          : ring_of(step, scratch, false);
    const Range parts = task.parts.empty() ? Range{0, step.layer->channel_parts} : task.parts;
    const LayerCall layer_call = {{images, step.sources.size()},
                                  out,
                                  work.rows,
                                  call.inputs + step.first_weights,
                                  call.scratch + step.packed_offset,
                                  parts,
                                  scratch,
                                  clock,
                                  step.first_phase};
    step.layer->run(layer_call);
    layer_call.charge(static_cast<int>(step.layer->phases.size()) - 1);
  }

  std::vector<Step> steps_;
  std::vector<Task> tasks_;
  int packing_tasks_ = 0;
  int64_t task_floats_ = 0;  // The layers' scratch, and then the rings.
};

}  // namespace

Substitution pipeline(const Target& target, std::span<const Stage> stages) {
  Values operands;
  KernelPtr kernel = std::make_shared<Pipeline>(target, stages, operands);
  Nodes nodes;
  for (const Stage& stage : stages) nodes.append_range(stage.nodes);
  return Substitution::compiled(std::move(nodes), operands, std::move(kernel));
}

}  // namespace dunnock::cpu
