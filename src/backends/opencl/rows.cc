// Reductions, softmax, norms and running sums.
#include "backends/opencl/rows.h"

#include <bit>

#include "backends/opencl/operations.h"

namespace dunnock::opencl {
namespace {

constexpr int64_t kEntriesPerLane = 8;
constexpr int64_t kMinGroup = 64;
// So many neighbours read one cache line.
constexpr int64_t kRowsAbreast = 16;
constexpr int64_t kPartLength = 2048;

int64_t power_of_two(int64_t at_least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(at_least)));
}

Code neutral(std::string_view op, dnk_dtype dtype) {
  if (op == "add" || op == "mul") return op == "add" ? "0" : "1";
  if (is_real(dtype)) return op == "min" ? "INFINITY" : "-INFINITY";
  if (is_signed(dtype)) return op == "min" ? "LONG_MAX" : "LONG_MIN";
  return op == "min" ? "ULONG_MAX" : "0";
}

dnk_dtype widened(dnk_dtype dtype) {
  return is_real(dtype) ? dtype : is_signed(dtype) ? DNK_INT64 : DNK_UINT64;
}

// The code sees `row`, and within a loop its entry `j`.
class RowKernel : public Renderer {
 public:
  RowKernel(Group& group, int64_t rows, int64_t length, bool is_dense)
      : Renderer(group), rows_(rows), length_(length), is_dense_(is_dense) {
    const int64_t most = target().largest_group;
    const int64_t abreast = is_dense ? 1 : std::min({kRowsAbreast, power_of_two(rows), most});
    lanes_ = std::min(power_of_two(ceil_div(length, kEntriesPerLane)), most / abreast);
    slots_ = std::max(abreast, std::min(kMinGroup, most) / lanes_);
  }

  // Gives all lanes a variable with the fold of `term` over the row.
  void fold(const Code& name, dnk_dtype dtype, std::string_view op, const Code& term) {
    const std::initializer_list<Field> fields = {
        {"name", name},    {"type", type_name(dtype)},         {"neutral", neutral(op, dtype)},
        {"term", term},    {"joined", combination(op, dtype)}, {"length", length_},
        {"lanes", lanes_}, {"size", lanes_ * slots_},          {"pitch", is_dense_ ? 1 : slots_}};
    add(fill(R"($type $name = $neutral;
for (uint j = lane; j < $length; j += $lanes) {
  const $type a = $name, b = $term;
  $name = $joined;
})",
             fields));
    if (lanes_ == 1) return;
    add(fill(R"(local $type all_$name[$size];
all_$name[t] = $name;
barrier(CLK_LOCAL_MEM_FENCE);
for (uint apart = $lanes / 2; apart > 0; apart /= 2) {
  if (lane < apart) {
    const $type a = all_$name[t], b = all_$name[t + apart * $pitch];
    all_$name[t] = $joined;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}
$name = all_$name[t - lane * $pitch];)",
             fields));
  }

  void add(const Code& statements) { body_ += statements + "\n"; }
  // These two end the kernel.
  void store_once(const Code& statement) { finish("if (lane == 0) " + statement); }
  void store_each(const Code& statement) {
    finish(fmt::format("for (uint j = lane; j < {}; j += {}) {}", length_, lanes_, statement));
  }

 private:
  void finish(const Code& store) {
    launch(fill(R"(const uint t = get_local_id(0), lane = $dense ? t % $lanes : t / $slots;
const uint wanted = get_group_id(0) * $slots + ($dense ? t / $lanes : t % $slots), row = min(wanted, $rows - 1u);
$body
if (row == wanted) {
$store
})",
                {{"dense", is_dense_ ? 1 : 0},
                 {"lanes", lanes_},
                 {"slots", slots_},
                 {"rows", number(rows_)},
                 {"body", body_},
                 {"store", store}}),
           {ceil_div(rows_, slots_), 1, 1}, {lanes_ * slots_, 1, 1});
  }

  int64_t rows_;
  int64_t length_;
  bool is_dense_;
  int64_t lanes_;
  int64_t slots_;
  Code body_;
};

// Work along the attribute "axis".
struct AxisKernel : RowKernel {
  AxisKernel(Group& group, const Node& node, const AroundAxis& around)
      : RowKernel(group, around.outer * around.inner, around.length, around.inner == 1),
        length(around.length),
        at(around.at("row", "j")),
        x(fmt::format("{}({})", reader(node.input()), at)) {}
  AxisKernel(Group& group, const Node& node, const char* attribute = "axis")
      : AxisKernel(group, node, {node.input().shape(), static_cast<size_t>(node.attributes().integer(attribute))}) {}

  void store(const Code& value) { store_each(fmt::format("{}({}, {});", writer(), at, value)); }

  int64_t length;
  Code at;
  Code x;
};

void reduce(Group& group, const Node& node) {
  const Value x = node.input();
  const Ints strides = strides_of(x.shape());
  Ints reduced(x.rank(), 1);
  for (const int64_t axis : node.attributes().integers("axes")) reduced[axis] = x.dim(axis);
  const int64_t length = product(reduced);
  const std::string_view kind = node.op().substr(std::string_view("reduce_").size());
  const auto term = [&](Renderer& r) {
    return fmt::format("{}({} + {})", r.reader(x), offset_of("row", node.output().shape(), strides),
                       offset_of("j", reduced, strides));
  };
  const auto store = [&](Renderer& r) {
    return fmt::format("{}(row, (total / {}){});", r.writer(), kind == "mean" ? length : 1,
                       x.dtype() == DNK_BOOL ? " != 0" : "");
  };
  reduce_rows(
      group, {node.output().elements(), length, reduced.back() > 1 || node.output().elements() == 1, widened(x.dtype()),
              kind == "product"                 ? "mul"
              : kind == "sum" || kind == "mean" ? "add"
                                                : kind,
              term, store});
}

