#include "report.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace bench {

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

void Report::line(std::string_view label, std::string_view text) {
  lines_ += fmt::format("{:<11} {}\n", label, text);
}

void Report::print(bool json) const {
  fmt::print("{}", lines_);
  if (json) fmt::print("{}\n", fields_.dump());
}

}  // namespace bench
