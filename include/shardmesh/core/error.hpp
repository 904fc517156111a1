#pragma once

#include <stdexcept>

namespace shardmesh {

/// What the library throws. The message names the operation and the cause. A collective call that
/// throws it does so on every rank, with the same message.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace shardmesh
