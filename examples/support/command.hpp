#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cctype>
#include <exception>
#include <functional>
#include <vector>

#include "shardmesh/comm/program.hpp"

namespace support {

/// Adds a subcommand's options, and returns what runs it once they are parsed.
using CommandSetup = std::function<int()> (*)(CLI::App&);

/// A subcommand of this program. Defining one at namespace scope registers it.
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

/// CLI11 would read 0100 as octal.
inline std::string without_leading_zeros(std::string number) {
  while (number.size() > 1 && number[0] == '0' &&
         std::isdigit(static_cast<unsigned char>(number[1])) != 0)
    number.erase(0, 1);
  return number;
}

/// The whole `main` of a program of subcommands.
inline int run_command(const char* program, const char* description, int argc, char** argv) {
  CLI::App app(description, program);
  app.require_subcommand(1);
  std::vector<std::pair<CLI::App*, std::function<int()>>> commands;
  for (const Command* command : Command::all()) {
    CLI::App* options = app.add_subcommand(command->name, command->summary);
    commands.emplace_back(options, command->setup(*options));
    for (CLI::Option* option : options->get_options()) {
      const std::string type = option->get_type_name();
      if (type.starts_with("INT") || type.starts_with("UINT"))
        option->transform(without_leading_zeros);
    }
  }
  try {
    app.parse(argc, argv);
    for (const auto& [options, run] : commands) {
      if (options->parsed()) return run();
    }
  } catch (const CLI::ParseError& error) {
    if (!shardmesh::launched_as_rank()) return app.exit(error);
    // Every rank finds the same fault, and one says so.
    int status = error.get_exit_code();
    shardmesh::run_program(program, [&](const shardmesh::Group& world) {
      if (world.rank() == 0) status = app.exit(error);
    });
    return status;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", program, error.what());
  }
  return 1;
}

}  // namespace support
