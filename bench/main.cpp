#include <fmt/core.h>

#include <exception>

#include "command.hpp"

int main(int argc, char** argv) {
  CLI::App app("Benchmarks of shardmesh. Each one checks its result.", "shardmesh-bench");
  app.require_subcommand(1);
  std::vector<std::pair<CLI::App*, std::function<int()>>> commands;
  for (const bench::Command* command : bench::Command::all()) {
    CLI::App* options = app.add_subcommand(command->name, command->summary);
    commands.emplace_back(options, command->setup(*options));
  }
  try {
    app.parse(argc, argv);
    for (const auto& [options, run] : commands) {
      if (options->parsed()) return run();
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  } catch (const std::exception& error) {
    fmt::print(stderr, "shardmesh-bench: {}\n", error.what());
  }
  return 1;
}
