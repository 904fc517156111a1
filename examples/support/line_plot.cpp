#include "support/line_plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "shardmesh/core/file.hpp"

namespace support {
namespace {

constexpr double width = 480, left = 70, right = 460, top = 36, bottom = 280;
constexpr double legend_top = 338, legend_line = 18;
constexpr int legend_columns = 2;
// Okabe and Ito's palette, which colour-blind readers can tell apart.
constexpr const char* colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                   "#e69f00", "#56b4e9", "#000000", "#999999"};

/// Maps values to pixels.
class Scale {
 public:
  Scale(const PlotAxis& axis, double from, double to)
      : logarithmic_(axis.logarithmic), from_(from), to_(to) {}

  bool shows(double value) const { return std::isfinite(linear(value)); }
  void include(double value) {
    low_ = std::min(low_, linear(value));
    high_ = std::max(high_, linear(value));
  }
  void add_margin() {
    if (low_ > high_) low_ = high_ = 0;
    const double margin = high_ > low_ ? 0.04 * (high_ - low_) : 0.5 + 0.1 * std::abs(low_);
    low_ -= margin;
    high_ += margin;
  }
  double pixel(double value) const {
    return from_ + (linear(value) - low_) / (high_ - low_) * (to_ - from_);
  }
  std::vector<double> ticks() const {
    if (!logarithmic_) return round_values(low_, high_);
    if (high_ - low_ < 1) return round_values(std::pow(10, low_), std::pow(10, high_));
    std::vector<double> values;
    const int decades = static_cast<int>(std::ceil((high_ - low_) / 7));
    for (int power = static_cast<int>(std::floor(low_)); power <= high_; power += decades) {
      for (const double factor : {1, 2, 5}) {
        const double value = factor * std::pow(10, power);
        const bool inside = linear(value) >= low_ && linear(value) <= high_;
        if (inside && (factor == 1 || high_ - low_ < 2.5)) values.push_back(value);
      }
    }
    return values;
  }

 private:
  double linear(double value) const { return logarithmic_ ? std::log10(value) : value; }

  static std::vector<double> round_values(double low, double high) {
    double step = std::pow(10, std::floor(std::log10((high - low) / 4)));
    for (const double factor : {2.0, 2.5, 2.0}) {
      if ((high - low) / step > 7) step *= factor;
    }
    std::vector<double> values;
    for (auto i = std::llround(std::ceil(low / step)); i * step <= high; ++i) {
      values.push_back(i * step);
    }
    return values;
  }

  bool logarithmic_;
  double from_, to_;
  double low_ = std::numeric_limits<double>::infinity(), high_ = -low_;
};

std::string text(double x, double y, std::string_view attributes, std::string_view content) {
  std::string escaped;
  for (const char c : content) {
    if (c == '<' || c == '>' || c == '&') {
      escaped += fmt::format("&#{};", int{c});
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, escaped);
}

std::string line(double x1, double y1, double x2, double y2, std::string_view colour, int weight) {
  return fmt::format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' stroke='{}' stroke-width='{}'/>\n", x1,
                     y1, x2, y2, colour, weight);
}

std::string draw_frame(const LinePlot& plot, const Scale& x, const Scale& y) {
  constexpr std::string_view centred = "text-anchor='middle'";
  std::string svg = text((left + right) / 2, 22, "text-anchor='middle' font-size='14'", plot.title);
  svg += text((left + right) / 2, bottom + 34, centred, plot.x.label);
  svg +=
      text(-(top + bottom) / 2, 16, "text-anchor='middle' transform='rotate(-90)'", plot.y.label);
  for (const double tick : x.ticks()) {
    svg += line(x.pixel(tick), top, x.pixel(tick), bottom, "#e4e4e4", 1);
    svg += text(x.pixel(tick), bottom + 16, centred, fmt::format("{:g}", tick));
  }
  for (const double tick : y.ticks()) {
    svg += line(left, y.pixel(tick), right, y.pixel(tick), "#e4e4e4", 1);
    svg += text(left - 6, y.pixel(tick) + 4, "text-anchor='end'", fmt::format("{:g}", tick));
  }
  return svg + line(left, top, left, bottom, "#444", 1) +
         line(left, bottom, right, bottom, "#444", 1);
}

std::string draw(LinePlot plot) {
  Scale x(plot.x, left, right), y(plot.y, bottom, top);
  for (Series& series : plot.series) {
    std::erase_if(series.points, [&](const auto& point) {
      return !x.shows(point.first) || !y.shows(point.second);
    });
    for (const auto& [px, py] : series.points) {
      x.include(px);
      y.include(py);
    }
  }
  x.add_margin();
  y.add_margin();

  std::string svg = draw_frame(plot, x, y);
  for (int index = 0; const Series& series : plot.series) {
    const char* colour = colours[index % std::size(colours)];
    std::string points;
    for (const auto& [px, py] : series.points) {
      points += fmt::format("{:.1f},{:.1f} ", x.pixel(px), y.pixel(py));
      if (series.points.size() > 24) continue;
      svg += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='{}'/>\n", x.pixel(px),
                         y.pixel(py), colour);
    }
    svg += fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='1.6'/>\n",
                       points, colour);
    const int row = index / legend_columns, column = index % legend_columns;
    const double key_x = left + column * (right - left) / legend_columns;
    const double key_y = legend_top + row * legend_line;
    svg += line(key_x, key_y - 4, key_x + 18, key_y - 4, colour, 3);
    svg += text(key_x + 24, key_y, "", series.name);
    ++index;
  }
  return svg;
}

}  // namespace

void write_svg(const std::filesystem::path& path, std::span<const LinePlot> plots) {
  std::string body;
  std::size_t legend_rows = 0;
  for (std::size_t i = 0; i < plots.size(); ++i) {
    body += fmt::format("<g transform='translate({})'>\n{}</g>\n", i * width, draw(plots[i]));
    legend_rows = std::max(legend_rows, (plots[i].series.size() + 1) / legend_columns);
  }
  const std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' "
      "font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
      plots.size() * width, legend_top + legend_rows * legend_line, body);
  shardmesh::replace_file(path, std::as_bytes(std::span(svg)));
}

}  // namespace support
