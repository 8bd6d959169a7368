#include "plan/lookups.h"

#include <cstring>

#include "core/axes.h"
#include "core/element.h"
#include "eval/parts.h"
#include "ops/indexing.h"

namespace dunnock {
namespace {

constexpr int64_t kLargeTable = 1 << 20;
// Beside this many other weights, a system call for each row costs nothing, and it saves mapping the rows around it.
constexpr int64_t kLargeModel = 4 << 20;

class Lookup final : public Kernel {
 public:
  Lookup(ConstantPtr table, Value indices, bool leaves_nothing)
      : table_(std::move(table)),
        rows_(table_->type().shape[0]),
        row_bytes_(table_->type().bytes() / rows_),
        indices_(indices.type()),
        leaves_nothing_(leaves_nothing) {
    phases = {{"gather"}};
    table_bytes = table_->type().bytes();
  }

  void run(const KernelCall& call) const override {
    for (int64_t i = 0, count = indices_.elements(); i < count; ++i) {
      const int64_t row = checked_index(load_element<int64_t>(indices_.dtype, call.inputs[0].data, i), rows_);
      copy_row(row, call.outputs[0].data + i * row_bytes_);
    }
  }

 private:
  void copy_row(int64_t row, std::byte* out) const {
    if (!table_->is_in_file())
      return void(std::memcpy(out, part_of(table_, 0, {row, row + 1})->get().data(), row_bytes_));
    const std::string_view stored = table_->source()->bytes.substr(row * row_bytes_, row_bytes_);
    leaves_nothing_ ? table_->source()->file.read(stored, out) : void(std::memcpy(out, stored.data(), row_bytes_));
  }

  ConstantPtr table_;
  int64_t rows_;
  int64_t row_bytes_;
  TensorType indices_;
  bool leaves_nothing_;
};

}  // namespace

void compile_lookups(Graph& graph, bool is_frugal) {
  Nodes lookups;
  int64_t other_bytes = 0;
  for (Node* node : graph.topological_order()) {
    if (node->as<ConstantOp>()) other_bytes += node->output().type().bytes();
    const bool takes_rows = node->as<Gather>() && node->as<Gather>()->axis == 0 && !is_constant(node->output());
    if (!takes_rows || !produced_by<ConstantOp>(node->input(0)) || node->input(0).type().bytes() < kLargeTable)
      continue;
    lookups.push_back(node);
    other_bytes -= node->input(0).type().bytes();
  }
  for (Node* node : lookups) {
    const ConstantPtr table = produced_by<ConstantOp>(node->input(0))->constant;
    if (!table->is_in_file() && (!is_frugal || table->is_resident() || !part_of(table, 0, {0, 1}))) continue;
    const bool leaves_nothing = is_frugal || (other_bytes >= kLargeModel && table->source()->file.is_open());
    const auto kernel = std::make_shared<Lookup>(table, node->input(1), leaves_nothing);
    Node& compiled = graph.add(std::make_shared<CompiledOp>(kernel, node->output_types()), {node->input(1)});
    compiled.origins = node->origins;
    graph.replace(node->output(), compiled.output());
    graph.erase_if_unused(*node);
  }
}

}  // namespace dunnock
