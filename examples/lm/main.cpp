#include "program.hpp"
#include "support/command.hpp"

int main(int argc, char** argv) {
  return support::run_command(lm::program_name, "From raw text to a language model.", argc, argv);
}
