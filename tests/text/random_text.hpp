#pragma once

#include <random>
#include <string>
#include <vector>

namespace testing {

/// `count` draws from `parts`, joined.
inline std::string random_text(std::mt19937& random, const std::vector<std::string>& parts,
                               std::size_t count) {
  std::string text;
  while (count-- > 0) text += parts[random() % parts.size()];
  return text;
}

inline std::string repeated(const std::string& part, std::size_t count) {
  std::string text;
  while (count-- > 0) text += part;
  return text;
}

}  // namespace testing
