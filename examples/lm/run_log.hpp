#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "program.hpp"
#include "shardmesh/core/dtype.hpp"

namespace lm {

/// A run's log.jsonl, and the curves drawn from it. For one rank.
class RunLog {
 public:
  static constexpr const char* file_name = "log.jsonl";

  /// Opens or creates the log in `folder`, and locks it. Throws if another run keeps the lock.
  explicit RunLog(const std::filesystem::path& folder);

  /// Drops the entries after `step`, and any last line that was cut short.
  void trim(sm::Index step);
  /// Writes and flushes an entry, which has "step" and "loss", and perhaps "validation_loss".
  void append(const nlohmann::ordered_json& entry);
  /// Returns once the entries are on the storage device.
  void sync() const;
  /// Replaces loss.svg.
  void draw() const;

 private:
  using Curve = std::vector<std::pair<double, double>>;
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  void add_points(const nlohmann::ordered_json& entry);
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, Close> file_;
  Curve training_, validation_;
};

}  // namespace lm
