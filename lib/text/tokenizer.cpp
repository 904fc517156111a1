#include "shardmesh/text/tokenizer.hpp"

#include <strings.h>

#include <algorithm>
#include <array>

#include "shardmesh/core/threads.hpp"
#include "text/encoder.hpp"
#include "text/tokenizer_json.hpp"
#include "text/vocabulary_file.hpp"

namespace shardmesh {
namespace {

/// About how much text of a batch is one thread's task.
constexpr std::size_t task_bytes = 1 << 16;

std::vector<std::string> bert_tokens_in(const Vocabulary& vocabulary) {
  std::vector<std::string> tokens;
  for (const std::string_view token : Vocabulary::special_tokens) {
    if (vocabulary.find(token)) tokens.emplace_back(token);
  }
  return tokens;
}

const Vocabulary& with_unknown(const Vocabulary& vocabulary) {
  if (!vocabulary.find(Vocabulary::unknown)) fail("the vocabulary has no {}", Vocabulary::unknown);
  return vocabulary;
}

bool takes_no_space(std::string_view piece) {
  constexpr std::string_view starts[] = {".", ",", "?", "!", "n't", "'m", "'s", "'ve", "'re"};
  return std::any_of(std::begin(starts), std::end(starts),
                     [&](std::string_view start) { return piece.starts_with(start); });
}

}  // namespace

struct Tokenizer::Model {
  Model(Vocabulary pieces, const WordRules& rules, std::vector<std::string> tokens)
      : vocabulary(std::move(pieces)),
        encoder(with_unknown(vocabulary), rules),
        special_tokens(std::move(tokens)),
        is_special(vocabulary.size()) {
    for (const std::string& token : special_tokens) {
      const std::optional<TokenId> id = vocabulary.find(token);
      if (!id) fail("the special token \"{}\" is not in the vocabulary", token);
      if (token.find_first_of(text::ascii_spaces) != token.npos ||
          token.size() > WordRules::length_limit) {
        fail("the special token \"{}\" must have no white space and at most {} bytes", token,
             WordRules::length_limit);
      }
      is_special[*id] = true;
      longest_first.push_back(*id);
      if (first_bytes.find(token[0]) == token.npos) first_bytes += token[0];
    }
    std::sort(longest_first.begin(), longest_first.end(), [&](TokenId a, TokenId b) {
      return vocabulary.piece(a).size() > vocabulary.piece(b).size();
    });
  }

  /// Appends the ids of `text`; returns false if it is not UTF-8.
  bool append(std::string_view text, bool mark_lines, std::vector<TokenId>& ids) const {
    // Where each of `first_bytes` comes next.
    std::array<std::size_t, 256> places;
    const std::span next(places.data(), first_bytes.size());
    for (std::size_t index = 0; index < next.size(); ++index) {
      next[index] = text.find(first_bytes[index]);
    }
    std::size_t done = 0;
    while (!next.empty()) {
      std::size_t& place = *std::min_element(next.begin(), next.end());
      if (place == text.npos) break;
      const auto token = std::find_if(longest_first.begin(), longest_first.end(), [&](TokenId id) {
        return text.substr(place).starts_with(vocabulary.pieces()[id]);
      });
      if (place >= done && token != longest_first.end()) {
        if (!encoder.append(text.substr(done, place - done), mark_lines, ids)) return false;
        ids.push_back(*token);
        done = place + vocabulary.pieces()[*token].size();
      }
      place = text.find(text[place], place + 1);
    }
    return encoder.append(text.substr(done), mark_lines, ids);
  }

  void append_or_fail(std::string_view text, bool mark_lines, std::vector<TokenId>& ids) const {
    const std::size_t before = ids.size();
    if (append(text, mark_lines, ids)) return;
    ids.resize(before);
    text::fail_on_encoding("encode", text);
  }

