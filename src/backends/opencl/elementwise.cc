// The formulas of element-wise ops. Integers wrap, and dividing one by 0 gives 0.
#include "backends/opencl/operations.h"

namespace dunnock::opencl {
namespace {

struct Formula {
  std::string_view name;
  const char* on_reals;
  const char* on_integers = nullptr;  // $wide is long or ulong.
};

// On reals, these are functions of OpenCL C by the same names.
constexpr std::string_view kFunctions[] = {"floor", "ceil", "sqrt", "exp",   "expm1", "log",  "log1p",
                                           "erf",   "tanh", "sin",  "cos",   "tan",   "asin", "acos",
                                           "atan",  "sinh", "cosh", "asinh", "acosh", "atanh"};

constexpr Formula kFormulas[] = {
    {"neg", "-$a", "0 - (ulong)$a"},
    {"abs", "fabs($a)", "abs($a)"},
    {"sign", "$a > 0 ? 1 : $a < 0 ? -1 : $a", "($a > 0) - ($a < 0)"},
    {"not", nullptr, "~$a"},
    {"round", "rint($a)", "$a"},
    {"sigmoid", "1 / (1 + exp(-$a))"},
    {"add", "$a + $b", "(ulong)$a + (ulong)$b"},
    {"sub", "$a - $b", "(ulong)$a - (ulong)$b"},
    {"mul", "$a * $b", "(ulong)$a * (ulong)$b"},
    {"div", "$a / $b", "divide_$wide($a, $b, false)"},
    {"min", "$b < $a || isnan($b) ? $b : $a", "$b < $a ? $b : $a"},
    {"max", "$b > $a || isnan($b) ? $b : $a", "$b > $a ? $b : $a"},
    {"pow", "pow($a, $b)", "$b < 0 && $a != 1 && $a != -1 ? 0 : integer_power($a, $b)"},
    // The quotient may have been rounded up to a whole number.
    {"floor_div", "floor($a / $b) - (fma(-floor($a / $b), $b, $a) * sign($b) < 0)", "divide_$wide($a, $b, true)"},
    {"floor_mod",
     "fmod($a, $b) == 0 ? copysign(($type)0, $b) : (fmod($a, $b) < 0) != ($b < 0) ? fmod($a, $b) + $b : fmod($a, $b)",
     "$b == 0 ? 0 : (ulong)$a - (ulong)$b * divide_$wide($a, $b, true)"},
    {"remainder", "fmod($a, $b)", "$b == 0 ? 0 : (ulong)$a - (ulong)$b * divide_$wide($a, $b, false)"},
    {"atan2", "atan2($a, $b)"},
    {"and", nullptr, "$a & $b"},
    {"or", nullptr, "$a | $b"},
    {"xor", nullptr, "$a ^ $b"},
    {"shift_left", nullptr, "(ulong)$b > 63 ? 0 : (ulong)$a << $b"},
    {"shift_right", nullptr, "(ulong)$b > 63 ? ($wide)$a >> 63 >> 1 : ($wide)$a >> $b"},
    {"equal", "$a == $b", "$a == $b"},
    {"less", "$a < $b", "$a < $b"},
    {"less_equal", "$a <= $b", "$a <= $b"},
};

Code spelled(std::string_view op, dnk_dtype dtype, const Code& a, const Code& b) {
  if (op == "not" && dtype == DNK_BOOL) return "!" + a;
  const Formula* found = std::ranges::find(kFormulas, op, &Formula::name);
  if (found == std::end(kFormulas)) return is_real(dtype) ? fmt::format("{}({})", op, a) : a;
  const Code code =
      fill(is_real(dtype) ? found->on_reals : found->on_integers,
           {{"a", a}, {"b", b}, {"type", type_name(dtype)}, {"wide", is_signed(dtype) ? "long" : "ulong"}});
  return fmt::format("({}){}", code, dtype == DNK_BOOL ? " != 0" : "");
}

// A float is cut towards 0 and then wraps, unless it is past 64 bits.
Code converted(const Code& x, dnk_dtype from, dnk_dtype to) {
  if (from == DNK_FLOAT16 || from == DNK_BFLOAT16)
    return converted(fmt::format("from_{}({})", from == DNK_FLOAT16 ? "float16" : "bfloat16", x), DNK_FLOAT32, to);
  if (to == DNK_FLOAT16 || to == DNK_BFLOAT16)
    return fmt::format("to_{}({})", to == DNK_FLOAT16 ? "float16" : "bfloat16", x);
  if (to == DNK_BOOL) return x + " != 0";
  const bool truncates = is_real(from) && !is_real(to);
  return fill(truncates ? "isnan($x) ? 0 : fabs($x) < 0x1p63f ? ($to)(long)$x : convert_$to$sat($x)" : "($to)$x",
              {{"x", x}, {"to", type_name(to)}, {"sat", "_sat"}});
}

const char* refuse_cast(const Node& node) {
  const bool narrows = node.output().dtype() == DNK_FLOAT16 || node.output().dtype() == DNK_BFLOAT16;
  return narrows && node.input().dtype() == DNK_FLOAT64 ? "it would round a float64 twice" : nullptr;
}

const char* refuse_formula(const Node& node) {
  const Formula& found = *std::ranges::find(kFormulas, node.op(), &Formula::name);
  return (is_real(node.input().dtype()) ? found.on_reals : found.on_integers) == nullptr
             ? "it has no formula for this type"
             : nullptr;
}

}  // namespace

Code prelude(const Target& target) {
  return fmt::format("{}{}", target.has_double ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "",
                     target.has_half ? "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" : "") +
         R"(
#pragma OPENCL FP_CONTRACT OFF
float from_float16(ushort bits) { return vload_half(0, (half*)&bits); }
float from_bfloat16(ushort bits) { return as_float((uint)bits << 16); }
ushort to_float16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}
ushort to_bfloat16(float x) { return isnan(x) ? 0x7fc0 : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16; }
ulong divide_ulong(ulong a, ulong b, bool floors) { return b == 0 ? 0 : a / b; }
long divide_long(long a, long b, bool floors) {
  if (b == 0 || b == -1) return (ulong)a * (ulong)b;
  return a / b - (floors && a % b != 0 && (a < 0) != (b < 0));
}
ulong integer_power(ulong base, ulong exponent) {
  ulong result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) result *= (exponent & 1) != 0 ? base : 1;
  return result;
}
uint checked_index(long index, int length, global int* fault) {
  if (index >= -length && index < length) return index < 0 ? index + length : index;
  if (atomic_cmpxchg(fault, 0, length) == 0) vstore2(as_int2(index), 1, fault);
  return 0;
}
)";
}

Code formula(const Node& node, const std::vector<Code>& operands) {
  if (node.op() == "select") return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  if (node.op() == "cast") return converted(operands[0], node.input().dtype(), node.output().dtype());
  return spelled(node.op(), node.input().dtype(), operands[0], operands.back());
}

Code combination(std::string_view op, dnk_dtype dtype) {
  return spelled(op, dtype, "a", "b");
}

Operations elementwise_operations() {
  Operations all = {{"select", Reads::in_place}, {.name = "cast", .reads = Reads::in_place, .refusal = refuse_cast}};
  for (const std::string_view name : kFunctions)
    all.push_back({.name = name, .reads = Reads::in_place, .types = Operation::kNumbers});
  for (const Formula& row : kFormulas)
    all.push_back(
        {.name = row.name, .reads = Reads::in_place, .types = Operation::kNumbers, .refusal = refuse_formula});
  return all;
}

}  // namespace dunnock::opencl
