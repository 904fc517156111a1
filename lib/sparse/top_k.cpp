// A sample brackets the k-th largest magnitude, one pass collects what lies in the bracket, and a
// selection among those few finds it exactly.
#include <algorithm>
#include <cmath>
#include <functional>

#include "shardmesh/core/threads.hpp"
#include "sparse/blocks.hpp"
#include "sparse/compressors.hpp"

namespace shardmesh::detail {
namespace {

/// Magnitudes above `floor`, up to `ceiling`.
struct Bracket {
  float floor = 0;
  float ceiling = INFINITY;
};

/// What is sent: all above `magnitude`, and what equals it before the index `ties_end`.
struct Cut {
  float magnitude = 0;
  Index ties_end = 0;
};

float just_below(float magnitude) { return std::nextafter(magnitude, 0.0F); }

/// The magnitude that `place` others come before, in descending order. Reorders them.
float descending_at(std::span<float> magnitudes, Index place) {
  std::nth_element(magnitudes.begin(), magnitudes.begin() + place, magnitudes.end(),
                   std::greater());
  return magnitudes[place];
}

/// Misses the k-th largest about once in ten thousand times.
Bracket guess_bracket(std::span<const float> gradient, Index k, RandomKey random) {
  const Index samples = std::min(std::ssize(gradient) / 64, Index{1} << 14);
  if (samples < 16) return {};
  std::vector<float> sample(samples);
  for (Index i = 0; i < samples; ++i)
    sample[i] = std::abs(gradient[random.bits(i) % gradient.size()]);
  const double expected = static_cast<double>(samples) * k / std::ssize(gradient);
  const double margin = 4 * std::sqrt(expected) + 4;
  const auto low = static_cast<Index>(expected + margin),
             high = static_cast<Index>(expected - margin);
  Bracket bracket;
  if (low < samples) bracket.floor = just_below(descending_at(sample, low));
  if (high > 0)
    bracket.ceiling = descending_at(std::span(sample).first(std::min(low, samples)), high);
  return bracket;
}

/// The index after the first `ties` values of `magnitude`.
Index end_of_ties(std::span<const float> gradient, std::span<const BlockBand> bands,
                  float magnitude, Index ties) {
  Index index = 0;
  for (const BlockBand& band : bands) {
    const Index here = std::count(band.inside().begin(), band.inside().end(), magnitude);
    if (here >= ties) break;
    ties -= here;
    index += block_size;
  }
  for (; ties > 0; ++index) ties -= std::abs(gradient[index]) == magnitude ? 1 : 0;
  return index;
}

/// More than `k` values must be other than 0.
Cut find_cut(std::span<const float> gradient, Index k, Bracket bracket) {
  std::vector<BlockBand> bands(ceil_div(std::ssize(gradient), block_size));
  parallel_ranges(std::ssize(gradient), block_size, [&](Range block) {
    bands[block.begin / block_size] = {slice(gradient, block), bracket.floor, bracket.ceiling};
  });
  Index above = 0, inside = 0;
  for (const BlockBand& band : bands) {
    above += band.above;
    inside += std::ssize(band.inside());
  }
  if (above >= k) return find_cut(gradient, k, {.floor = bracket.ceiling});
  if (above + inside < k) {
    // A CPU that is told to treat denormal numbers as 0 finds fewer values than there are.
    return bracket.floor == 0 ? Cut{} : find_cut(gradient, k, {.ceiling = bracket.floor});
  }

  const Buffer buffer(inside * Index{sizeof(float)});
  const std::span<float> candidates = buffer.as<float>();
  auto end = candidates.begin();
  for (const BlockBand& band : bands)
    end = std::copy(band.inside().begin(), band.inside().end(), end);
  const float magnitude = descending_at(candidates, k - above - 1);
  const Index ties = std::count(candidates.begin(), candidates.begin() + (k - above), magnitude);
  return {magnitude, end_of_ties(gradient, bands, magnitude, ties)};
}

Index pick_by_cut(std::span<const float> gradient, Cut cut, Range block, Picks picks) {
  const Index middle = std::clamp(cut.ties_end, block.begin, block.end);
  const Index early =
      kernels::pick_above(slice(gradient, {block.begin, middle}), just_below(cut.magnitude), picks);
  const Index late = kernels::pick_above(slice(gradient, {middle, block.end}), cut.magnitude,
                                         {picks.offsets + early, picks.values + early});
  for (Index i = early; i < early + late; ++i) picks.offsets[i] += middle - block.begin;
  return early + late;
}

class TopKCompressor final : public Compressor {
 public:
  explicit TopKCompressor(double density) : density_(density) {}

  Selection select(std::span<const float> gradient, const Magnitudes& magnitudes,
                   RandomKey random) const override {
    // The product can round to just above a whole number, as 0.07 * 100 does.
    const auto k = static_cast<Index>(std::ceil(density_ * std::ssize(gradient) * (1 - 1e-15)));
    const Cut cut =
        magnitudes.nonzero <= k ? Cut{} : find_cut(gradient, k, guess_bracket(gradient, k, random));
    return {[=](Range block, Picks picks) { return pick_by_cut(gradient, cut, block, picks); }};
  }

  bool error_feedback() const override { return true; }

 private:
  double density_;
};

}  // namespace

std::shared_ptr<const Compressor> make_top_k(const TopK& method) {
  return std::make_shared<TopKCompressor>(method.density);
}

}  // namespace shardmesh::detail
