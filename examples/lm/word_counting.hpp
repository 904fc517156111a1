#pragma once

#include <span>
#include <string>

#include "program.hpp"
#include "shardmesh/comm/group.hpp"
#include "shardmesh/text/training.hpp"

namespace lm {

/// Counts one of `parts` parts of each file.
sm::WordCounts count_words(std::span<const std::string> files, sm::WordRules rules, int part = 0,
                           int parts = 1);

/// Shares the work among all ranks, and gives rank 0 the total. Collective.
sm::WordCounts count_words(const sm::Group& world, std::span<const std::string> files,
                           sm::WordRules rules);

}  // namespace lm
