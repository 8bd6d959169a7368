#include "text/vocabulary.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <queue>

#include "core/check.h"
#include "text/unicode.h"

namespace dunnock {
namespace {

constexpr int64_t kMostTokens = limits::kFuzzing ? 1 << 12 : 1 << 22;

// Bytes that print as Latin-1 stand for themselves. The others follow from U+0100 on, in order. A spelling with any
// other character stands for its own bytes.
std::string unspell(std::string_view spelling) {
  std::string bytes;
  bool is_valid = true;
  unicode::for_code_points(spelling, [&](int32_t c) {
    is_valid &= c > ' ' && (c < 127 || c > 160) && c != 173 && c < 256 + 68;
    bytes += static_cast<char>(c < 256 ? c : c <= 256 + ' ' ? c - 256 : c < 256 + 67 ? c - 256 - 33 + 127 : 173);
  });
  return is_valid ? bytes : std::string(spelling);
}

}  // namespace

void Vocabulary::add(int64_t id, std::string_view spelling, Kind kind) {
  require(id >= 0 && id < kMostTokens && bytes_.size() + spelling.size() < UINT32_MAX, "token {} is out of range", id);
  if (kind != Kind::merged) unicode::check(spelling);
  const std::string bytes = kind == Kind::merged ? unspell(spelling) : std::string(spelling);
  if (id >= size()) tokens_.resize(id + 1);
  tokens_[id] = {static_cast<uint32_t>(bytes_.size()), static_cast<uint32_t>(bytes.size()),
                 bytes.empty() ? Kind::unused : kind};
  bytes_ += bytes;
}

void Vocabulary::add_merge(std::string_view spelling) {
  spelled_merges_.append(spelling) += '\n';
}

int32_t Vocabulary::slot_of(std::string_view bytes) const {
  size_t slot = std::hash<std::string_view>()(bytes) & (table_.size() - 1);
  while (table_[slot] >= 0 && bytes_of(table_[slot]) != bytes) slot = (slot + 1) & (table_.size() - 1);
  return static_cast<int32_t>(slot);
}

void Vocabulary::finish(bool prefers_whole_words) {
  prefers_whole_words_ = prefers_whole_words;
  table_.assign(std::bit_ceil(2 * tokens_.size() + 1), -1);
  for (int32_t id = 0; id < size(); ++id) {
    if (kind_of(id) == Kind::unused) continue;
    // A merge may lead to an added token too.
    if (int32_t& entry = table_[slot_of(bytes_of(id))]; entry < 0 || kind_of(id) == Kind::merged) entry = id;
    if (kind_of(id) != Kind::merged) added_[static_cast<uint8_t>(bytes_of(id)[0])].push_back(id);
  }
  for (std::vector<int32_t>& ids : added_)
    std::ranges::stable_sort(ids, std::greater(), [&](int32_t id) { return tokens_[id].size; });
  for (int byte = 0; byte < 256; ++byte) single_bytes_[byte] = table_[slot_of(std::string(1, static_cast<char>(byte)))];

  merges_.reserve(std::ranges::count(spelled_merges_, '\n'));
  for (std::string_view rest = spelled_merges_; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    const size_t space = std::min(line.find(' '), line.size());
    const std::string left = unspell(line.substr(0, space));
    const std::string right = unspell(line.substr(std::min(space + 1, line.size())));
    const Merge& merge =
        merges_.emplace_back(Merge{table_[slot_of(left)], table_[slot_of(right)], static_cast<int32_t>(merges_.size()),
                                   table_[slot_of(left + right)]});
    require(std::min({merge.left, merge.right, merge.result}) >= 0, "its merge '{}' has no token", line);
  }
  std::string().swap(spelled_merges_);
  std::ranges::sort(merges_, {}, [](const Merge& merge) { return std::tuple(merge.left, merge.right, -merge.rank); });
  first_merge_.assign(tokens_.size() + 1, 0);
  for (const Merge& merge : merges_) ++first_merge_[merge.left + 1];
  std::partial_sum(first_merge_.begin(), first_merge_.end(), first_merge_.begin());
}

std::string_view Vocabulary::bytes_of(int64_t id) const {
  return kind_of(id) == Kind::unused ? "" : std::string_view(bytes_).substr(tokens_[id].offset, tokens_[id].size);
}

int64_t Vocabulary::added_at(std::string_view characters, bool or_special) const {
  for (const int32_t id : added_[static_cast<uint8_t>(characters[0])]) {
    if ((or_special || kind_of(id) == Kind::added) && characters.starts_with(bytes_of(id))) return id;
  }
  return -1;
}

int64_t Vocabulary::find_added(std::string_view name) const {
  const int64_t id = name.empty() ? -1 : added_at(name, true);
  return bytes_of(id) == name ? id : -1;
}

const Vocabulary::Merge* Vocabulary::find_merge(int32_t left, int32_t right) const {
  const std::span own(merges_.data() + first_merge_[left], merges_.data() + first_merge_[left + 1]);
  const auto found = std::ranges::lower_bound(own, right, {}, &Merge::right);
  return found != own.end() && found->right == right ? &*found : nullptr;
}

// Takes the merge of the lowest rank, the leftmost among equals, until there is none.
void Vocabulary::encode_word(std::string_view word, TokenIds& ids) const {
  if (const int32_t whole = prefers_whole_words_ ? table_[slot_of(word)] : -1; kind_of(whole) == Kind::merged)
    return ids.push_back(whole);
  struct Symbol {
    int32_t id;  // -1 once it is part of the one before.
    int64_t before;
    int64_t after;
  };
  std::vector<Symbol> symbols;
  symbols.reserve(word.size());
  for (const char byte : word) {
    if (const int32_t id = single_bytes_[static_cast<uint8_t>(byte)]; id >= 0)
      symbols.push_back({id, std::ssize(symbols) - 1, std::ssize(symbols) + 1});
  }
  const auto merge_at = [&](int64_t i) {
    return i >= 0 && symbols[i].id >= 0 && symbols[i].after < std::ssize(symbols)
               ? find_merge(symbols[i].id, symbols[symbols[i].after].id)
               : nullptr;
  };
  using Offer = std::pair<int32_t, int64_t>;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](int64_t i) {
    if (const Merge* merge = merge_at(i)) offers.emplace(merge->rank, i);
  };
  for (int64_t i = 0; i < std::ssize(symbols); ++i) offer(i);
  while (!offers.empty()) {
    const auto [rank, i] = offers.top();
    offers.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->rank != rank) continue;
    Symbol& next = symbols[symbols[i].after];
    symbols[i] = {merge->result, symbols[i].before, next.after};
    next.id = -1;
    if (next.after < std::ssize(symbols)) symbols[next.after].before = i;
    offer(symbols[i].before);
    offer(i);
  }
  for (const Symbol& symbol : symbols) {
    if (symbol.id >= 0) ids.push_back(symbol.id);
  }
}

}  // namespace dunnock
