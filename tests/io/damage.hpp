#pragma once

#include <sys/resource.h>

#include <csignal>
#include <string>

#include "support/random_array.hpp"

namespace testing {

/// `bytes` after a few random edits in its first `span`: changed, repeated or lost characters.
inline std::string damaged(std::string bytes, std::size_t span, Dice& dice) {
  constexpr std::string_view syntax = "0123456789-,:[]{}()\"'e. ";
  for (auto edits = dice.between(1, 3); edits > 0 && !bytes.empty(); --edits) {
    const auto at =
        dice.between(0, static_cast<shardmesh::Index>(std::min(span, bytes.size())) - 1);
    switch (dice.between(0, 9)) {
      case 0: bytes.insert(at, dice.between(1, 20), bytes[at]); break;
      case 1: bytes.erase(at, dice.between(1, 9)); break;
      case 2:
      case 3: bytes[at] = static_cast<char>(dice.between(0, 255)); break;
      default: bytes[at] = syntax[dice.between(0, std::ssize(syntax) - 1)];
    }
  }
  return bytes;
}

/// While it lives, writes past a file's first 1000 bytes fail, as on a full disk.
class FullDisk {
 public:
  explicit FullDisk(bool on_this_rank) {
    getrlimit(RLIMIT_FSIZE, &usual_);
    const rlimit tight{1000, usual_.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    if (on_this_rank) setrlimit(RLIMIT_FSIZE, &tight);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() { setrlimit(RLIMIT_FSIZE, &usual_); }

 private:
  rlimit usual_{};
};

}  // namespace testing
