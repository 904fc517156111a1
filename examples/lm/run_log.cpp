#include "run_log.hpp"

#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "shardmesh/core/error.hpp"
#include "shardmesh/core/shape.hpp"
#include "support/line_plot.hpp"

namespace lm {

using Json = nlohmann::ordered_json;

RunLog::RunLog(const std::filesystem::path& folder)
    : path_(folder / file_name), file_(std::fopen(path_.c_str(), "ae")) {
  check(file_ != nullptr);
  // The ranks of a job that was killed can outlive their launcher by a moment. A file system
  // without locks gives another error, and is taken on trust.
  for (int tries = 0; flock(fileno(file_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
    if (++tries == 50) throw sm::Error(fmt::format("another run is using {}", folder.string()));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

void RunLog::check(bool succeeded) const {
  if (succeeded) return;
  throw sm::Error(fmt::format("cannot write {}: {}", path_.string(), std::strerror(errno)));
}

void RunLog::add_points(const Json& entry) {
  training_.emplace_back(entry.at("step"), entry.at("loss"));
  if (entry.contains("validation_loss")) {
    validation_.emplace_back(entry.at("step"), entry.at("validation_loss"));
  }
}

void RunLog::trim(sm::Index step) {
  std::ifstream stream(path_);
  sm::Index kept = 0;
  for (std::string line; std::getline(stream, line) && !stream.eof();) {
    const Json entry = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (entry.contains("step") && entry.contains("loss")) {
      if (entry["step"] > step) break;
      add_points(entry);
    }
    kept += std::ssize(line) + 1;
  }
  check(ftruncate(fileno(file_.get()), kept) == 0);
}

void RunLog::append(const Json& entry) {
  check(std::fputs((entry.dump() + "\n").c_str(), file_.get()) >= 0 &&
        std::fflush(file_.get()) == 0);
  add_points(entry);
}

void RunLog::sync() const { check(fsync(fileno(file_.get())) == 0); }

void RunLog::draw() const {
  constexpr sm::Index most_points = 200;
  const sm::Index count = std::ssize(training_), run = sm::ceil_div(count, most_points);
  Curve means;
  for (sm::Index first = 0; first < count; first += run) {
    const auto points = std::span(training_).subspan(first, std::min(run, count - first));
    auto& [step, loss] = means.emplace_back();
    for (const auto& point : points) {
      step += point.first / static_cast<double>(points.size());
      loss += point.second / static_cast<double>(points.size());
    }
  }
  const support::LinePlot plot{
      "Loss", {"step"}, {"nats a token"}, {{"training", means}, {"validation", validation_}}};
  support::write_svg(path_.parent_path() / "loss.svg", std::span(&plot, 1));
}

}  // namespace lm
