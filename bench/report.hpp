#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// The middle one of some measurements.
double median(std::vector<double> values);

/// A benchmark's findings: lines for people, and fields for the JSON object.
class Report {
 public:
  /// Adds a line such as "time      12.3 ms".
  void line(std::string_view label, std::string_view text);
  /// A field of the JSON object. Every benchmark sets "seconds".
  nlohmann::ordered_json& operator[](const std::string& key) { return fields_[key]; }
  /// Prints the lines and, if asked, the JSON object as the last line.
  void print(bool json) const;

 private:
  std::string lines_;
  nlohmann::ordered_json fields_;
};

}  // namespace bench
