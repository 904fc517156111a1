#define CATCH_CONFIG_RUNNER
#include "support/catch.hpp"

int testing::run_catch(int argc, char** argv) {
  Catch::Session session;
  session.configData().abortAfter = 1;
  // All ranks must take the cases in one order, and newer Catch2 shuffles them by a random seed.
  session.configData().rngSeed = 1;
  return session.run(argc, argv) == 0 ? 0 : 1;
}