void arg_best(Group& group, const Node& node) {
  AxisKernel k(group, node, "axes");
  k.fold("best", widened(node.input().dtype()), node.op() == "arg_max" ? "max" : "min", k.x);
  k.fold("first", DNK_UINT64, "min", fill("$x == best || $x != $x ? j : ULONG_MAX", {{"x", k.x}}));
  k.store_once(k.writer() + "(row, first);");
}

void softmax(Group& group, const Node& node) {
  AxisKernel k(group, node);
  k.fold("top", DNK_FLOAT32, "max", k.x);
  const std::initializer_list<Field> shifted = {{"x", fmt::format("({} - top)", k.x)}};
  if (node.op() == "softmax") {
    k.fold("total", DNK_FLOAT32, "add", fill("exp$x", shifted));
    return k.store(fill("exp$x / total", shifted));
  }
  // The largest entry adds 1 to the sum. Leaving it out keeps the precision of a log-probability near 0.
  k.fold("ties", DNK_FLOAT32, "add", fill("$x == 0", shifted));
  k.fold("rest", DNK_FLOAT32, "add", fill("$x == 0 ? 0 : exp$x", shifted));
  k.store(fill("$x - log1p(rest + (ties - 1))", shifted));
}

void normalize(Group& group, const Node& node) {
  AxisKernel k(group, node);
  Code x = k.x;
  if (node.op() == "layer_norm") {
    k.fold("total", DNK_FLOAT32, "add", x);
    x = fmt::format("({} - total / {})", x, k.length);
  }
  k.fold("squares", DNK_FLOAT32, "add", fmt::format("{0} * {0}", x));
  k.add(fmt::format("const float factor = 1 / sqrt(squares / {} + {});", k.length,
                    literal(static_cast<float>(node.attributes().real("epsilon")))));
  x += " * factor";
  for (size_t i = 1; i < node.input_count(); ++i)
    x += fmt::format(" {} {}(j)", i == 1 ? '*' : '+', k.reader(node.input(i)));
  k.store(x);
}

void cumulative(Group& group, const Node& node) {
  const AroundAxis around(node.input().shape(), node.attributes().integer("axis"));
  const dnk_dtype dtype = node.input().dtype();
  const int64_t kind = node.attributes().integer("kind");
  Renderer r(group);
  r.for_each(around.outer * around.inner,
             fill(R"($type a = 0;
for (uint j = 0; j < $length; ++j) {
  const $type b = $x($at);
  a = j == 0 ? b : $joined;
  $y($at, a);
})",
                  {{"type", type_name(dtype)},
                   {"length", around.length},
                   {"x", r.reader(node.input())},
                   {"at", around.at("i", "j")},
                   {"y", r.writer()},
                   {"joined", kind < 2 ? combination(kind == 0 ? "add" : "mul", dtype)
                                       : "fmax(a, b) + log1p(exp(a == b ? 0 : -fabs(a - b)))"}}));
}

const char* refuse_cumulative(const Node& node) {
  return node.attributes().integer("kind") == 2 && !is_real(node.input().dtype()) ? "it takes logarithms of floats only"
                                                                                  : nullptr;
}

}  // namespace

void reduce_rows(Group& group, const Reduction& reduction) {
  const auto& [rows, length, is_dense, dtype, op, term, store] = reduction;
  const int64_t parts = length > 2 * kPartLength && rows < length ? ceil_div(length, kPartLength) : 1;
  if (parts > 1) {
    RowKernel first(group, rows * parts, kPartLength, is_dense);
    const Code entry = first.function(type_name(dtype), "row, j",
                                      fmt::format("return j < {} ? {} : {};", length, term(first), neutral(op, dtype)));
    first.fold("total", dtype, op, fmt::format("{0}(row % {1}, row / {1} * {2} + j)", entry, rows, kPartLength));
    first.store_once(first.scratch(dtype, rows * parts) + "[row] = total;");
  }
  RowKernel last(group, rows, parts > 1 ? parts : length, parts > 1 ? rows == 1 : is_dense);
  last.fold("total", dtype, op,
            parts > 1 ? fmt::format("{}[j * {} + row]", last.scratch(dtype, rows * parts), rows) : term(last));
  last.store_once(store(last));
}

Operations row_operations() {
  Operations all = {
      {"cumulative", Reads::once, nullptr, cumulative, false, false, Operation::kNumbers, refuse_cumulative}};
  const auto add = [&](std::initializer_list<const char*> names, Reads reads, auto launch, Operation::Types types) {
    for (const char* name : names) all.push_back({.name = name, .reads = reads, .launch = launch, .types = types});
  };
  add({"reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_product"}, Reads::once, reduce,
      Operation::kNumbers);
  add({"arg_max", "arg_min"}, Reads::repeatedly, arg_best, Operation::kNumbers);
  add({"softmax", "log_softmax"}, Reads::repeatedly, softmax, Operation::kFloat);
  add({"layer_norm", "rms_norm"}, Reads::repeatedly, normalize, Operation::kFloat);
  return all;
}

}  // namespace dunnock::opencl
