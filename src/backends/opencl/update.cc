// One step of an optimiser, in place. docs/plugins.md lists its inputs and kinds.
#include "backends/opencl/operations.h"

namespace dunnock::opencl {
namespace {

enum Kind : uint8_t { kSgd, kMomentum, kNesterov, kAdam, kAdamW };

constexpr std::string_view kStart = R"(if (i == 0) $token[0] = 0;
const float factor = $factor(0), rate = $rates(0);
if (!isfinite(factor)) return;
float weight = $weights[i], gradient = $gradient(i) * factor;
if ($decays_apart) weight *= 1 - rate * $decay;
else gradient += weight * $decay;
)";
constexpr std::string_view kPlain = "$weights[i] = weight - rate * gradient;";
constexpr std::string_view kWithMomentum = R"(const float velocity = $first[i] = $first[i] * $beta + gradient;
$weights[i] = weight - rate * ($looks_ahead ? gradient + velocity * $beta : velocity);)";
constexpr std::string_view kWithMoments =
    R"(const float mean = $first[i] = $first[i] + (gradient - $first[i]) * $rest_of_beta;
const float square = $second[i] = $second[i] * $second_beta + gradient * gradient * $rest_of_second;
$weights[i] = weight - $rates(1) * mean / (sqrt(square) / $rates(2) + $epsilon);)";

void update(Group& group, const Node& node) {
  Renderer r(group);
  const plugin::Attributes a = node.attributes();
  const int64_t kind = a.integer("kind");
  const size_t changed = node.input_count() - 3;
  std::array<Code, 3> state;
  for (size_t i = 0; i < changed; ++i) state[i] = r.changed_input(node.input(i));
  const auto real = [](double value) { return literal(static_cast<float>(value)); };
  r.for_each(node.input().elements(), fill(Code(kStart).append(kind == kSgd   ? kPlain
                                                               : kind < kAdam ? kWithMomentum
                                                                              : kWithMoments),
                                           {{"weights", state[0]},
                                            {"first", state[1]},
                                            {"second", state[2]},
                                            {"gradient", r.reader(node.input(changed))},
                                            {"factor", r.reader(node.input(changed + 1))},
                                            {"rates", r.reader(node.input(changed + 2))},
                                            {"token", r.output()},
                                            {"decays_apart", kind == kAdamW ? 1 : 0},
                                            {"looks_ahead", kind == kNesterov ? 1 : 0},
                                            {"decay", real(a.real("decay"))},
                                            {"beta", real(a.real("beta1"))},
                                            {"rest_of_beta", real(1 - a.real("beta1"))},
                                            {"second_beta", real(a.real("beta2"))},
                                            {"rest_of_second", real(1 - a.real("beta2"))},
                                            {"epsilon", real(a.real("epsilon"))}}));
}

}  // namespace

Operations update_operations() {
  return {{"sgd", Reads::from_memory, nullptr, update, false, true, Operation::kFloat},
          {"adam", Reads::from_memory, nullptr, update, false, true, Operation::kFloat}};
}

}  // namespace dunnock::opencl
