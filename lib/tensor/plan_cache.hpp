#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "shardmesh/core/random.hpp"

namespace shardmesh {

constexpr std::uint64_t mix_in(std::uint64_t hash, std::uint64_t value) {
  return mix_bits(hash + value + 1);
}

/// Plans by the hash of what they were made for. It starts afresh when full, so ever-changing
/// shapes cannot pile up.
template <class Plan>
class PlanCache {
 public:
  /// The kept plan if `suits` accepts it, and otherwise the one that `make` returns.
  template <class Suits, class Make>
  std::shared_ptr<const Plan> find(std::uint64_t hash, const Suits& suits, const Make& make) {
    const auto found = plans_.find(hash);
    if (found != plans_.end() && suits(*found->second)) return found->second;
    auto plan = std::make_shared<const Plan>(make());
    if (plans_.size() >= capacity) plans_.clear();
    return plans_[hash] = std::move(plan);
  }

 private:
  static constexpr std::size_t capacity = 4096;
  std::unordered_map<std::uint64_t, std::shared_ptr<const Plan>> plans_;
};

}  // namespace shardmesh
