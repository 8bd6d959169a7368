#include "backends/opencl/gemm.h"

namespace dunnock::opencl {
namespace {

// A work-group has `across` by `down` work-items, and each of those sums `rows` by `vectors` float4s.
struct Tile {
  int64_t height() const { return down * rows; }
  int64_t width() const { return across * vectors * 4; }
  int64_t items() const { return across * down; }

  int64_t across;
  int64_t down;
  int64_t rows;
  int64_t vectors;
};

// The cache holds positions in this list, with a key that depends on its content.
constexpr Tile kTiles[] = {{16, 16, 8, 2}, {16, 16, 8, 1}, {16, 16, 4, 1}, {8, 16, 4, 1}, {16, 8, 4, 1}, {8, 8, 4, 1},
                           {4, 16, 4, 1},  {8, 8, 2, 1},   {16, 4, 1, 1},  {1, 64, 1, 1}, {4, 4, 4, 1},  {1, 1, 4, 1}};
constexpr int64_t kTileDepth = 16;
constexpr size_t kTunedTiles = 5;

// A compute unit is busy with about this many sums. With fewer, the depth is split among work-groups.
constexpr int64_t kSumsPerUnit = 4096;
constexpr int64_t kMinSpan = 128;
// Longer sums lose precision.
constexpr int64_t kMaxSpan = 8192;
constexpr int64_t kMaxScratch = 1 << 24;

// It fixes the order of the sums, so it does not depend on the tile.
int64_t span_for(const Gemm& g, const Target& target) {
  const int64_t sums = g.batches * g.rows * g.columns;
  const int64_t for_speed = std::min(target.compute_units * kSumsPerUnit / sums, g.depth / kMinSpan);
  const int64_t splits = std::max({int64_t{1}, for_speed, std::min(ceil_div(g.depth, kMaxSpan), kMaxScratch / sums)});
  return ceil_div(ceil_div(g.depth, splits), kTileDepth) * kTileDepth;
}

// In multiply-adds, of which a load from global memory counts as many, and one from local memory as a few.
double cost_of(const Tile& tile, const Gemm& g, int64_t splits, const Target& target) {
  const int64_t groups = ceil_div(g.rows, tile.height()) * ceil_div(g.columns, tile.width()) * g.batches * splits;
  const int64_t own = tile.rows * tile.vectors * 4 + 2 * (tile.rows + tile.vectors);
  const int64_t work = std::max<int64_t>(tile.items(), 64) * own + 16 * (tile.height() + tile.width());
  // A unit needs a second work-group to hide the first one's waiting.
  return static_cast<double>(work) * (static_cast<double>(ceil_div(groups, target.compute_units)) + 1);
}

constexpr std::string_view kSource = R"(local float a_tile[$step][$height + 1];
local $b_type b_tile[$step][$width];
const uint x = get_local_id(0), y = get_local_id(1), t = y * $across + x;
const uint tile = get_group_id(0), batch = tile / $tiles / $splits, split = tile / $tiles % $splits;
const uint first_m = tile % $tiles / $tiles_across * $height, first_n = tile % $tiles_across * $width;
const uint end = min(split * $span + $span, $depth + 0u);
float4 sums[$own_rows][$vectors] = {{(float4)0}};
for (uint first_k = split * $span; first_k < end; first_k += $step) {
  #pragma unroll
  for (uint e = 0; e < $step * $height; e += $items) {
    const uint m = $a_along ? (e + t) / $step : (e + t) % $height, k = $a_along ? (e + t) % $step : (e + t) / $height;
    if ($step * $height % $items == 0 || e + t < $step * $height)
      a_tile[k][m] = first_m + m < $rows && first_k + k < $depth ? $a(batch, first_m + m, first_k + k) : 0;
  }
  #pragma unroll
  for (uint e = 0; e < $step * $width; e += $items) {
    const uint n = $b_along ? (e + t) / $step : (e + t) % $width, k = $b_along ? (e + t) % $step : (e + t) / $width;
    if ($step * $width % $items == 0 || e + t < $step * $width)
      b_tile[k][n] = first_n + n < $columns && first_k + k < $depth ? $b(batch, first_n + n, first_k + k) : 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  #pragma unroll
  for (uint k = 0; k < $step; ++k) {
    #pragma unroll
    for (uint v = 0; v < $vectors; ++v) {
      const float4 b = convert_float4(vload4(v * $across + x, b_tile[k]));
      #pragma unroll
      for (uint r = 0; r < $own_rows; ++r) sums[r][v] = fma((float4)a_tile[k][y * $own_rows + r], b, sums[r][v]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}
// The results leave through local memory too, a few rows at a time, so that the code that follows them stands once.
local float results[$down][$width];
for (uint r = 0; r < $own_rows; ++r) {
  #pragma unroll
  for (uint v = 0; v < $vectors; ++v) {
    vstore4(sums[0][v], v * $across + x, results[y]);
    #pragma unroll
    for (uint later = 1; later < $own_rows; ++later) sums[later - 1][v] = sums[later][v];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint e = t; e < $down * $width; e += $items) {
    const uint m = first_m + e / $width * $own_rows + r, n = first_n + e % $width;
    const float sum = results[e / $width][e % $width];
    if (m < $rows && n < $columns) $store
  }
  barrier(CLK_LOCAL_MEM_FENCE);
})";

}  // namespace

void multiply(Group& group, const Gemm& g) {
  const Target& target = *group.target;
  const int64_t span = span_for(g, target);
  const int64_t splits = ceil_div(g.depth, span);
  for (int i = 0; i < std::ssize(kTiles); ++i) {
    if (kTiles[i].items() <= target.largest_group) group.variants.push_back(i);
  }
  std::ranges::stable_sort(group.variants, {}, [&](int i) { return cost_of(kTiles[i], g, splits, target); });
  group.variants.resize(std::min(group.variants.size(), kTunedTiles));
  const bool is_chosen = std::ranges::contains(group.variants, group.variant);
  const Tile tile = kTiles[is_chosen ? group.variant : group.variants[0]];

  Renderer r(group);
  const int64_t sums = g.batches * g.rows * g.columns;
  const Code a = g.a(r);
  const Code b = g.b(r);
  group.problem = fmt::format("{} {} {} {} {} {} {}", a, b, g.batches, g.rows, g.columns, g.depth,
                              std::string_view(reinterpret_cast<const char*>(kTiles), sizeof(kTiles)));
  const Code store = splits == 1 ? g.store(r)
                                 : fmt::format("{}[split * {} + (batch * {} + m) * {} + n] = sum;",
                                               r.scratch(DNK_FLOAT32, splits * sums), sums, g.rows, g.columns);
  const int64_t across = ceil_div(g.columns, tile.width());
  const int64_t tiles = across * ceil_div(g.rows, tile.height());
  r.launch(fill(kSource, {{"step", kTileDepth},
                          {"height", tile.height()},
                          {"width", tile.width()},
                          {"across", tile.across},
                          {"down", tile.down},
                          {"items", tile.items()},
                          {"own_rows", tile.rows},
                          {"vectors", tile.vectors},
                          {"tiles", tiles},
                          {"tiles_across", across},
                          {"splits", splits},
                          {"span", span},
                          {"rows", g.rows},
                          {"columns", g.columns},
                          {"depth", g.depth},
                          {"a_along", g.a_runs_along_depth ? 1 : 0},
                          {"b_along", g.b_runs_along_depth ? 1 : 0},
                          {"b_type", g.b_is_half && target.has_half ? "half" : "float"},
                          {"a", r.function("float", "batch, m, k", a)},
                          {"b", r.function("float", "batch, n, k", b)},
                          {"store", store}}),
           {tiles * splits * g.batches, 1, 1}, {tile.across, tile.down, 1});
  if (splits == 1) return;

  Renderer last(group);
  last.for_each(sums, fill(R"(const uint batch = i / ($rows * $columns), m = i / $columns % $rows, n = i % $columns;
float sum = 0;
for (uint split = 0; split < $splits; ++split) sum += $parts[split * $sums + i];
$store)",
                           {{"rows", g.rows},
                            {"columns", g.columns},
                            {"splits", splits},
                            {"parts", last.scratch(DNK_FLOAT32, splits * sums)},
                            {"sums", sums},
                            {"store", g.store(last)}}));
}

}  // namespace dunnock::opencl
