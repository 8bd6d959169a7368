#include "formats/tflite/importer.h"

#include <set>

#include "formats/tflite/operator.h"
#include "formats/tflite/translator.h"
#include "ops/constants.h"

namespace dunnock::tflite {
namespace {

// The operators that make, move or take apart complex tensors. No others work on them.
constexpr std::string_view kComplexOperators[] = {
    "COMPLEX_ABS", "CONCATENATION", "EXPAND_DIMS",   "GATHER",    "IMAG",  "PACK",
    "REAL",        "RESHAPE",       "RFFT2D",        "SHAPE",     "SLICE", "SPLIT",
    "SPLIT_V",     "SQUEEZE",       "STRIDED_SLICE", "TRANSPOSE", "UNPACK"};

std::vector<int> graphs_called_by(const schema::Operator& op) {
  if (const auto* o = op.builtin_options_as_IfOptions()) return {o->then_subgraph_index(), o->else_subgraph_index()};
  if (const auto* o = op.builtin_options_as_WhileOptions()) return {o->cond_subgraph_index(), o->body_subgraph_index()};
  if (const auto* o = op.builtin_options_as_CallOnceOptions()) return {o->init_subgraph_index()};
  return {};
}

// Looks through a graph and all that it calls.
class BlockerSearch {
 public:
  explicit BlockerSearch(const File& file) : file_(file) {}

  void search(const FileGraph& graph, const std::vector<int>& wanted) {
    for (const std::vector<int>* ends : {&graph.inputs, &wanted}) {
      for (const int index : *ends) {
        if (graph.tensors[index].is_complex)
          found.add("complex inputs and outputs are not supported",
                    text("tensor '{}'", graph.tensors[index].info.name));
      }
    }
    search_one(graph, wanted);
    while (!pending_.empty()) {
      const FileGraph& next = file_.graph(pending_.back());
      pending_.pop_back();
      search_one(next, next.outputs);
    }
  }

  BlockerList found;

 private:
  void search_one(const FileGraph& graph, const std::vector<int>& wanted) {
    check_tensors(graph, graph.inputs);
    for (const FileOperator* op : needed_operators(graph, wanted)) {
      const bool reads_complex = check_tensors(graph, op->inputs);
      const bool is_complex = check_tensors(graph, op->outputs) || reads_complex;
      if (find_operator(op->type) == nullptr || (is_complex && !std::ranges::contains(kComplexOperators, op->type))) {
        found.add(text("the operator {} is not supported{}", op->type, is_complex ? " on complex tensors" : ""),
                  text("node '{}'", op->name));
      }
      for (const int called : graphs_called_by(*op->stored)) {
        if (seen_graphs_.insert(called).second) pending_.push_back(called);
      }
    }
  }

  // Returns true if any of them is complex.
  bool check_tensors(const FileGraph& graph, const std::vector<int>& indices) {
    bool has_complex = false;
    for (const int index : indices) {
      if (index < 0) continue;
      const FileTensor& tensor = graph.tensors[index];
      if (!tensor.problem.empty() && seen_tensors_.insert(&tensor).second)
        found.add(tensor.problem, text("tensor '{}'", tensor.info.name));
      has_complex |= tensor.is_complex;
    }
    return has_complex;
  }

  const File& file_;
  std::vector<int> pending_;
  std::set<int> seen_graphs_;
  std::set<const FileTensor*> seen_tensors_;
};

// The main graph under the names of its tensors.
Signature default_signature(const FileGraph& graph) {
  Signature signature = {"", 0};
  for (const int index : graph.inputs) signature.inputs.emplace_back(graph.tensors[index].info.name, index);
  for (const int index : graph.outputs) signature.outputs.emplace_back(graph.tensors[index].info.name, index);
  return signature;
}

class TfliteModel final : public ModelSource {
 public:
  TfliteModel(std::shared_ptr<const File> file, Signature signature)
      : file_(std::move(file)),
        signature_(std::move(signature)),
        graph_(file_->graph(signature_.graph)),
        variables_(*file_) {
    for (const auto& [name, index] : signature_.inputs) {
      inputs.push_back(info_of(name, index));
      input_indices_.push_back(index);
    }
    for (const auto& [name, index] : signature_.outputs) outputs.push_back(info_of(name, index));
    for (const Signature& other : file_->signatures) signatures.push_back(other.key);
    require(!outputs.empty(), "the model has no outputs");
    file_bytes = std::ssize(file_->bytes.view());
    for (const FileGraph& graph : file_->graphs) entries += std::ssize(graph.tensors) + std::ssize(graph.operators);
  }

