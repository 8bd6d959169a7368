// Keeps the file's node names on the nodes that do their work.
#pragma once

#include "graph/graph.h"

namespace dunnock {

// Appends the names that `names` lacks.
void merge_origins(Origins& names, const Origins& more);
// "node 'conv1'", for messages.
std::string describe_origin(const Node& node);

// Gives its names to the operations that are added without any.
struct Namer final : GraphObserver {
  using GraphObserver::GraphObserver;
  void on_added(Node& node) override {
    if (node.origins.empty() && !node.as<ConstantOp>()) node.origins = names;
  }

  Origins names;
};

// Passes the names of erased nodes to the nodes that were added in the same rewrite.
class OriginTracker final : public GraphObserver {
 public:
  using GraphObserver::GraphObserver;

  void on_added(Node& node) override;
  void on_erased(Node& node) override;
  // Ends one rewrite.
  void commit();

 private:
  Nodes added_;
  Origins erased_;
};

}  // namespace dunnock
