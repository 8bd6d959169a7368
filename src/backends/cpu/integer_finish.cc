#include "backends/cpu/integer_finish.h"

#include <bit>
#include <cmath>

#include "eval/known.h"

namespace dunnock::cpu {
namespace {

using enum IntegerOperands::Index;

// A larger multiplier saturates every sum but 0, just as this one does.
constexpr float kMaxMultiplier = 512;

int32_t as_signed(std::byte stored, DType dtype) {
  return dtype == DType::i8 ? static_cast<int8_t>(stored) : static_cast<int32_t>(stored) - 128;
}

}  // namespace

int32_t as_dot_operand(std::byte stored, DType dtype) {
  return as_signed(stored, dtype) + (kDotOperand == DType::u8 ? 128 : 0);
}

bool needs_row_sums(const Node& node) {
  return scalar_of(node.input(kWeightZero)) != (node.input(kWeights).dtype() == DType::u8 ? 128 : 0);
}

ColumnTerms::ColumnTerms(const Node& node, int64_t depth)
    : columns_(node.output().dim(-1)),
      pitch_(round_up(columns_, kMaxLanes) + kMaxLanes),
      depth_(depth),
      steps_{node.input(kBias).elements() > 1, node.input(kWeightZero).elements() > 1, node.input(kMultiplier).elements() > 1},
      weight_type_(node.input(kWeights).dtype()),
      output_(node.as<IntegerLayer>()->output) {}

void ColumnTerms::derive(const Sources& from, int32_t* terms) const {
  std::fill_n(terms, words(), 0);
  for (int64_t i = 0; i < columns_; ++i) {
    const int32_t zero = from.weight_zero != nullptr ? as_signed(from.weight_zero[i * steps_[1]], weight_type_) : 0;
    const int64_t less_centred_sum = depth_ * zero - from.weight_sums[i];
    const int32_t bias = reinterpret_cast<const int32_t*>(from.bias)[i * steps_[0]];
    float multiplier = reinterpret_cast<const float*>(from.multiplier)[i * steps_[2]];
    if (is_byte(output_.dtype)) multiplier = std::isnan(multiplier) ? 0 : std::clamp(multiplier, -kMaxMultiplier, kMaxMultiplier);
    terms[i] = static_cast<int32_t>(bias + from.input_zero * less_centred_sum);
    terms[pitch_ + i] = std::bit_cast<int32_t>(multiplier);
    terms[2 * pitch_ + i] = static_cast<int32_t>(less_centred_sum);
    terms[3 * pitch_ + i] = -zero;
    terms[4 * pitch_] |= std::abs(multiplier) >= 1 ? 1 : 0;
  }
}

IntegerFinish ColumnTerms::finish(const int32_t* terms, const int32_t* input_zeros, const int32_t* row_sums) const {
  IntegerFinish f = {.bias = terms,
                     .output = output_.dtype == DType::i32   ? IntegerOutput::sums
                               : output_.dtype == DType::f32 ? IntegerOutput::reals
                                                             : IntegerOutput::bytes,
                     .multipliers = reinterpret_cast<const float*>(terms + pitch_),
                     .may_overflow = terms[4 * pitch_] != 0,
                     .rounding = rounding_for(output_)};
  if (input_zeros != nullptr) f.corrections[f.correction_count++] = {input_zeros, terms + 2 * pitch_};
  if (row_sums != nullptr) f.corrections[f.correction_count++] = {row_sums, terms + 3 * pitch_};
  return f;
}

IntegerFinish from_column(IntegerFinish finish, int64_t column) {
  finish.bias += column;
  finish.multipliers += column;
  for (int i = 0; i < finish.correction_count; ++i) finish.corrections[i].columns += column;
  if (finish.addend != nullptr) finish.addend += column;
  return finish;
}

LayerFinish::LayerFinish(Target& target, const Node& node, int64_t depth, const int32_t* weight_sums, bool is_centred)
    : layout_(node, depth), input_type_(node.input(kInput).dtype()) {
  if (!run_time_zero(node)) known_zero_ = as_dot_operand(*constant_of(node.input(kInputZero))->get().data(), input_type_);
  Digest identity = node.op().identity().then("finish", known_zero_.value_or(0), is_centred);
  for (const Value input : node.inputs().subspan(kWeights, 4)) identity = identity.then(constant_of(input)->identity());
  terms_ = target.prepare(identity, layout_.words() * 4, [&](std::byte* terms) {
    const Tensor bias = constant_of(node.input(kBias))->get();
    const Tensor zero = constant_of(node.input(kWeightZero))->get();
    const Tensor multiplier = constant_of(node.input(kMultiplier))->get();
    layout_.derive({bias.data(), is_centred ? nullptr : zero.data(), multiplier.data(), weight_sums, known_zero_.value_or(0)},
                   reinterpret_cast<int32_t*>(terms));
  });
}

Value LayerFinish::run_time_zero(const Node& node) {
  return scalar_of(node.input(kInputZero)) ? Value() : node.input(kInputZero);
}

int32_t LayerFinish::input_zero(const LayerCall& call) const {
  return known_zero_ ? *known_zero_ : as_dot_operand(*call.inputs.back().data, input_type_);
}

IntegerFinish LayerFinish::for_pixels(const LayerCall& call, const Epilogue& epilogue, int64_t y, Range pixels,
                                      int32_t* zeros, const int32_t* row_sums) const {
  if (!known_zero_) {
    const Image& given = call.inputs.back();
    const std::byte* first = given.at(y, pixels.begin);
    for (int64_t i = 0; i < pixels.size(); ++i) zeros[i] = as_dot_operand(first[i * given.pitch], input_type_);
  }
  IntegerFinish finish = layout_.finish(reinterpret_cast<const int32_t*>(terms_.data()), known_zero_ ? nullptr : zeros, row_sums);
  epilogue.add_residual(call, y, pixels.begin, finish);
  return finish;
}

}  // namespace dunnock::cpu
