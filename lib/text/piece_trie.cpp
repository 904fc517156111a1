#include "text/piece_trie.hpp"

#include <algorithm>
#include <array>
#include <memory>

namespace shardmesh::text {
namespace {

// Marks that take the place of an id in a match.
constexpr TokenId no_piece = Vocabulary::size_limit;
constexpr TokenId end_of_line = no_piece + 1;

/// The symbol of a character that no piece has, inside a word.
constexpr std::uint32_t foreign_symbol = 0;

/// A piece, first in letters and then in symbols.
struct Spelling {
  std::uint32_t* begin;
  std::uint32_t size;
  TokenId id;
};

/// Spells the pieces that can match, into `letters`. Those with a common prefix are neighbours.
std::vector<Spelling> spell(const Vocabulary& vocabulary, std::uint32_t max_length,
                            std::vector<Letter>& letters) {
  std::size_t bytes = 1;
  for (const std::string& piece : vocabulary.pieces()) bytes += piece.size();
  letters.resize(bytes);
  Letter* out = letters.data();
  std::vector<Spelling> spellings{{out, 1, end_of_line}};
  *out++ = line_feed;
  for (const TokenId id : vocabulary.sorted_ids()) {
    std::string_view piece = vocabulary.pieces()[id];
    const bool continues = piece.starts_with(Vocabulary::continuation);
    if (continues) piece.remove_prefix(Vocabulary::continuation.size());
    // "#" is a word of its own. Longer pieces that start so would be sorted apart from it.
    if (!continues && piece.size() > 1 && piece[0] == '#') continue;
    std::uint32_t size = 0;
    for (; !piece.empty(); ++size) {
      out[size] = make_letter(take_character(piece), size == 0 && !continues);
    }
    if (size > 0 && size <= max_length) spellings.push_back({out, size, id});
    out += size;
  }
  return spellings;
}

/// Numbers the characters with even symbols, the commonest first, which keeps siblings close.
std::vector<std::uint32_t> number_characters(const std::vector<Letter>& letters) {
  std::vector<std::uint32_t> table(character_of(*std::max_element(letters.begin(), letters.end())) +
                                   2);
  std::vector<char32_t> characters;
  for (const Letter letter : letters) {
    if (table[character_of(letter)]++ == 0) characters.push_back(character_of(letter));
  }
  std::stable_sort(characters.begin(), characters.end(),
                   [&](char32_t a, char32_t b) { return table[a] > table[b]; });
  std::uint32_t symbol = foreign_symbol;
  for (const char32_t character : characters) table[character] = symbol += 2;
  return table;
}

/// `condition ? a : b`, in a form that compilers do not turn into a branch.
template <class T>
T select(bool condition, T a, T b) {
  return b ^ ((a ^ b) & -static_cast<T>(condition));
}

}  // namespace

/// Fits each node's children into the free places of the array.
class PieceTrie::Builder {
 public:
  Builder(std::vector<Node>& nodes, Symbol symbol_count)
      : nodes_(nodes), symbol_count_(symbol_count), single_(symbol_count), several_(symbol_count) {
    nodes_.resize(symbol_count);
    for (Symbol symbol = 0; symbol < symbol_count; ++symbol) {
      nodes_[symbol].match = no_piece << 1 | static_cast<Match>(symbol & 1);
    }
  }

  /// Adds the nodes for symbol `depth` of some pieces, whose earlier symbols lead to one node.
  void add_children(std::span<const Spelling> pieces, std::uint32_t depth, std::uint32_t base) {
    while (!pieces.empty()) {
      const Symbol symbol = pieces[0].begin[depth];
      std::size_t count = 1;
      while (count < pieces.size() && pieces[count].begin[depth] == symbol) ++count;
      fill(base + symbol, pieces.first(count), depth + 1);
      pieces = pieces.subspan(count);
    }
  }

 private:
  void fill(std::uint32_t node, std::span<const Spelling> pieces, std::uint32_t depth) {
    if (pieces[0].size == depth) {
      nodes_[node].match = pieces[0].id << 1 | static_cast<Match>(pieces[0].begin[0] & 1);
      pieces = pieces.subspan(1);
    }
    if (pieces.empty()) return;
    children_.clear();
    for (const Spelling& piece : pieces) {
      const Symbol symbol = piece.begin[depth];
      if (children_.empty() || children_.back() != symbol) children_.push_back(symbol);
    }
    const std::uint32_t base = find_base();
    nodes_.resize(std::max<std::size_t>(nodes_.size(), base + symbol_count_));
    nodes_[node].base = base;
    for (const Symbol symbol : children_) nodes_[base + symbol].parent = node;
    add_children(pieces, depth, base);
  }

  // Neither search ever turns back. Only children fill the gaps that larger families leave.
  std::uint32_t find_base() {
    std::uint32_t& place = children_.size() == 1 ? single_ : several_;
    const Symbol least = *std::min_element(children_.begin(), children_.end());
    const auto taken = [&](Symbol symbol) {
      const std::uint32_t node = place - least + symbol;
      return node < nodes_.size() && nodes_[node].parent != Node{}.parent;
    };
    while (std::any_of(children_.begin(), children_.end(), taken)) ++place;
    return place - least;
  }

