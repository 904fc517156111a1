#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "inputs.hpp"
#include "progress.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/program.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/text/reader.hpp"
#include "support/command.hpp"
#include "token_file.hpp"

namespace lm {
namespace {

using Ids = std::vector<sm::TokenId>;

struct Options {
  std::string vocabulary;
  std::string file;
  std::string out;
  bool cased = false;
  bool pieces = false;
};

/// Spells ids as text: each after a space, except at the start of a line.
class Speller {
 public:
  Speller(const sm::Vocabulary& vocabulary, bool pieces) : spellings_("\n"), starts_{0, 1} {
    static_assert(sm::Tokenizer::line_end == -1);
    for (sm::TokenId id = 0; id < vocabulary.size(); ++id) {
      spellings_ += ' ';
      spellings_ += pieces ? vocabulary.piece(id) : std::to_string(id);
      starts_.push_back(spellings_.size());
    }
    spellings_.append(usual_length, ' ');
  }

  /// Takes the first id to be inside a line.
  void spell(const Ids& ids, std::string& text) const {
    const char* const spellings = spellings_.data();
    const std::uint32_t* const starts = starts_.data() + 1;
    std::size_t room = usual_length;
    for (const sm::TokenId id : ids) room += starts[id + 1] - starts[id];
    text.resize(room);
    char* out = text.data();
    bool line_start = false;
    for (const sm::TokenId id : ids) {
      const bool line_end = id == sm::Tokenizer::line_end;
      const std::uint32_t start = starts[id] + static_cast<int>(line_start > line_end);
      const std::size_t length = starts[id + 1] - start;
      std::memcpy(out, spellings + start, usual_length);
      if (length > usual_length) std::memcpy(out, spellings + start, length);
      out += length;
      line_start = line_end;
    }
    text.resize(out - text.data());
  }

 private:
  /// A copy of a fixed length is one instruction.
  static constexpr std::size_t usual_length = 16;

  std::string spellings_;
  std::vector<std::uint32_t> starts_;
};

/// Streams the input: `convert` fills a Result from each passage on all threads, and `write` takes
/// them in order.
template <class Result>
void stream(const Options& options, const sm::Tokenizer& tokenizer,
            sm::FunctionRef<void(std::string_view, Result&)> convert,
            sm::FunctionRef<void(const Result&)> write) {
  // The bound keeps memory small on machines of many cores.
  std::vector<Result> results(std::min(4 * sm::thread_count(), 32));
  sm::TextReader reader(options.file, {tokenizer.rules(), tokenizer.special_tokens()});
  const bool prints_to_terminal = options.out.empty() && isatty(STDOUT_FILENO) != 0;
  Progress progress("tokenizing", total_bytes({&options.file, 1}) / 1e6, "MB", !prints_to_terminal);
  const auto work = [&](sm::Index index, std::string_view text) { convert(text, results[index]); };
  while (const sm::Index count = reader.process(std::ssize(results), work)) {
    for (const Result& result : std::span(results).first(count)) write(result);
    progress.update(reader.bytes_read() / 1e6);
  }
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw sm::Error(fmt::format("cannot write the output: {}", std::strerror(errno)));
  }
}

void print_lines(const Options& options, const sm::Tokenizer& tokenizer) {
  struct Printed {
    Ids ids;
    std::string text;
    bool ends_line = false;
  };
  const Speller speller(tokenizer.vocabulary(), options.pieces);
  bool output_at_line_start = true, input_at_line_start = true;
  stream<Printed>(
      options, tokenizer,
      [&](std::string_view passage, Printed& printed) {
        printed.ids.clear();
        tokenizer.append_lines(passage, printed.ids);
        speller.spell(printed.ids, printed.text);
        printed.ends_line = passage.ends_with('\n');
      },
      [&](const Printed& printed) {
        std::string_view text = printed.text;
        if (output_at_line_start && text.starts_with(' ')) text.remove_prefix(1);
        print(text);
        if (!text.empty()) output_at_line_start = text.ends_with('\n');
        input_at_line_start = printed.ends_line;
      });
  if (!input_at_line_start) print("\n");
}

void write_token_file(const Options& options, const sm::Tokenizer& tokenizer) {
  check_output(options.out, std::array{options.file, options.vocabulary});
  TokenFileWriter file(options.out);
  stream<Ids>(
      options, tokenizer,
      [&](std::string_view passage, Ids& ids) {
        ids.clear();
        tokenizer.append(passage, ids);
      },
      [&](const Ids& ids) { file.append(ids); });
  file.commit();
  fmt::print("wrote {} tokens to {}\n", file.size(), options.out);
}

void tokenize(const Options& options) {
  const sm::Tokenizer tokenizer = load_tokenizer(options.vocabulary, options.cased);
  (options.out.empty() ? print_lines : write_token_file)(options, tokenizer);
}

int run(const Options& options) {
  if (!sm::launched_as_rank()) {
    tokenize(options);
    return 0;
  }
  // The output is one stream, so one rank makes it.
  return sm::run_program(program_name, [&](const sm::Group& world) {
    sm::agree(world, [&] {
      if (world.rank() == 0) tokenize(options);
    });
  });
}

std::function<int()> setup(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  app.add_option("file", options->file, "UTF-8 text; /dev/stdin reads a pipe")->required();
  app.add_option("--vocab", options->vocabulary, "A vocab.txt or tokenizer.json")->required();
  app.add_flag("--cased", options->cased, "Keep case and accents");
  CLI::Option* pieces = app.add_flag("--pieces", options->pieces, "Print pieces instead of ids");
  app.add_option("--out", options->out, "Write a token file (.npy) for training instead")
      ->excludes(pieces);
  return [options] { return run(*options); };
}

const support::Command command("tokenize", "Print a line of token ids for each line of a text",
                               setup);

}  // namespace
}  // namespace lm
