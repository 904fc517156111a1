#include "support/command.hpp"

int main(int argc, char** argv) {
  return support::run_command("shardmesh-bench",
                              "Benchmarks of shardmesh. Each one checks its result.", argc, argv);
}
