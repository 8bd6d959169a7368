// What the rest of Dunnock sees of a model, whatever its format.
#pragma once

#include <map>

#include "dunnock/model.h"
#include "formats/lowering.h"

namespace dunnock {

// What the planner knows of a model.
class ModelFiles {
 public:
  virtual ~ModelFiles() = default;

  // The constants that the file names, or that a builder was given as parameters.
  virtual std::map<std::string, ConstantPtr> stored_tensors() const = 0;

  // Throws if writing there would lose the model.
  void check_target(const std::filesystem::path& path) const;

  std::string label = "the model";  // The file's path, for messages.
  std::string signature;            // Empty for the main graph.
  int64_t file_bytes = 0;
  int64_t entries = 0;  // The nodes and tensors that were parsed.
  FileBytes file;       // What a lowering may read of it is worth releasing.
  // Models share prepared weights only within one family, since two states of a file may have the same identity.
  Digest family = Digest::unique();
  // Stands for all that it was read from, in every process. A model that was built or edited has none.
  std::optional<Digest> content;
};

struct FileNode {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;  // Those that can be asked for by name.
};

class ModelSource : public ModelFiles {
 public:
  // What stands in the way of computing the named tensors, as far as it shows without input shapes. A line each.
  virtual std::vector<std::string> blockers(std::span<const std::string> wanted) const = 0;
  // What the file declares about a tensor. Throws if there is none of this name.
  virtual TensorInfo describe(const std::string& name) const = 0;
  // Those that a tensor depends on, each after what it reads. Its own is the last.
  virtual std::vector<FileNode> nodes_for(const std::string& /*tensor*/) const { return {}; }
  // The first values of the variables that the model keeps from run to run.
  virtual std::vector<Tensor> initial_state() const { return {}; }
  // `arguments` are the inputs and then the variables. Returns the named tensors and then the variables' new values.
  virtual Values lower(Lowering& lowering, Inputs arguments, std::span<const std::string> wanted) const = 0;

  // The same file seen through one of `signatures`.
  virtual std::shared_ptr<ModelSource> with_signature(size_t /*index*/) const { return nullptr; }

  std::vector<std::string> signatures;
  bool is_built = false;  // It was described in code, and not read from a file.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

// Gathers blockers, so that all nodes with one cause make one line.
class BlockerList {
 public:
  void add(const std::string& cause, std::string_view node);
  std::vector<std::string> lines() const;

 private:
  struct Entry {
    std::string first_node;
    int count = 0;
  };
  std::map<std::string, Entry> entries_;
};

}  // namespace dunnock
