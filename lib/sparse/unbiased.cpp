// A value is sent with probability min(|g| / t, 1), so all that must be found is the magnitude t.
// Given which values lie below t, both goals give t in closed form. Starting from all values, each
// round lowers t and takes out those that have become certain, until none does. For a density this
// is Wangni et al.'s greedy algorithm; for a variance budget it ends at their closed form, without
// the sort.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "shardmesh/core/threads.hpp"
#include "sparse/blocks.hpp"
#include "sparse/compressors.hpp"

namespace shardmesh::detail {
namespace {

/// Measures the values up to a falling ceiling. It sets the large values aside, so that most rounds
/// need no pass over the gradient.
class SmallValues {
 public:
  explicit SmallValues(std::span<const float> gradient)
      : gradient_(gradient), blocks_(ceil_div(std::ssize(gradient), block_size)) {}

  Magnitudes up_to(float ceiling) {
    if (ceiling < floor_) set_aside(ceiling / 4, ceiling);
    Magnitudes total;
    for (const Block& block : blocks_) {
      total += block.below_floor;
      total += kernels::measure(block.above_floor.as<const float>(), ceiling);
    }
    return total;
  }

 private:
  struct Block {
    Magnitudes below_floor;
    Buffer above_floor;
  };

  void set_aside(float floor, float ceiling) {
    floor_ = floor;
    parallel_ranges(std::ssize(gradient_), block_size, [&](Range range) {
      const auto values = slice(gradient_, range);
      const PickRoom room;
      float* const large = room.picks().values;
      const Index count = kernels::collect_band(values, floor, ceiling, large);
      Block& block = blocks_[range.begin / block_size];
      block = {kernels::measure(values, floor), Buffer(count * Index{sizeof(float)})};
      std::copy_n(large, count, block.above_floor.as<float>().begin());
    });
  }

  std::span<const float> gradient_;
  std::vector<Block> blocks_;
  float floor_ = INFINITY;
};

class UnbiasedCompressor final : public Compressor {
 public:
  explicit UnbiasedCompressor(const Unbiased& method) : method_(method) {}

  Selection select(CompressorInput& input, RandomKey random) const override {
    const std::span<const float> gradient = input.values();
    const float magnitude = find_magnitude(gradient, input.magnitudes());
    return {[=](Range block, Picks picks) {
              const auto values = slice(gradient, block);
              if (magnitude == 0) return kernels::pick_above(values, 0, picks);
              return kernels::pick_by_magnitude(values, magnitude, random.bits(block.begin), picks);
            },
            magnitude};
  }

 private:
  /// 0 if every value is certain.
  float find_magnitude(std::span<const float> gradient, const Magnitudes& all) const {
    const double wanted = method_.density * static_cast<double>(gradient.size());
    const std::optional<double> budget = method_.variance_budget;
    if (budget ? *budget == 0 || all.nonzero == 0 : static_cast<double>(all.nonzero) <= wanted)
      return 0;

    SmallValues small_values(gradient);
    float magnitude = FLT_MAX;
    for (Magnitudes small = all;; small = small_values.up_to(magnitude)) {
      const double left = wanted - static_cast<double>(all.nonzero - small.nonzero);
      // Rounding can end the descent early, which is still unbiased.
      if (small.nonzero == 0 || (!budget && left <= 0)) return magnitude;
      const double next = budget ? (*budget * all.sum_of_squares + small.sum_of_squares) / small.sum
                                 : small.sum / left;
      magnitude = static_cast<float>(std::min<double>(magnitude, next));
      if (small.largest <= magnitude) return magnitude;
    }
  }

  Unbiased method_;
};

}  // namespace

std::shared_ptr<const Compressor> make_unbiased(const Unbiased& method) {
  return std::make_shared<UnbiasedCompressor>(method);
}

}  // namespace shardmesh::detail
