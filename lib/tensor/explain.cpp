#include "shardmesh/tensor/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ostream>

namespace shardmesh {
namespace {

thread_local Explain* current = nullptr;

}  // namespace

Explain::Explain() : outer_(std::exchange(current, this)) {}

Explain::~Explain() {
  Explain** link = &current;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == this) *link = outer_;
}

Index Explain::count(std::string_view kind) const {
  Index moves = 0;
  for (const Step& step : steps_) {
    for (const Move& move : step.moves) moves += kind.empty() || move.kind == kind;
  }
  return moves;
}

Index Explain::bytes() const {
  Index total = 0;
  for (const Step& step : steps_) {
    for (const Move& move : step.moves) total += move.bytes;
  }
  return total;
}

std::string to_string(const Explain& explain) {
  std::string text;
  for (const Explain::Step& step : explain.steps()) {
    text += fmt::format("{}: {}", step.operation, fmt::join(step.inputs, ", "));
    if (!step.outputs.empty()) text += fmt::format(" -> {}", fmt::join(step.outputs, ", "));
    text += '\n';
    for (const Explain::Move& move : step.moves) {
      text += fmt::format("    {} over {}, {}: {}\n", move.kind, fmt::join(move.axes, "*"),
                          bytes_to_string(move.bytes), move.detail);
    }
  }
  return text + fmt::format("{} operation(s), {} collective(s), {} sent\n", explain.steps().size(),
                            explain.count(), bytes_to_string(explain.bytes()));
}

std::ostream& operator<<(std::ostream& out, const Explain& explain) {
  return out << to_string(explain);
}

TracedStep::TracedStep(std::string_view operation, std::string_view suffix) : scope_(current) {
  if (scope_ == nullptr) return;
  index_ = scope_->steps_.size();
  scope_->steps_.push_back({fmt::format("{}{}", operation, suffix)});
  scope_->open_.push_back(index_);
}

TracedStep::~TracedStep() {
  if (scope_ != nullptr) std::erase(scope_->open_, index_);
}

void TracedStep::input(const Tensor& tensor) const {
  if (scope_ != nullptr) scope_->steps_[index_].inputs.push_back(to_string(tensor));
}

void TracedStep::output(const Tensor& tensor) const {
  if (scope_ != nullptr) scope_->steps_[index_].outputs.push_back(to_string(tensor));
}

bool TracedStep::wanted() { return current != nullptr && !current->open_.empty(); }

void TracedStep::add(Explain::Move move) {
  if (wanted()) current->steps_[current->open_.back()].moves.push_back(std::move(move));
}

}  // namespace shardmesh
