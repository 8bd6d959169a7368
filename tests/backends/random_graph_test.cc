#include "support/networks.h"

namespace dunnock {
namespace {

TEST(RandomGraphs, OptimisedCpuMatchesUnoptimisedReference) {
  for_seeds(150, [](Sample& s) {
    add_random_network(s);
    s.check_on_cpu(5e-5);
  });
}

}  // namespace
}  // namespace dunnock