  std::vector<Node>& nodes_;
  Symbol symbol_count_;
  std::uint32_t single_;
  std::uint32_t several_;
  std::vector<Symbol> children_;
};

PieceTrie::PieceTrie(const Vocabulary& vocabulary, int max_word_length)
    : unknown_(*vocabulary.find(Vocabulary::unknown)), max_word_length_(max_word_length) {
  std::vector<Letter> letters;
  const std::vector<Spelling> spellings = spell(vocabulary, max_word_length_, letters);
  symbols_ = number_characters(letters);
  for (Letter& letter : letters) letter = symbol_of(letter);
  std::vector<Node> nodes;
  Builder(nodes, *std::max_element(symbols_.begin(), symbols_.end()) + 2)
      .add_children(spellings, 0, 0);
  // A large Buffer lies in huge pages, which spares the walks most misses of the TLB.
  nodes_ = Buffer(std::ssize(nodes) * Index{sizeof(Node)});
  std::uninitialized_copy(nodes.begin(), nodes.end(), nodes_.as<Node>().begin());
}

PieceTrie::Symbol PieceTrie::symbol_of(Letter letter) const {
  return symbols_[std::min<std::size_t>(character_of(letter), symbols_.size() - 1)] | (letter & 1);
}

/// The greedy match of one stretch of whole words.
struct PieceTrie::Walk {
  std::uint32_t node;
  /// Where the next symbol leads, if `node` has that child.
  std::uint32_t child;
  /// The last symbol that led to `node`.
  std::uint32_t position;
  /// The longest piece on the way to `node`, and its last symbol.
  Match longest;
  std::uint32_t longest_position;
  /// Where the next match goes. A stretch's matches start at the index of its first symbol.
  std::uint32_t out;
  std::uint32_t begin;
  std::uint32_t end;
};

// One walk alone waits for memory at each letter and mispredicts at each piece. So several take
// turns, with steps that do not branch.
void PieceTrie::walk_together(std::span<Walk> walks, const Symbol* symbols, Match* matches) const {
  const Node* const nodes = nodes_.as<Node>().data();
  const auto unfinished = [](const Walk& walk) { return walk.position < walk.end; };
  while (!walks.empty()) {
    std::uint32_t steps = ~0U;
    for (const Walk& walk : walks) steps = std::min(steps, walk.end - walk.position);
    for (; steps > 0; --steps) {
      for (Walk& walk : walks) {
        const std::uint32_t child = walk.child;
        const bool goes_on = nodes[child].parent == walk.node;
        const std::uint32_t node = select(goes_on, child, symbols[walk.longest_position + 1]);
        const std::uint32_t position = select(goes_on, walk.position, walk.longest_position) + 1;
        const Match match = nodes[node].match, longest = walk.longest;
        const std::uint32_t out = walk.out;
        walk.node = node;
        walk.child = nodes[node].base + symbols[position + 1];
        __builtin_prefetch(&nodes[walk.child].parent);
        walk.position = position;
        walk.longest = select(match < 0, longest, match);
        walk.longest_position = select(match < 0, walk.longest_position, position);
        walk.out = out + static_cast<std::uint32_t>(!goes_on);
        matches[out] = longest;
      }
    }
    walks = {walks.begin(), std::partition(walks.begin(), walks.end(), unfinished)};
  }
}

void PieceTrie::match(std::span<Letter> letters, TokenId* ids, std::uint32_t* line_ends) const {
  const auto size = static_cast<std::uint32_t>(letters.size());
  Symbol* const symbols = letters.data();
  const std::uint32_t max_length = max_word_length_;
  for (std::uint32_t index = 0, word = 0; index < size; ++index) {
    word = select(is_initial(letters[index]), index, word);
    symbols[index] = index - word < max_length ? symbol_of(letters[index]) : foreign_symbol;
  }
  symbols[size] = symbols[size + 1] = symbol_of(line_feed);

  std::array<Walk, 32> all_walks;
  const std::uint32_t stretch = std::max<std::uint32_t>(size / all_walks.size() + 1, 16);
  std::size_t walk_count = 0;
  for (std::uint32_t begin = 0, end = 0; begin < size; begin = end) {
    for (end = std::min(begin + stretch, size); !is_initial(symbols[end]);) ++end;
    const Symbol first = symbols[begin];
    const Node& node = nodes_.as<Node>()[first];
    all_walks[walk_count++] = {
        first, node.base + symbols[begin + 1], begin, node.match, begin, begin, begin, end};
  }
  const std::span walks(all_walks.data(), walk_count);
  walk_together(walks, symbols, ids);
  std::sort(walks.begin(), walks.end(),
            [](const Walk& a, const Walk& b) { return a.begin < b.begin; });

  std::uint32_t count = 0, word = 0;
  for (const Walk& walk : walks) {
    const Match* const end = ids + walk.out;
    for (const Match* next = ids + walk.begin; next < end;) {
      const Match match = *next++;
      TokenId id = match >> 1;
      word = select(is_initial(match), count, word);
      if (id == no_piece) [[unlikely]] {
        while (next < end && !is_initial(*next)) ++next;
        count = word;
        id = unknown_;
      }
      ids[count] = id;
      *line_ends = count;
      line_ends += static_cast<int>(id == end_of_line);
      count += static_cast<std::uint32_t>(id != end_of_line);
    }
  }
}

}  // namespace shardmesh::text
