#include "shardmesh/sparse/gradient_reducer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "comm/all_reduce.hpp"
#include "comm/call_checks.hpp"
#include "comm/parts.hpp"
#include "shardmesh/comm/agree.hpp"
#include "sparse/blocks.hpp"
#include "sparse/sparse_sum.hpp"

namespace shardmesh {

using detail::Message;
using detail::Partition;
using detail::Reduction;
using detail::ReductionChannels;

namespace {

constexpr std::string_view name = "GradientReducer";

/// What ranks tell each other before they send sparse values. Each gets the largest of each field.
enum Notice : std::uint8_t { failed_rank, not_finite, picked_values, coded_bytes, notice_fields };

/// Throws the complaint of `rank` on every rank.
Request fail_together(ReductionChannels& channels, Index rank, const std::string& complaint) {
  std::array<char, 512> text{};
  if (rank == channels.up.group().rank()) complaint.copy(text.data(), text.size() - 1);
  const Reduction largest{.how = Combine::max};
  co_await detail::reduce(channels, std::as_writable_bytes(std::span(text)), largest);
  fail("{}: compression failed on rank {}: {}", name, rank, text.data());
}

}  // namespace

struct GradientReducer::Shared {
  Shared(Group members, const GradientMethod& method, const ReducerOptions& chosen)
      : group(std::move(members)), options(chosen) {
    agree(group, [&] { compressor = make_compressor(method); });
    if (std::holds_alternative<Bf16>(method)) wire = DType::bf16;
    const auto* const unbiased = std::get_if<Unbiased>(&method);
    resparsifies = unbiased != nullptr && unbiased->resparsify;
    // Ranks may have densities of their own, as long as they take the same steps.
    const Index steps_taken = (compressor ? 1 : 0) + (resparsifies ? 2 : 0) +
                              4 * static_cast<Index>(options.route) +
                              16 * static_cast<Index>(method.index());
    require_same(group, "GradientReducer: the code of the method and the route", steps_taken);
  }

  bool has_feedback() const { return compressor && compressor->error_feedback(); }

  void agree_on_length(Index given) {
    require_same(group, "GradientReducer: the gradient's length", given);
    agree(group, [&] {
      if (given < 0) fail("{}: the gradient's length is {}", name, given);
      require_residual_fits(std::ssize(residual.as<float>()), given);
      if (has_feedback() && residual.size() == 0) clear_residual(given);
    });
    length = given;
  }

  static void require_residual_fits(Index saved, Index gradient) {
    if (saved == 0 || saved == gradient) return;
    fail("{}: the saved residual has {} values, but the gradient has {}", name, saved, gradient);
  }

  void clear_residual(Index values) {
    residual = Buffer(values * Index{sizeof(float)});
    kernels::fill(residual.as<float>(), 0);
  }

  View checked(const View& gradient) {
    if (!length) agree_on_length(gradient.size());
    View values;
    detail::check_arguments(group, name, [&] {
      if (gradient.size() != *length || !is_floating(gradient.dtype)) {
        fail("{}: the gradient has {} values of {}: expected {} floating-point values", name,
             gradient.size(), to_string(gradient.dtype), *length);
      }
      require_idle();
      values = detail::flat(name, gradient);
    });
    return values;
  }

  void require_idle() const {
    if (!running.expired()) fail("{}: its last reduction has not finished", name);
  }

  static Request run(std::shared_ptr<Shared> self, View gradient, Reduction reduction) {
    const auto token = std::make_shared<bool>();
    self->running = token;
    const auto type = static_cast<Index>(gradient.dtype);
    ReductionChannels channels(self->group, name,
                               {gradient.size(), type, std::ssize(reduction.scatter),
                                std::bit_cast<Index>(reduction.scale)});
    if (const std::vector<Range>& parts = reduction.scatter; !parts.empty()) {
      detail::check_lengths(
          self->group, name, [&](int rank) { return parts[rank].size(); },
          [&](int) { return parts[self->group.rank()].size(); });
    }
    ReductionStats stats{.values = gradient.size(), .values_sent = gradient.size()};
    if (!self->compressor) {
      reduction.wire = self->wire;
      co_await detail::reduce(channels, gradient, reduction);
    } else if (gradient.dtype == DType::f32) {
      const std::span values(reinterpret_cast<float*>(gradient.data), gradient.size());
      co_await self->reduce_sparse(channels, values, reduction, stats);
    } else {
      const Buffer converted(gradient.size() * Index{sizeof(float)});
      kernels::copy(gradient, converted.as<float>());
      co_await self->reduce_sparse(channels, converted.as<float>(), reduction, stats);
      kernels::copy(converted.as<float>(), gradient);
    }
    stats.bytes_sent = channels.bytes_sent();
    self->stats = stats;
    ++self->steps;
  }

