#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <vector>

namespace bench {

/// Adds a subcommand's options, and returns what runs it once they are parsed.
using CommandSetup = std::function<int()> (*)(CLI::App&);

/// A subcommand of shardmesh-bench. Defining one at namespace scope registers it.
struct Command {
  const char* name;
  const char* summary;
  CommandSetup setup;

  Command(const char* command_name, const char* command_summary, CommandSetup command_setup)
      : name(command_name), summary(command_summary), setup(command_setup) {
    all().push_back(this);
  }

  static std::vector<const Command*>& all() {
    static std::vector<const Command*> commands;
    return commands;
  }
};

}  // namespace bench
