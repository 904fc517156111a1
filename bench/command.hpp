#pragma once

#include "support/command.hpp"

namespace bench {

/// A subcommand of shardmesh-bench. Defining one at namespace scope registers it.
using support::Command;

}  // namespace bench
