#include "backends/cpu/program.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "backends/cpu/target.h"
#include "ops/activation.h"
#include "ops/gradients.h"

namespace dunnock::cpu {
namespace {

// All temporaries together. With the operands' blocks, they fit a first-level cache.
constexpr int64_t kTemporaryFloats = 4096;
constexpr int64_t kMaxBlockFloats = 1024;
// Rows up to this long are run several at a time.
constexpr int64_t kShortRow = 40;
constexpr double kTranscendentalCost = 5;
constexpr double kLibraryCost = 200;

// The functions that are too rare for a vector form call the C library.
template <float (*kFunction)(float, float), int kSecond = 1>
void map_scalars(const MapArgs& m) {
  const int64_t x_step = m.in[0].repeats ? 0 : 1;
  const int64_t y_step = m.in[kSecond].repeats ? 0 : 1;
  for (int64_t row = 0; row < m.rows; ++row) {
    const float* x = static_cast<const float*>(m.in[0].data) + row * m.in[0].pitch;
    const float* y = static_cast<const float*>(m.in[kSecond].data) + row * m.in[kSecond].pitch;
    float* out = static_cast<float*>(m.out) + row * m.out_pitch;
    for (float* const end = out + m.columns; out < end; ++out, x += x_step, y += y_step) *out = kFunction(*x, *y);
  }
}

template <float (*kFunction)(float)>
float ignoring_second(float x, float /*unused*/) {
  return kFunction(x);
}

template <float (*kFunction)(float)>
constexpr MapFunction kScalar = map_scalars<ignoring_second<kFunction>, 0>;

// clang-format off
float sign(float x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
float floor_quotient(float a, float b) { return static_cast<float>(std::floor(double{a} / b)); }
// clang-format on

float floor_remainder(float a, float b) {
  const float rest = std::fmod(a, b);
  return rest == 0 ? std::copysign(0.0f, b) : std::signbit(rest) != std::signbit(b) ? rest + b : rest;
}

// A vector function, a scalar one, or neither.
struct Implementation {
  Implementation() = default;
  Implementation(MapOp op) : vector(op) {}                    // NOLINT(google-explicit-constructor)
  Implementation(MapFunction function) : scalar(function) {}  // NOLINT(google-explicit-constructor)

  std::optional<MapOp> vector;
  MapFunction scalar = nullptr;
};

Implementation implement(UnaryKind kind) {
  using K = UnaryKind;
  switch (kind) {
    case K::neg: return MapOp::neg;
    case K::abs: return MapOp::abs;
    case K::floor: return MapOp::floor;
    case K::ceil: return MapOp::ceil;
    case K::round: return MapOp::round;
    case K::sqrt: return MapOp::sqrt;
    case K::exp: return MapOp::exp;
    case K::log: return MapOp::log;
    case K::erf: return MapOp::erf;
    case K::sigmoid: return MapOp::sigmoid;
    case K::tanh: return MapOp::tanh;
    case K::sign: return kScalar<sign>;
    case K::expm1: return kScalar<expm1f>;
    case K::log1p: return MapOp::log1p;
    case K::sin: return MapOp::sin;
    case K::cos: return MapOp::cos;
    case K::tan: return kScalar<tanf>;
    case K::asin: return kScalar<asinf>;
    case K::acos: return kScalar<acosf>;
    case K::atan: return kScalar<atanf>;
    case K::sinh: return kScalar<sinhf>;
    case K::cosh: return kScalar<coshf>;
    case K::asinh: return kScalar<asinhf>;
    case K::acosh: return kScalar<acoshf>;
    case K::atanh: return kScalar<atanhf>;
    case K::bit_not: break;
  }
  return {};
}

Implementation implement(BinaryKind kind) {
  using K = BinaryKind;
  switch (kind) {
    case K::add: return MapOp::add;
    case K::sub: return MapOp::sub;
    case K::mul: return MapOp::mul;
    case K::div: return MapOp::div;
    case K::min: return MapOp::min;
    case K::max: return MapOp::max;
    case K::equal: return MapOp::equal;
    case K::less: return MapOp::less;
    case K::less_equal: return MapOp::less_equal;
    case K::pow: return map_scalars<powf>;
    case K::floor_div: return map_scalars<floor_quotient>;
    case K::floor_mod: return map_scalars<floor_remainder>;
    case K::remainder: return map_scalars<fmodf>;
    case K::atan2: return map_scalars<atan2f>;
    default: return {};
  }
}

Implementation implement(const Node& node) {
  constexpr MapOp kActivations[] = {MapOp::clamp, MapOp::hard_sigmoid, MapOp::hard_swish,
                                    MapOp::silu,  MapOp::gelu,         MapOp::gelu_tanh};
  if (const auto* op = node.as<Unary>()) return implement(op->kind);
  if (const auto* op = node.as<Binary>()) return implement(op->kind);
  if (const auto* op = node.as<Activation>()) return kActivations[static_cast<int>(op->kind)];
  if (const auto* op = node.as<ActivationGradient>())
    return static_cast<MapOp>(static_cast<int>(MapOp::clamp_gradient) + static_cast<int>(op->kind));
  if (node.as<PRelu>()) return MapOp::prelu;
  return node.as<Select>() ? MapOp::select : Implementation();
}

Block from(const Block& block, int size, int64_t row, int64_t column) {
  return {static_cast<const std::byte*>(block.data) + (row * block.pitch + (block.repeats ? 0 : column)) * size,
          block.pitch, block.repeats};
}

double cost_of(const Implementation& found) {
  if (!found.vector) return kLibraryCost;
  const MapOp op = *found.vector;
  const auto is_from = [&](MapOp first, MapOp last) { return op >= first && op <= last; };
  return is_from(MapOp::sqrt, MapOp::cos) || is_from(MapOp::silu, MapOp::gelu_tanh) ||
                 is_from(MapOp::silu_gradient, MapOp::gelu_tanh_gradient)
             ? kTranscendentalCost
             : 1;
}

bool is_float_binary(const Node& node, BinaryKind kind) {
  return node.as<Binary>() && node.as<Binary>()->kind == kind;
}

}  // namespace

// Booleans are supported only inside a chain, where they are floats; the caller sees to that.
bool Program::supports(const Node& node) {
  if (IntegerInstruction::supports(node)) return true;
  const Implementation found = implement(node);
  return (found.vector || found.scalar != nullptr) && node.inputs().back().dtype() == DType::f32;
}

Program::Program(const Target& target, const Nodes& nodes, const Values& operands)
    : out_size_(element_size(nodes.back()->output())), operand_count_(static_cast<int>(operands.size())) {
  for (const Value operand : operands) sizes_.push_back(element_size(operand));
  Values slots = operands;  // What each operand and temporary holds now.
  const auto is_read_later = [&](Value value, size_t position) {
    return std::any_of(nodes.begin() + static_cast<int>(position) + 1, nodes.end(),
                       [&](const Node* later) { return std::ranges::contains(later->inputs(), value); });
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    // A product and the sum that alone reads it are one instruction.
    Values sources = nodes[i]->operands();
    const bool joins = i + 1 < nodes.size() && is_float_binary(*nodes[i], BinaryKind::mul) &&
                       is_float_binary(*nodes[i + 1], BinaryKind::add) && nodes[i]->uses().size() == 1 &&
                       nodes[i]->uses()[0].node == nodes[i + 1];
    if (joins) sources.push_back(nodes[i + 1]->input(1 - nodes[i]->uses()[0].index));
    const Node& node = *nodes[joins ? ++i : i];
    const Implementation found = joins ? MapOp::multiply_add : implement(node);
    Instruction step = {found.vector ? target.simd().map_function(*found.vector) : found.scalar,
                        static_cast<int>(sources.size())};
    for (int j = 0; j < step.arity; ++j)
      step.sources[j] = static_cast<int>(std::ranges::find(slots, sources[j]) - slots.begin());
    if (IntegerInstruction::supports(node)) {
      step.integer = IntegerInstruction(target, node);
      step.function = step.integer.function;
    }
    const ActivationAttributes* gradient = node.as<ActivationGradient>();
    if (const ActivationAttributes* op = gradient != nullptr ? gradient : node.as<Activation>()) {
      step.a = static_cast<float>(op->a);
      step.b = static_cast<float>(op->b);
    }
    // A wider result would overwrite its source ahead of the reads.
    const auto is_free = [&](Value held) {
      const bool is_overrun =
          element_size(held) < element_size(node.output()) && std::ranges::contains(node.inputs(), held);
      return !is_read_later(held, i) && !is_overrun;
    };
    const auto free = std::find_if(slots.begin() + operand_count_, slots.end(), is_free);
    step.target = static_cast<int>(free - slots.begin());
    slots.resize(std::max<size_t>(slots.size(), step.target + 1));
    slots[step.target] = node.output();
    instructions_.push_back(step);
    cost_ += step.integer.function != nullptr ? step.integer.cost : cost_of(found);
  }
  capacity_ =
      std::min(kTemporaryFloats / (std::ssize(slots) - operand_count_) / kMaxLanes * kMaxLanes, kMaxBlockFloats);
}

void Program::run(const Block* operands, void* out, int64_t out_pitch, int64_t rows, int64_t columns) const {
  // Rows that follow each other in every operand are one row, which leaves no ragged ends.
  const auto runs_on = [&](const Block& block) { return block.pitch == (block.repeats ? 0 : columns); };
  const auto is_shared = [&](const Block& block) { return runs_on(block) || block.pitch == 0; };
  if (rows == 1 || (out_pitch == columns && std::all_of(operands, operands + operand_count_, runs_on))) {
    return run_in_blocks(operands, out, 0, 1, rows * columns);
  }
  const bool is_narrow =
      out_pitch == columns && columns <= kShortRow && std::all_of(operands, operands + operand_count_, is_shared);
  const int64_t done = is_narrow ? run_side_by_side(operands, out, rows, columns) : 0;
  Block rest[kMaxOperands];
  for (int i = 0; i < operand_count_; ++i) rest[i] = from(operands[i], sizes_[i], done, 0);
  run_in_blocks(rest, static_cast<std::byte*>(out) + done * out_pitch * out_size_, out_pitch, rows - done, columns);
}

// Takes several rows as one, against as many copies of the operands that all rows share. Returns how many it did.
int64_t Program::run_side_by_side(const Block* operands, void* out, int64_t rows, int64_t columns) const {
  const int64_t unit = kMaxLanes / std::gcd(columns, int64_t{kMaxLanes});
  const int64_t together = round_up(ceil_div(int64_t{8} * kMaxLanes, columns), unit);
  if (rows < 8 * together) return 0;
  alignas(kCacheLine) float copies[kTemporaryFloats];
  float* next = copies;
  Block wide[kMaxOperands];
  for (int i = 0; i < operand_count_; ++i) {
    wide[i] = {operands[i].data, operands[i].pitch * together, operands[i].repeats};
    if (operands[i].pitch != 0 || operands[i].repeats) continue;
    if (std::end(copies) - next < together * columns) return 0;
    const int64_t bytes = columns * sizes_[i];
    for (int64_t row = 0; row < together; ++row)
      std::memcpy(reinterpret_cast<std::byte*>(next) + row * bytes, operands[i].data, bytes);
    wide[i].data = std::exchange(next, next + together * columns);
  }
  run_in_blocks(wide, out, together * columns, rows / together, together * columns);
  return rows / together * together;
}

void Program::run_in_blocks(const Block* operands, void* out, int64_t out_pitch, int64_t rows, int64_t columns) const {
  if (instructions_.size() == 1 || rows * round_up(columns, kMaxLanes) <= capacity_) {
    return run_block(operands, out, out_pitch, {0, rows}, {0, columns});
  }
  const int64_t band = std::max<int64_t>(capacity_ / round_up(columns, kMaxLanes), 1);
  for (int64_t row = 0; row < rows; row += band) {
    for (int64_t column = 0; column < columns; column += capacity_) {
      run_block(operands, out, out_pitch, {row, std::min(row + band, rows)},
                {column, std::min(column + capacity_, columns)});
    }
  }
}

void Program::run_block(const Block* operands, void* out, int64_t out_pitch, Range rows, Range columns) const {
  alignas(kCacheLine) float temporaries[kTemporaryFloats];
  MapArgs args;
  args.rows = rows.size();
  args.columns = columns.size();
  // Short rows follow each other in the temporaries, so an instruction with no other operands takes them as one.
  const bool joins_rows = rows.size() > 1 && columns.size() <= kShortRow;
  const int64_t pitch = joins_rows ? columns.size() : round_up(columns.size(), kMaxLanes);
  const int64_t floats = round_up(pitch * rows.size(), kMaxLanes);
  const auto temporary = [&](int slot) { return temporaries + (slot - operand_count_) * floats; };
  for (const Instruction& step : instructions_) {
    for (int i = 0; i < step.arity; ++i) {
      const int slot = step.sources[i];
      args.in[i] = slot < operand_count_ ? from(operands[slot], sizes_[slot], rows.begin, columns.begin)
                                         : Block{temporary(slot), pitch, false};
    }
    const bool is_last = &step == &instructions_.back();
    args.out = temporary(step.target);
    if (is_last) args.out = static_cast<std::byte*>(out) + (rows.begin * out_pitch + columns.begin) * out_size_;
    args.out_pitch = is_last ? out_pitch : pitch;
    if (joins_rows) {
      const auto runs_on = [&](const Block& block) { return block.pitch == (block.repeats ? 0 : pitch); };
      const bool is_one_row = args.out_pitch == pitch && std::all_of(args.in, args.in + step.arity, runs_on);
      args.rows = is_one_row ? 1 : rows.size();
      args.columns = is_one_row ? rows.size() * pitch : pitch;
    }
    args.a = step.a;
    args.b = step.b;
    args.integer = &step.integer.parameters;
    step.function(args);
  }
}

}  // namespace dunnock::cpu
