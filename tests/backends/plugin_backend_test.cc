// The backends that are plug-ins, on random networks. They are slow to compile or to start, so there are few seeds.
#include "dunnock/backends.h"
#include "graph/print.h"
#include "passes/passes.h"
#include "plan/plan.h"
#include "runtime/backend_list.h"
#include "support/networks.h"

#ifdef DUNNOCK_BUILT_PLUGINS
namespace dunnock {
namespace {

void check_networks(const std::string& backend, int seeds) {
  const std::filesystem::path file = DUNNOCK_BUILT_PLUGINS "/" + backend + ".so";
  std::optional<BackendList> backends;
  const std::string error = error_from([&] {
    load_plugin(file);
    backends.emplace(SessionOptions{.backends = {backend}, .strict = true}, 1);
  });
  if (!backends) GTEST_SKIP() << error;
  for_seeds(seeds, [&](Sample& s) {
    add_random_network(s);
    const std::vector<Tensor> expected = s.expected();
    optimize(s.graph);
    SCOPED_TRACE(to_text(s.graph));
    const Plan plan(s.graph, backends->all());
    const std::vector<Tensor> results(plan.output_types().begin(), plan.output_types().end());
    Workspace workspace;
    RunContext context(1);
    plan.run(s.inputs, results, workspace, context);
    for (size_t i = 0; i < results.size(); ++i) expect_close(results[i], expected[i], 5e-5);
  });
}

TEST(RandomGraphs, OpenclMatchesTheReference) {
  check_networks("opencl", 6);
}

TEST(RandomGraphs, TosaMatchesTheReference) {
  check_networks("tosa", 30);
}

}  // namespace
}  // namespace dunnock
#endif
