#include "ops/einsum.h"

#include "core/axes.h"
#include "core/check.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace dunnock {
namespace {

// A letter for each axis. The axes of an ellipsis get the characters from '0' on, counted from its end.
struct Term {
  bool has(char label) const { return labels.contains(label); }
  int axis(char label) const { return static_cast<int>(labels.find(label)); }

  std::string labels;
  Value value;
};

std::string expand_ellipsis(std::string_view subscripts, int64_t axes) {
  std::string labels(subscripts);
  const size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  require(std::ranges::all_of(labels, [](unsigned char c) { return std::isalpha(c) != 0; }),
          "'{}' is not a list of axes", subscripts);
  for (int i = 0; dots != std::string::npos && i < axes; ++i) labels.insert(dots, 1, static_cast<char>('0' + i));
  return labels;
}

// Transposes the term to these labels, which are its own in another order.
Value arranged(const Term& term, std::string_view labels) {
  Dims order;
  for (const char label : labels) order.push_back(term.axis(label));
  return transpose(term.value, order);
}

// Takes the diagonal where a label is repeated.
Term without_repeats(Term term) {
  for (size_t later = 0; later < term.labels.size(); ++later) {
    const int first = term.axis(term.labels[later]);
    if (first == static_cast<int>(later)) continue;
    const Value x = move_axis(term.value, static_cast<int64_t>(later), first + 1);
    const int64_t n = x.dim(first);
    require(x.dim(first + 1) == n, "the axes labelled '{}' differ in size", term.labels[later]);
    term.value = slice(reshape(x, without_axes(x.shape(), {first}).with(first, n * n)), first, 0, n, n + 1);
    term.labels.erase(later--, 1);
  }
  return term;
}

// Sums over the axes that are not `needed`, and drops axes of size 1 that `other` has too, since those broadcast.
Term summed(Term term, std::string_view needed, const Term& other = {}) {
  for (int axis = term.value.rank() - 1; axis >= 0; --axis) {
    const char label = term.labels[axis];
    const bool is_shared = other.has(label);
    if (is_shared ? term.value.dim(axis) != 1 : needed.contains(label)) continue;
    term.value = drop_axes(reduce_sum(term.value, {axis}), {axis});
    term.labels.erase(axis, 1);
  }
  return term;
}

Term contract(Term a, Term b, std::string_view needed) {
  a = summed(a, needed, b);
  b = summed(b, needed, a);
  a = summed(a, needed, b);
  std::string batch;
  std::string rows;
  std::string depth;
  std::string columns;
  for (const char label : a.labels) (!b.has(label) ? rows : needed.contains(label) ? batch : depth) += label;
  std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](char label) { return !a.has(label); });
  const auto sizes = [](const Term& term, std::string_view labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(term.value.dim(term.axis(label)));
    return shape;
  };
  require(sizes(a, batch + depth) == sizes(b, batch + depth), "the axes labelled '{}' differ in size", batch + depth);
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    return reshape(arranged(term, batch + down + across),
                   {sizes(term, batch).product(), sizes(term, down).product(), sizes(term, across).product()});
  };
  const Value product = matmul(matrices(a, rows, depth), matrices(b, depth, columns));
  return {batch + rows + columns, reshape(product, sizes(a, batch + rows) + sizes(b, columns))};
}

// The ellipsis, and then the letters that appear once, in alphabetical order.
std::string implicit_output(std::string letters) {
  std::string result = "...";
  std::ranges::sort(letters);
  std::ranges::copy_if(letters, std::back_inserter(result),
                       [&](char c) { return c >= 'A' && std::ranges::count(letters, c) == 1; });
  return result;
}

}  // namespace

Value einsum(std::string_view written, const Values& operands) {
  std::string equation(written);
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow);
  require(std::ranges::count(left, ',') + 1 == std::ssize(operands), "the equation '{}' does not fit {} operand(s)",
          written, operands.size());
  std::vector<Term> terms;
  int64_t widest = 0;
  size_t start = 0;
  for (const Value operand : operands) {
    const std::string subscripts = left.substr(start, left.find(',', start) - start);
    start += subscripts.size() + 1;
    const int64_t hidden = operand.rank() - std::ssize(expand_ellipsis(subscripts, 0));
    const std::string labels = expand_ellipsis(subscripts, hidden);
    require(std::ssize(labels) == operand.rank(), "'{}' does not fit an operand of shape {}", subscripts,
            operand.shape());
    terms.push_back(without_repeats({labels, operand}));
    widest = std::max(widest, hidden);
  }
  const std::string output =
      expand_ellipsis(arrow == std::string::npos ? implicit_output(left) : equation.substr(arrow + 2), widest);

  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    result = contract(result, terms[i],
                      output + join(std::span(terms).subspan(i + 1), "", [](const Term& term) { return term.labels; }));
  }
  result = summed(result, output);
  require(std::ranges::is_permutation(result.labels, output),
          "the output of '{}' names an axis twice, or one that no operand has", written);
  return arranged(result, output);
}

}  // namespace dunnock
