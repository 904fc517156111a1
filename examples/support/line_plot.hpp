#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace support {

struct PlotAxis {
  std::string label;
  bool logarithmic = false;
};

struct Series {
  std::string name;
  std::vector<std::pair<double, double>> points;
};

struct LinePlot {
  std::string title;
  PlotAxis x;
  PlotAxis y;
  std::vector<Series> series;
};

/// Draws the plots side by side, and replaces the SVG file at `path` atomically. Points that an
/// axis cannot show (not finite, or not positive on a logarithmic one) are left out.
void write_svg(const std::filesystem::path& path, std::span<const LinePlot> plots);

}  // namespace support
