#include "progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

namespace lm {
namespace {

void redraw(const std::string& line) { std::fputs(("\r" + line + "\x1B[K").c_str(), stderr); }

}  // namespace

Progress::Progress(std::string activity, double total, std::string unit, bool wanted)
    : activity_(std::move(activity)),
      total_(total),
      unit_(std::move(unit)),
      shown_(wanted && isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (shown_) redraw("");
}

void Progress::update(double done) {
  if (!shown_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_drawing_) return;
  next_drawing_ = now + std::chrono::milliseconds(200);
  redraw(total_ > 0 ? fmt::format("{}: {:.0f} of {:.0f} {} ({:.0f}%)", activity_, done, total_,
                                  unit_, 100 * done / total_)
                    : fmt::format("{}: {:.0f} {}", activity_, done, unit_));
}

}  // namespace lm