  std::shared_ptr<ModelSource> with_signature(size_t index) const override {
    return std::make_shared<TfliteModel>(file_, file_->signatures[index]);
  }

  std::vector<std::string> blockers(std::span<const std::string> wanted) const override {
    BlockerSearch search(*file_);
    search.search(graph_, indices_of(wanted));
    return search.found.lines();
  }

  TensorInfo describe(const std::string& name) const override { return info_of(name, index_of(name)); }

  std::vector<FileNode> nodes_for(const std::string& tensor) const override {
    std::vector<FileNode> nodes;
    for (const FileOperator* op : needed_operators(graph_, {index_of(tensor)})) {
      FileNode& node = nodes.emplace_back(FileNode{std::string(op->name), std::string(op->type)});
      for (const int index : op->inputs) node.inputs.push_back(index >= 0 ? graph_.tensors[index].info.name : "");
      for (const int index : op->outputs) {
        if (index_of(graph_.tensors[index].info.name) == index) node.outputs.push_back(graph_.tensors[index].info.name);
      }
    }
    return nodes;
  }

  std::map<std::string, ConstantPtr> stored_tensors() const override {
    std::map<std::string, ConstantPtr> all;
    for (const FileTensor& tensor : graph_.tensors) {
      if (tensor.constant) all.emplace(tensor.info.name, tensor.constant);
    }
    return all;
  }

  // The variables as they are after the graphs that CALL_ONCE names have run.
  std::vector<Tensor> initial_state() const override {
    Graph graph;
    Lowering lowering(graph);
    Values zeros;
    for (const TensorType& type : variables_.initial_types) zeros.push_back(graph.add_constant(Tensor::zeros(type)));
    for (const auto& [tensor, number] : variables_.tensors) {
      if (const std::optional<Quantization>& grid = tensor->info.quantization)
        zeros[number] = full(graph, tensor->info.dtype, tensor->stored_shape, grid->zero_point);
    }
    Translator translator(*file_, variables_, zeros);
    for (const FileOperator& op : graph_.operators) {
      const auto* options = op.stored->builtin_options_as_CallOnceOptions();
      if (op.type == "CALL_ONCE" && options != nullptr) translator.call(lowering, options->init_subgraph_index(), {});
    }
    std::vector<Tensor> state;
    for (const Value variable : translator.variables()) state.push_back(lowering.known(variable));
    return state;
  }

  Values lower(Lowering& lowering, Inputs arguments, std::span<const std::string> wanted) const override {
    const auto first_variable = arguments.begin() + std::ssize(inputs);
    Translator translator(*file_, variables_, {first_variable, arguments.end()});
    Values results =
        translator.lower(lowering, graph_, input_indices_, {arguments.begin(), first_variable}, indices_of(wanted));
    results.append_range(translator.variables());
    return results;
  }

 private:
  TensorInfo info_of(const std::string& name, int index) const {
    TensorInfo info = graph_.tensors[index].info;
    info.name = name;
    return info;
  }

  int index_of(const std::string& name) const {
    for (const auto& [own_name, index] : signature_.outputs) {
      if (own_name == name) return index;
    }
    const auto found =
        std::ranges::find_if(graph_.tensors, [&](const FileTensor& tensor) { return tensor.info.name == name; });
    require(found != graph_.tensors.end(), "there is no tensor named '{}'", name);
    return static_cast<int>(found - graph_.tensors.begin());
  }

  std::vector<int> indices_of(std::span<const std::string> names) const {
    std::vector<int> indices;
    for (const std::string& name : names) indices.push_back(index_of(name));
    return indices;
  }

  std::shared_ptr<const File> file_;
  Signature signature_;
  const FileGraph& graph_;
  VariableTable variables_;
  std::vector<int> input_indices_;
};

}  // namespace

bool has_identifier(std::string_view bytes) {
  return bytes.size() >= 8 && schema::ModelBufferHasIdentifier(bytes.data());
}

std::shared_ptr<ModelSource> open(const FileBytes& bytes) {
  const auto file = std::make_shared<const File>(bytes);
  return std::make_shared<TfliteModel>(file, default_signature(file->graph(0)));
}

std::vector<OperatorInfo> list_operators() {
  std::vector<OperatorInfo> list;
  for (const Operator& row : operators()) list.push_back({"tflite", std::string(row.name)});
  return list;
}

}  // namespace dunnock::tflite
