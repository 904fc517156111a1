#pragma once

#include <hwy/targets.h>

#include "support/catch.hpp"

namespace testing {

/// Runs `check` with the vector code held to each instruction set that this CPU has.
template <class Check>
void for_each_vector_target(const Check& check) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    CAPTURE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace testing
