#include "ops/signature.hpp"

#include "core/fail.hpp"
#include "shardmesh/core/shape.hpp"

namespace shardmesh {
namespace {

std::vector<std::string> parse_terms(std::string_view side, std::string_view text) {
  std::vector<std::string> terms(1);
  for (const char letter : side) {
    if (letter == ' ') continue;
    if (letter == ',') {
      terms.emplace_back();
      continue;
    }
    const bool named = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
    if (!named && letter != '_')
      fail("\"{}\" holds more than letters, commas and one \"->\"", text);
    if (named && has(terms.back(), letter)) fail("\"{}\" has '{}' twice in a term", text, letter);
    if (terms.back().size() == max_dims) {
      fail("\"{}\" has a term of more than {} dimensions", text, max_dims);
    }
    terms.back() += letter;
  }
  return terms;
}

}  // namespace

Signature parse_signature(std::string_view text, std::size_t operands) {
  const std::size_t arrow = text.find("->");
  if (arrow == std::string_view::npos) fail("\"{}\" lacks \"->\"", text);
  const std::string_view left = text.substr(0, arrow);
  Signature signature{parse_terms(left, text), parse_terms(text.substr(arrow + 2), text)};
  if (signature.operands.size() != operands) {
    fail("\"{}\" is for {} operand(s), not {}", text, signature.operands.size(), operands);
  }
  for (const std::string& result : signature.results) {
    for (const char letter : result) {
      if (letter != '_' && !has(left, letter)) fail("\"{}\" has '{}' in no operand", text, letter);
    }
  }
  return signature;
}

}  // namespace shardmesh
