// A sample gives a floor a little below the k-th largest magnitude, and one pass lists the values
// above it. A sample of those narrows them down again, and a selection finds that magnitude
// exactly.
#include <algorithm>
#include <cmath>
#include <functional>

#include "sparse/blocks.hpp"
#include "sparse/compressors.hpp"

namespace shardmesh::detail {
namespace {

/// Magnitudes above `floor`, up to `ceiling`.
struct Bracket {
  float floor = 0;
  float ceiling = INFINITY;
};

float just_below(float magnitude) { return std::nextafter(magnitude, 0.0F); }

/// The magnitude that `place` others come before, in descending order. Reorders them.
float descending_at(std::span<float> magnitudes, Index place) {
  std::nth_element(magnitudes.begin(), magnitudes.begin() + place, magnitudes.end(),
                   std::greater());
  return magnitudes[place];
}

/// Misses the k-th largest about once in ten thousand times.
Bracket guess_bracket(Index size, FunctionRef<float(Index)> value_at, Index k, RandomKey random) {
  const Index samples = std::min(size / 64, Index{1} << 14);
  if (samples < 16) return {};
  std::vector<float> sample(samples);
  for (Index i = 0; i < samples; ++i)
    sample[i] = value_at(static_cast<Index>(random.bits(i) % size));
  for (float& value : sample) value = std::isfinite(value) ? std::abs(value) : 0;
  const double expected = static_cast<double>(samples) * k / size;
  const double margin = 4 * std::sqrt(expected) + 4;
  const auto low = static_cast<Index>(expected + margin),
             high = static_cast<Index>(expected - margin);
  Bracket bracket;
  if (low < samples) bracket.floor = just_below(descending_at(sample, low));
  if (high > 0)
    bracket.ceiling = descending_at(std::span(sample).first(std::min(low, samples)), high);
  return bracket;
}

/// The values of one block whose magnitudes are above a floor.
class Shortlist {
 public:
  Shortlist() = default;
  Shortlist(std::span<const float> block, float floor) {
    const PickRoom room;
    const Picks picks = room.picks();
    const Index bytes = kernels::pick_above(block, floor, picks) * Index{sizeof(float)};
    offsets_ = Buffer(bytes);
    values_ = Buffer(bytes);
    std::copy_n(picks.offsets, offsets().size(), offsets().begin());
    std::copy_n(picks.values, values().size(), values().begin());
  }

  std::span<std::uint32_t> offsets() const { return offsets_.as<std::uint32_t>(); }
  std::span<float> values() const { return values_.as<float>(); }

 private:
  Buffer offsets_, values_;
};

/// The `k` largest magnitudes of a gradient, or as many as are not 0.
class Largest {
 public:
  Largest(CompressorInput& gradient, Index k, RandomKey random)
      : lists_(ceil_div(gradient.size(), block_size)) {
    const auto peek = [&](Index index) { return gradient.peek(index); };
    const float floor = guess_bracket(gradient.size(), peek, k, random).floor;
    Index listed = make_lists(gradient, floor);
    if (listed < k && floor > 0) listed = make_lists(gradient, 0);
    if (listed > k) find_cut(k, listed, random.fork(0));
  }

  Index pick(Range block, Picks picks) const {
    Index count = 0;
    for (Index list = block.begin / block_size; list * block_size < block.end; ++list) {
      const auto offsets = lists_[list].offsets();
      const auto place_of = [&](Index index) {
        return std::lower_bound(offsets.begin(), offsets.end(), index - list * block_size) -
               offsets.begin();
      };
      const Index first = place_of(block.begin), last = place_of(block.end);
      const Index middle = std::clamp(place_of(ties_end_), first, last);
      const auto take = [&](Range places, float floor) {
        const Picks rest{picks.offsets + count, picks.values + count};
        const Index taken = kernels::pick_above(slice(lists_[list].values(), places), floor, rest);
        for (Index i = 0; i < taken; ++i) {
          rest.offsets[i] =
              offsets[places.begin + rest.offsets[i]] + list * block_size - block.begin;
        }
        count += taken;
      };
      take({first, middle}, just_below(least_));
      take({middle, last}, least_);
    }
    return count;
  }

 private:
  Index make_lists(CompressorInput& gradient, float floor) {
    gradient.for_each_block([&](Range block, std::span<const float> values) {
      lists_[block.begin / block_size] = {values, floor};
    });
    Index listed = 0;
    for (const Shortlist& list : lists_) listed += std::ssize(list.values());
    return listed;
  }

  void find_cut(Index k, Index listed, RandomKey random) {
    const Buffer buffer((listed + kernels::selection_slack) * Index{sizeof(float)});
    const std::span<float> room = buffer.as<float>();
    const auto collect = [&](Bracket bracket) {
      Index count = 0;
      for (const Shortlist& list : lists_) {
        count += kernels::collect_band(list.values(), bracket.floor, bracket.ceiling, &room[count]);
      }
      return room.first(count);
    };
    const Bracket bracket =
        guess_bracket(std::ssize(collect({})), [&](Index index) { return room[index]; }, k, random);
    Index wanted = k - std::ssize(collect({.floor = bracket.ceiling}));
    std::span<float> candidates = collect(bracket);
    if (wanted <= 0 || wanted > std::ssize(candidates)) {
      wanted = k;
      candidates = collect({});
    }
    least_ = descending_at(candidates, wanted - 1);
    find_end_of_ties(std::count(candidates.begin(), candidates.begin() + wanted, least_));
  }

  void find_end_of_ties(Index ties) {
    const auto is_tie = [&](float value) { return std::abs(value) == least_; };
    for (Index list = 0; ties > 0; ++list) {
      const auto values = lists_[list].values();
      for (Index i = 0; i < std::ssize(values) && ties > 0; ++i) {
        if (is_tie(values[i]) && --ties == 0)
          ties_end_ = list * block_size + lists_[list].offsets()[i] + 1;
      }
    }
  }

  std::vector<Shortlist> lists_;
  // What is sent: all above `least_`, and what equals it before the index `ties_end_`.
  float least_ = 0;
  Index ties_end_ = 0;
};

class TopKCompressor final : public Compressor {
 public:
  explicit TopKCompressor(double density) : density_(density) {}

  Selection select(CompressorInput& gradient, RandomKey random) const override {
    // The product can round to just above a whole number, as 0.07 * 100 does.
    const auto k = static_cast<Index>(std::ceil(density_ * gradient.size() * (1 - 1e-15)));
    const auto largest = std::make_shared<Largest>(gradient, k, random);
    return {[=](Range block, Picks picks) { return largest->pick(block, picks); }};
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