  Request reduce_sparse(ReductionChannels& channels, std::span<float> gradient,
                        const Reduction& reduction, ReductionStats& report) {
    const bool gathers = reduction.scatter.empty();
    const Partition partition(gathers ? detail::balanced_parts(*length, group.size())
                                      : reduction.scatter);
    // Keyed by the rank in the group, so that groups that hold copies of one gradient stay alike.
    const RandomKey random = RandomKey(options.seed).fork(group.rank()).fork(steps);

    // The residual is added to the gradient, and itself changes only once all ranks are finite.
    CompressorInput input(gradient, residual.as<const float>());
    Index notice[notice_fields] = {-1};
    Message own;
    std::string complaint;
    try {
      const Selection selection = compressor->select(input, random.fork(0));
      if (input.finite()) own = Message(partition.blocks(), selection);
    } catch (const std::exception& error) {
      if (input.finite()) notice[failed_rank] = group.rank();
      complaint = error.what();
    }
    notice[not_finite] = input.finite() && std::isfinite(own.picked().sum) ? 0 : 1;
    notice[picked_values] = own.picked().nonzero;
    notice[coded_bytes] = std::ssize(own.bytes());
    const Reduction largest{.how = Combine::max};
    co_await detail::reduce(channels, std::span(notice), largest);
    if (notice[failed_rank] >= 0) co_await fail_together(channels, notice[failed_rank], complaint);
    if (notice[not_finite] != 0) {
      if (residual.size() > 0) kernels::axpby(-1, residual.as<float>(), 1, gradient);
      co_await detail::reduce(channels, gradient, reduction);
      co_return;
    }

    report.values_sent = own.picked().nonzero;
    report.gradient_squares = input.magnitudes().sum_of_squares;
    report.sent_squares = own.picked().sum_of_squares;
    detail::SparseSum sum(channels.up, partition, own, gradient, residual.as<float>(),
                          static_cast<float>(reduction.scale));
    if (gathers &&
        route_for(notice[picked_values], notice[coded_bytes]) == SparseRoute::all_gather) {
      co_await sum.by_all_gather();
      co_return;
    }
    co_await sum.to_owners();
    const detail::SparseSum::Resparsifier again = [&](std::span<float> part) {
      CompressorInput summed(part);
      return resparsifies && summed.finite() ? compressor->select(summed, random.fork(1))
                                             : Selection{};
    };
    if (gathers) {
      co_await sum.from_owners(again);
    } else {
      sum.keep_remaining_residual();
    }
  }

  SparseRoute route_for(Index values, Index bytes) const {
    if (resparsifies) return SparseRoute::owners;
    if (options.route != SparseRoute::automatic) return options.route;
    return detail::cheaper_route(group, *length, values, bytes);
  }

  Group group;
  ReducerOptions options;
  std::shared_ptr<const Compressor> compressor;
  std::optional<DType> wire;
  bool resparsifies = false;
  std::optional<Index> length;
  std::uint64_t steps = 0;
  Buffer residual;
  ReductionStats stats;
  std::weak_ptr<bool> running;  ///< Expires when the reduction ends, fails or is abandoned.
};

ReductionStats& ReductionStats::operator+=(const ReductionStats& other) {
  bytes_sent += other.bytes_sent;
  values += other.values;
  values_sent += other.values_sent;
  gradient_squares += other.gradient_squares;
  sent_squares += other.sent_squares;
  return *this;
}

GradientReducer::GradientReducer(Group group, const GradientMethod& method,
                                 const ReducerOptions& options)
    : shared_(std::make_shared<Shared>(std::move(group), method, options)) {}

GradientReducer::GradientReducer(Group group, const GradientMethod& method, Index length,
                                 const ReducerOptions& options)
    : GradientReducer(std::move(group), method, options) {
  shared_->agree_on_length(length);
}

Request GradientReducer::start_sum(const View& gradient, double scale) {
  return Shared::run(shared_, shared_->checked(gradient), {.scale = scale});
}

Request GradientReducer::start_reduce_scatter(const View& gradient, const Counts& counts,
                                              double scale) {
  const View values = shared_->checked(gradient);
  std::vector<Range> parts;
  detail::check_arguments(
      group(), name, [&] { parts = detail::cut_by_counts(name, group(), values.size(), counts); });
  return Shared::run(shared_, values, {.scale = scale, .scatter = std::move(parts)});
}

const Group& GradientReducer::group() const { return shared_->group; }

const ReductionStats& GradientReducer::stats() const { return shared_->stats; }

ReducerState GradientReducer::state() const {
  shared_->require_idle();
  const std::span<const float> residual = shared_->residual.as<const float>();
  return {shared_->steps, {residual.begin(), residual.end()}};
}

void GradientReducer::restore(const ReducerState& saved) {
  Shared& self = *shared_;
  self.require_idle();
  const Index given = std::ssize(saved.residual), length = self.length.value_or(given);
  Shared::require_residual_fits(given, length);
  if (given > 0 && !self.has_feedback()) {
    fail("{}: the saved state has a residual, but this method has no error feedback", name);
  }
  detail::require_finite_residual(saved.residual);
  if (self.has_feedback()) self.clear_residual(length);
  std::copy(saved.residual.begin(), saved.residual.end(), self.residual.as<float>().begin());
  self.steps = saved.steps;
}

ReducerState inherit_state(int rank, int ranks, int saved_ranks,
                           FunctionRef<ReducerState(int)> load) {
  if (rank < 0 || rank >= ranks || saved_ranks < 1) {
    fail("inherit_state: rank {} of {} cannot inherit from {} ranks", rank, ranks, saved_ranks);
  }
  if (rank >= saved_ranks) return {.steps = load(0).steps};
  ReducerState total = load(rank);
  for (int saved = rank + ranks; saved < saved_ranks; saved += ranks) {
    const ReducerState more = load(saved);
    if (more.residual.size() != total.residual.size()) {
      fail("inherit_state: saved residuals have {} and {} values", total.residual.size(),
           more.residual.size());
    }
    kernels::combine(std::span(more.residual), std::span(total.residual), Combine::sum);
  }
  return total;
}

}  // namespace shardmesh
