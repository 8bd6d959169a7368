#include "backends/cpu/integer_finish.h"

#include <bit>
#include <cmath>

#include "eval/known.h"
#include "plan/weight_store.h"

namespace dunnock::cpu {
namespace {

using enum IntegerOperands::Index;

// Past this a result saturates anyway, and up to it no sum overflows.
constexpr float kLargest = 0x1p90f;

int32_t as_signed(std::byte stored, DType dtype) {
  return dtype == DType::i8 ? static_cast<int8_t>(stored) : static_cast<int32_t>(stored) - 128;
}

}  // namespace

int32_t as_dot_operand(std::byte stored, DType dtype) {
  return as_signed(stored, dtype) + (kDotOperand == DType::u8 ? 128 : 0);
}

std::optional<int32_t> shared_weight_zero(const Node& node) {
  const std::optional<double> zero = scalar_of(node.input(kWeightZero));
  return zero ? std::optional(static_cast<int32_t>(*zero) - (node.input(kWeights).dtype() == DType::u8 ? 128 : 0))
              : std::nullopt;
}

ColumnTerms::ColumnTerms(const Node& node, int64_t depth, int64_t repeats)
    : channels_(node.output().dim(-1)),
      columns_(channels_ * repeats),
      pitch_(round_up(columns_, kMaxLanes) + kMaxLanes),
      depth_(depth),
      steps_{node.input(kBias).elements() > 1, node.input(kWeightZero).elements() > 1,
             node.input(kMultiplier).elements() > 1},
      weight_type_(node.input(kWeights).dtype()),
      output_(node.as<IntegerLayer>()->output),
      has_real_bias_(node.input(kBias).dtype() == DType::f32),
      shares_weight_zero_(shared_weight_zero(node)) {}

void ColumnTerms::derive(const Sources& from, int32_t* terms) const {
  std::fill_n(terms, words(), 0);
  for (int64_t i = 0; i < channels_; ++i) {
    const int32_t zero = from.weight_zero != nullptr ? as_signed(from.weight_zero[i * steps_[1]], weight_type_) : 0;
    const int64_t less_centred_sum = depth_ * zero - from.weight_sums[i];
    const auto real = [&](const std::byte* list, int64_t step) {
      const float value = reinterpret_cast<const float*>(list)[i * step];
      return !is_byte(output_.dtype) ? value : std::isnan(value) ? 0 : std::clamp(value, -kLargest, kLargest);
    };
    const int32_t bias = has_real_bias_ ? 0 : reinterpret_cast<const int32_t*>(from.bias)[i * steps_[0]];
    const float multiplier = real(from.multiplier, steps_[2]);
    terms[kSums * pitch_ + i] = static_cast<int32_t>(bias + from.input_zero * less_centred_sum);
    terms[kMultipliers * pitch_ + i] = std::bit_cast<int32_t>(multiplier);
    const float shift = has_real_bias_ ? real(from.bias, steps_[0]) : 0;
    terms[kShifts * pitch_ + i] = std::bit_cast<int32_t>(shift);
    terms[kForZeros * pitch_ + i] = static_cast<int32_t>(less_centred_sum);
    terms[kForRowSums * pitch_ + i] = -zero;
    terms[kLists * pitch_] |= std::abs(multiplier) + std::abs(shift) * 0x1p-31f > 0.99f ? 1 : 0;
  }
  for (int32_t* list = terms; list < terms + kLists * pitch_; list += pitch_) {
    for (int64_t i = channels_; i < columns_; ++i) list[i] = list[i - channels_];
  }
}

bool ColumnTerms::may_overflow(const int32_t* terms) const {
  return terms[kLists * pitch_] != 0;
}

IntegerFinish ColumnTerms::finish(const int32_t* terms, bool is_early) const {
  return {.bias = terms,
          .output = output_.dtype == DType::i32   ? IntegerOutput::sums
                    : output_.dtype == DType::f32 ? IntegerOutput::reals
                                                  : IntegerOutput::bytes,
          .may_overflow = is_early || may_overflow(terms),
          .multipliers = reinterpret_cast<const float*>(terms + kMultipliers * pitch_),
          .shifts = has_real_bias_ ? reinterpret_cast<const float*>(terms + kShifts * pitch_) : nullptr,
          .rounding = rounding_for(output_),
          .low = Finish().low,
          .high = Finish().high};
}

void ColumnTerms::add_row_terms(IntegerFinish& f, const int32_t* input_zeros, const int32_t* row_sums) const {
  if (input_zeros != nullptr) f.corrections[f.correction_count++] = {input_zeros, f.bias + kForZeros * pitch_};
  if (shares_weight_zero_) {
    f.row_offsets = row_sums;
  } else if (row_sums != nullptr) {
    f.corrections[f.correction_count++] = {row_sums, f.bias + kForRowSums * pitch_};
  }
}

LayerFinish::LayerFinish(Target& target, const Node& node, int64_t depth, const int32_t* weight_sums, bool is_centred,
                         int64_t repeats)
    : layout_(node, depth, repeats), input_type_(node.input(kInput).dtype()) {
  if (!run_time_zero(node))
    known_zero_ = as_dot_operand(*constant_of(node.input(kInputZero))->get().data(), input_type_);
  Digest identity = node.op().identity().then("finish", known_zero_.value_or(0), is_centred, repeats);
  for (const Value input : node.inputs().subspan(kWeights, 4)) identity = identity.then(constant_of(input)->identity());
  const auto constant = [&](int input) { return constant_of(node.input(input)); };
  const auto fill =
      [=, this, sources = std::array{constant(kBias), constant(kWeightZero), constant(kMultiplier)}](std::byte* terms) {
        const Tensor bias = sources[0]->get();
        const Tensor zero = sources[1]->get();
        const Tensor multiplier = sources[2]->get();
        layout_.derive(
            {bias.data(), is_centred ? nullptr : zero.data(), multiplier.data(), weight_sums, known_zero_.value_or(0)},
            reinterpret_cast<int32_t*>(terms));
      };
  terms_ = target.prepare({.identity = identity, .bytes = layout_.words() * 4, .fill = fill, .reads_others = true});
  common_ = layout_.finish(reinterpret_cast<const int32_t*>(terms_.data()), true);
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
  IntegerFinish finish = common_;
  finish.may_overflow = layout_.may_overflow(finish.bias);
  layout_.add_row_terms(finish, known_zero_ ? nullptr : zeros, row_sums);
  epilogue.add_operands(call, y, pixels.begin, finish);
  return finish;
}

}  // namespace dunnock::cpu
