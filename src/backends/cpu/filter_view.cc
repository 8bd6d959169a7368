#include "backends/cpu/filter_view.h"

#include "core/axes.h"
#include "ops/matmul.h"
#include "ops/strided_view.h"

namespace dunnock::cpu {

FilterView::FilterView(const Node& layer, const Subgraph& offered) : source(layer.input(1)) {
  for (; !is_constant(source) && is_weight(source) && is_view(source.producer()) && uses_of(source).size() == 1 &&
         offered.contains(source.producer());
       source = views[0]->input(0))
    views.insert(views.begin(), &source.producer());
  for (; !read_through(layer); views.erase(views.begin())) source = views[0]->output();
  has_row_filters_ = is_constant(source) && source.dim(0) == sizes_[0] && strides_[0] * sizes_[0] == source.elements();
}

// False unless the views leave a stride for each axis, and either filters or channels side by side.
bool FilterView::read_through(const Node& layer) {
  const std::optional<StridedView> view = StridedView::through(source, views);
  sizes_ = layer.input(1).shape();
  const auto axes = view ? view->by_axis(sizes_) : std::nullopt;
  if (!view || !axes || std::ranges::any_of(*axes, [](const auto& loops) { return loops.size() > 1; })) return false;
  offset_ = view->offset;
  strides_ = {};
  for (const auto& loops : *axes) strides_.push_back(loops.empty() ? 1 : loops[0].stride);
  for (Dims* list : {&sizes_, &strides_}) {
    if (layer.as<MatMul>() && !layer.as<MatMul>()->transpose_b) std::swap((*list)[0], (*list)[1]);
    *list = list->range(0, list->size() - 1) + Dims::filled(4 - list->size(), 1) + Dims{list->back()};
  }
  return strides_[0] == 1 || strides_[3] == 1;
}

FilterView FilterView::backwards(int64_t y, int64_t x, int64_t stride_y, int64_t stride_x) const {
  FilterView part = *this;
  part.offset_ += y * strides_[1] + x * strides_[2];
  part.sizes_ = {sizes_[0], y / stride_y + 1, x / stride_x + 1, sizes_[3]};
  part.strides_ = {strides_[0], -stride_y * strides_[1], -stride_x * strides_[2], strides_[3]};
  return part;
}

float FilterView::weight(const float* data, int64_t filter, int64_t term) const {
  const int64_t tap = term / sizes_[3];
  return data[offset_ + filter * strides_[0] + tap / sizes_[2] * strides_[1] + tap % sizes_[2] * strides_[2] +
              term % sizes_[3] * strides_[3]];
}

void FilterView::copy_panel(const Simd& simd, RowReader& reader, Range filters, float* panel, int64_t pitch) const {
  const float* first = has_row_filters_ ? static_cast<const float*>(reader.rows(filters))
                                        : static_cast<const float*>(reader.all()) + filters.begin * strides_[0];
  const bool is_dense = strides_[3] == 1 && (sizes_[2] == 1 || strides_[2] == sizes_[3]) &&
                        (sizes_[1] == 1 || strides_[1] == sizes_[2] * sizes_[3]);
  const int64_t run = is_dense ? depth() : sizes_[3];
  for (int64_t tap = 0; tap * run < depth(); ++tap, panel += run * pitch) {
    const float* from = first + offset_ + tap / sizes_[2] * strides_[1] + tap % sizes_[2] * strides_[2];
    strides_[0] == 1 ? simd.copy({from, strides_[3], panel, pitch, run, filters.size()})
                     : simd.transpose({from, strides_[0], panel, pitch, filters.size(), run});
  }
}

}  // namespace dunnock::cpu
