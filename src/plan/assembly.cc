// Makes a plan of a draft and an arrangement.
#include "plan/paging.h"
#include "plan/plan.h"
#include "plan/weight_store.h"

namespace dunnock {
namespace {

constexpr int64_t kBriefBytes = 256 << 10;

using Kind = Action::Kind;

Plan assembled(Graph& graph, std::span<Backend* const> backends, const Terms& terms, bool optimized) {
  Draft draft(graph, backends, terms, optimized);
  const Arrangement arrangement = optimized ? Arrangement::find(draft.workload, Means::reorder, 0, terms.weights.notes)
                                            : Arrangement::plain(draft.workload);
  return {std::move(draft), arrangement, terms.weights, {}};
}

// A streamed weight stays for the next step if that reads it too. Any other is paged in once, in case it was evicted.
void page_weights(const Draft& draft, const Order& order, const std::vector<bool>& streamed, Paging& paging) {
  const auto first = static_cast<int>(paging.parts.size());
  for (const Draft::Weight& weight : draft.weights)
    paging.parts.push_back({weight.input < 0 ? weight.data : nullptr, weight.input, weight.bytes, weight.is_written});
  std::vector<bool> is_in(draft.weights.size());
  const auto weights_of = [&](size_t step) {
    const bool runs = step < order.size() && order[step].kind == Kind::run;
    return runs ? std::span(draft.steps[order[step].index].weights) : std::span<const int>();
  };
  for (size_t step = 0; step < order.size(); ++step) {
    Paging::Step& own = paging.steps[step];
    for (const int weight : weights_of(step)) {
      if (draft.weights[weight].bytes < kMinStoredBytes) continue;
      if (!is_in[weight]) own.before.push_back(first + weight);
      if (!is_in[weight] && streamed[weight]) own.read.push_back(first + weight);
      is_in[weight] = !streamed[weight] || std::ranges::contains(weights_of(step + 1), weight);
      if (!is_in[weight]) own.after.push_back(first + weight);
    }
  }
}

}  // namespace

Plan::Plan(Graph& graph, std::span<Backend* const> backends, const Terms& terms, bool optimized)
    : Plan(assembled(graph, backends, terms, optimized)) {}

Plan::Plan(Graph& graph, std::span<Backend* const> backends, bool optimized)
    : Plan(graph, backends, {*std::make_unique<WeightStore>()}, optimized) {}

Plan::Plan(Draft draft, const Arrangement& arrangement, const WeightStore& store, const std::vector<bool>& streamed)
    : constants_(std::move(draft.constants)),
      ports_(std::move(draft.ports)),
      edges_(std::move(draft.edges)),
      output_types_(std::move(draft.output_types)),
      weights_(draft.weights.begin(), draft.weights.end()),
      arena_bytes_(arrangement.bytes),
      operands_offset_(arena_bytes_ + draft.scratch_tasks * draft.task_scratch_pitch),
      task_scratch_pitch_(draft.task_scratch_pitch) {
  for (const Tensor& constant : constants_) constant_operands_.push_back({constant.data(), 0});
  Paging paging;
  add_steps(draft, arrangement, store, paging);
  if (store.is_dry || (paging.files.empty() && streamed.empty())) return;
  paging.steps.resize(steps_.size());
  if (!streamed.empty()) {
    page_weights(draft, arrangement.order, streamed, paging);
    paging.files.push_back(store.swap_file());
  }
  paging_ = std::make_shared<Paging>(std::move(paging));
}

void Plan::add_steps(const Draft& draft, const Arrangement& arrangement, const WeightStore& store, Paging& paging) {
  const Order& order = arrangement.order;
  const Lifetimes lifetimes(draft.workload, order);
  const std::vector<int64_t>& bytes = draft.workload.bytes;
  std::vector<int64_t> stored_at(bytes.size(), -1);
  for (const Action action : order) {
    if (action.kind != Kind::save || stored_at[action.index] >= 0 || store.is_dry) continue;
    if (paging.files.empty()) paging.files.push_back(store.new_swap_file());
    stored_at[action.index] = paging.files[0]->extend(bytes[action.index]);
  }
  const std::shared_ptr<File> file = paging.files.empty() ? nullptr : paging.files[0];
  if (file) {
    paging.swapped = file->map(0, file->size());
    paging.steps.resize(order.size());
  }

  std::vector<int64_t> offsets(bytes.size());
  auto copy = lifetimes.copies.begin();
  for (int position = 0; position < std::ssize(order); ++position) {
    for (; copy != lifetimes.copies.end() && copy->steps.begin == position; ++copy)
      offsets[copy->buffer] = arrangement.offsets[copy->block];
    const auto [kind, index] = order[position];
    const auto first = static_cast<int>(slots_.size());
    if (kind != Kind::run) {
      steps_.push_back({swap_kernel(file, stored_at[index], bytes[index], kind == Kind::save), first, first});
      slots_.push_back({Slot::Base::arena, index, offsets[index]});
      notes_.push_back({"core", notes_.back().origins, {DType::u8, {bytes[index]}}});
      if (!file || kind == Kind::save) continue;
      paging.steps[position].read.push_back(static_cast<int>(paging.parts.size()));
      paging.parts.push_back({paging.swapped.get() + stored_at[index], -1, bytes[index]});
      continue;
    }
    const Draft::Step& step = draft.steps[index];
    if (step.changed_inputs > 0) first_change_ = std::min(first_change_, steps_.size());
    steps_.push_back(
        {step.kernel, first, first + step.input_count, arrangement.offsets[position], step.notes.bytes < kBriefBytes});
    notes_.push_back(step.notes);
    for (Slot slot : step.operands) {
      if (slot.base == Slot::Base::arena) slot.offset += offsets[slot.index];
      if (slot.base == Slot::Base::port) {
        ports_[slot.index].readers.push_back({static_cast<int>(slots_.size()), slot.offset});
        slot = {Slot::Base::arena, 0, 0, slot.pitch};
      }
      slots_.push_back(slot);
    }
  }
  std::vector<int64_t> changes(order.size() + 1);
  for (const ArenaBuffer& block : lifetimes.blocks) {
    changes[block.steps.begin] += block.bytes;
    changes[std::min(block.steps.end, std::ssize(order))] -= block.bytes;
  }
  for (int64_t step = 0, live = 0; step < std::ssize(order); ++step) notes_[step].live_bytes = live += changes[step];
}

}  // namespace dunnock
