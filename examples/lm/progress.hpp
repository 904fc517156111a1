#pragma once

#include <chrono>
#include <string>

namespace lm {

/// A line on standard error that is redrawn a few times a second and erased at the end. It shows
/// nothing unless that is a terminal.
class Progress {
 public:
  /// Reads like "counting words: 12 of 40 MB (30%)". A `total` of 0 is unknown.
  Progress(std::string activity, double total, std::string unit, bool wanted = true);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(double done);

 private:
  std::string activity_;
  double total_;
  std::string unit_;
  bool shown_;
  std::chrono::steady_clock::time_point next_drawing_;
};

}  // namespace lm