  Vocabulary vocabulary;
  text::Encoder encoder;
  std::vector<std::string> special_tokens;
  std::vector<bool> is_special;
  std::vector<TokenId> longest_first;
  /// The bytes that special tokens start with.
  std::string first_bytes;
};

Tokenizer::Tokenizer(Vocabulary vocabulary, WordRules rules) {
  std::vector<std::string> tokens = bert_tokens_in(vocabulary);
  model_ = std::make_shared<Model>(std::move(vocabulary), rules, std::move(tokens));
}

Tokenizer::Tokenizer(Vocabulary vocabulary, WordRules rules,
                     std::vector<std::string> special_tokens)
    : model_(std::make_shared<Model>(std::move(vocabulary), rules, std::move(special_tokens))) {}

Tokenizer Tokenizer::load(const std::filesystem::path& path, WordRules rules) {
  const auto naming_the_file = [&](FunctionRef<Tokenizer()> build) {
    try {
      return build();
    } catch (const Error& error) {
      fail("{}: {}", path.string(), error.what());
    }
  };
  if (strcasecmp(path.extension().c_str(), ".json") == 0) {
    const std::string contents = text::read_vocabulary_file(path);
    return naming_the_file([&] { return text::parse_tokenizer_json(contents); });
  }
  Vocabulary vocabulary = Vocabulary::load(path);
  return naming_the_file([&] { return Tokenizer(std::move(vocabulary), rules); });
}

const Vocabulary& Tokenizer::vocabulary() const { return model_->vocabulary; }
const WordRules& Tokenizer::rules() const { return model_->encoder.rules(); }
const std::vector<std::string>& Tokenizer::special_tokens() const { return model_->special_tokens; }

std::vector<TokenId> Tokenizer::encode(std::string_view text) const {
  std::vector<TokenId> ids;
  append(text, ids);
  return ids;
}

void Tokenizer::append(std::string_view text, std::vector<TokenId>& ids) const {
  model_->append_or_fail(text, false, ids);
}

void Tokenizer::append_lines(std::string_view text, std::vector<TokenId>& ids) const {
  model_->append_or_fail(text, true, ids);
}

TokenBatch Tokenizer::encode_batch(std::span<const std::string_view> texts) const {
  struct Task {
    std::size_t begin, end;
    std::size_t bytes = 0;
    std::vector<TokenId> ids;
    bool valid = true;
    Index offset = 0;
  };
  std::vector<Task> tasks;
  for (std::size_t index = 0; index < texts.size(); ++index) {
    if (tasks.empty() || tasks.back().bytes >= task_bytes) tasks.push_back({index, index});
    tasks.back().bytes += texts[index].size() + 1;
    ++tasks.back().end;
  }
  // A task encodes its texts as the lines of one, since long blocks are what is fast.
  parallel_for(std::ssize(tasks), [&](Index index) {
    Task& task = tasks[index];
    std::string lines(task.bytes, '\n');
    char* out = lines.data();
    for (const std::string_view text : texts.subspan(task.begin, task.end - task.begin)) {
      out = std::copy(text.begin(), text.end(), out) + 1;
      const std::size_t line_feed = std::min(text.find('\n'), text.size());
      std::replace(out - 1 - (text.size() - line_feed), out - 1, '\n', ' ');
    }
    task.ids.reserve(task.bytes / 2);
    task.valid = model_->append(lines, true, task.ids);
  });

  Index total = 0;
  for (Task& task : tasks) {
    for (std::size_t index = task.begin; !task.valid && index < task.end; ++index) {
      if (text::find_invalid_utf8(texts[index]) == std::string_view::npos) continue;
      text::fail_on_encoding(fmt::format("encode_batch, text {}", index), texts[index]);
    }
    task.offset = total;
    total += static_cast<Index>(task.ids.size() - (task.end - task.begin));
  }
  TokenBatch batch{std::vector<TokenId>(total), std::vector<Index>(texts.size() + 1)};
  parallel_for(std::ssize(tasks), [&](Index index) {
    const Task& task = tasks[index];
    Index out = task.offset;
    Index* text_end = &batch.offsets[task.begin + 1];
    // Each id is written, and a line's end is overwritten by the next. The last ends are not.
    auto last = task.ids.end();
    while (last != task.ids.begin() && last[-1] == line_end) --last;
    for (const TokenId id : std::span(task.ids.begin(), last)) {
      batch.ids[out] = id;
      *text_end = out;
      text_end += static_cast<int>(id == line_end);
      out += static_cast<int>(id != line_end);
    }
    std::fill_n(text_end, task.ids.end() - last, out);
  });
  return batch;
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool keep_special_tokens) const {
  std::string text;
  for (const TokenId id : ids) {
    std::string_view piece = vocabulary().piece(id);
    if (model_->is_special[id] && !keep_special_tokens) continue;
    if (!text.empty() && piece.starts_with(Vocabulary::continuation)) {
      piece.remove_prefix(Vocabulary::continuation.size());
    } else if (!text.empty() && !takes_no_space(piece)) {
      text += ' ';
    }
    text += piece;
  }
  return text;
}

}  // namespace shardmesh
