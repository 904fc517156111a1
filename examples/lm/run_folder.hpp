#pragma once

#include <filesystem>
#include <optional>

#include "run_log.hpp"
#include "shardmesh/comm/group.hpp"

namespace lm {

/// The tokens of a run's text, inside its folder.
inline constexpr const char* tokens_name = "tokens.npy";

/// Throws unless `folder` is empty or missing. `advice` ends the message.
void require_unused(const std::filesystem::path& folder, const std::string& advice);

/// The folder of a run, held against other runs while this lives.
class RunFolder {
 public:
  /// Creates the folder if need be. Throws if it holds anything, unless that is a run and `resume`
  /// is set. Collective.
  RunFolder(const sm::Group& world, std::filesystem::path path, bool resume);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  /// Removes what a new run wrote if it never took a step, so that a corrected command can start.
  ~RunFolder();

  /// Null on all ranks but the first.
  RunLog* log() { return log_ ? &*log_ : nullptr; }

 private:
  std::filesystem::path path_;
  bool created_ = false;
  bool new_ = false;
  std::optional<RunLog> log_;
};

}  // namespace lm
