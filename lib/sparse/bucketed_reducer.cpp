#include "shardmesh/sparse/bucketed_reducer.hpp"

#include <bit>
#include <optional>

#include "core/fail.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/threads.hpp"
#include "sparse/blocks.hpp"

namespace shardmesh {

class BucketedReducer::Buckets {
 public:
  Buckets(const Group& group, const GradientMethod& method, const std::vector<Index>& lengths,
          const BucketOptions& options)
      : dtype_(options.dtype), scale_(options.average ? 1.0 / group.size() : 1) {
    require_same_plan(group, method, lengths, options);
    const Index capacity = options.bucket_bytes / size_of(dtype_);
    Index end = 0;
    for (const Index length : lengths) {
      slots_.push_back({.elements = {end, end + length}});
      end += length;
    }
    const auto is_small = [&](Index slot) { return lengths[slot] < capacity / 4; };
    for (Index first = 0, last = 0; first < std::ssize(slots_); first = ++last) {
      const Index begin = slots_[first].elements.begin;
      while (is_small(first) && last + 1 < std::ssize(slots_) && is_small(last + 1) &&
             slots_[last + 1].elements.end - begin <= capacity) {
        ++last;
      }
      const Range elements{begin, slots_[last].elements.end};
      ReducerOptions own = options.reducer;
      own.seed = RandomKey(own.seed).bits(buckets_.size());
      for (Index slot = first; slot <= last; ++slot) slots_[slot].bucket = std::ssize(buckets_);
      buckets_.push_back({{first, last + 1}, elements, {group, method, elements.size(), own}});
    }
  }

  void add(Index index, const View& gradient) {
    if (index < 0 || index >= std::ssize(slots_)) {
      fail("BucketedReducer: there is no gradient {} among {}", index, slots_.size());
    }
    Slot& slot = slots_[index];
    if (slot.gradient) fail("BucketedReducer: gradient {} was added twice in one step", index);
    if (gradient.size() != slot.elements.size() || !is_floating(gradient.dtype)) {
      fail("BucketedReducer: gradient {} has {} values of {}: expected {} floating-point values",
           index, gradient.size(), to_string(gradient.dtype), slot.elements.size());
    }
    slot.gradient = gradient;
    ++buckets_[slot.bucket].added;
    while (started_ < bucket_count() && buckets_[started_].full()) start_next();
  }

  bool poll() {
    make_progress();
    while (finished_ < started_ && buckets_[finished_].request.poll()) ++finished_;
    return finished_ == bucket_count();
  }

  void wait() {
    while (started_ < bucket_count()) start_next();
    std::exception_ptr failure;
    stats_ = {};
    for (Bucket& bucket : buckets_) {
      try {
        std::exchange(bucket.request, {}).wait();
      } catch (...) {
        if (!failure) failure = std::current_exception();
      }
      bucket.added = 0;
      stats_ += bucket.reducer.stats();
    }
    for (Slot& slot : slots_) slot.gradient.reset();
    started_ = finished_ = 0;
    if (failure) std::rethrow_exception(failure);
  }

  Index bucket_count() const { return std::ssize(buckets_); }
  const ReductionStats& stats() const { return stats_; }

  ReducerState state() const {
    ReducerState whole;
    for (const Bucket& bucket : buckets_) {
      const ReducerState part = bucket.reducer.state();
      whole.steps = part.steps;
      whole.residual.insert(whole.residual.end(), part.residual.begin(), part.residual.end());
    }
    return whole;
  }

  void restore(const ReducerState& saved) {
    const Index length = slots_.empty() ? 0 : slots_.back().elements.end;
    if (!saved.residual.empty() && std::ssize(saved.residual) != length) {
      fail("BucketedReducer: the saved residual has {} values, but the gradients have {}",
           saved.residual.size(), length);
    }
    detail::require_finite_residual(saved.residual);
    for (Bucket& bucket : buckets_) {
      const Range own = saved.residual.empty() ? Range{} : bucket.elements;
      const auto first = saved.residual.begin();
      bucket.reducer.restore({saved.steps, {first + own.begin, first + own.end}});
    }
  }

 private:
  struct Slot {
    Range elements;  ///< Among those of all gradients.
    Index bucket = 0;
    std::optional<View> gradient;
  };
  struct Bucket {
    Range slots;
    Range elements;
    GradientReducer reducer;
    Index added = 0;
    Request request;

    bool full() const { return added == slots.size(); }
  };

  static void require_same_plan(const Group& group, const GradientMethod& method,
                                const std::vector<Index>& lengths, const BucketOptions& options) {
    std::uint64_t digest = 0;
    agree(group, [&] {
      make_compressor(method);
      if (options.bucket_bytes < 0 || !is_floating(options.dtype)) {
        fail("BucketedReducer: cannot make buckets of {} bytes of {}", options.bucket_bytes,
             to_string(options.dtype));
      }
      for (const Index length : lengths) {
        if (length < 0) fail("BucketedReducer: a gradient's length is {}", length);
        digest = RandomKey(digest).bits(length);
      }
    });
    require_same(group, "BucketedReducer: the number of gradients", std::ssize(lengths));
    require_same(group, "BucketedReducer: the checksum of the gradients' lengths",
                 std::bit_cast<Index>(digest));
    require_same(group, "BucketedReducer: bucket_bytes", options.bucket_bytes);
    require_same(group, "BucketedReducer: the type", static_cast<Index>(options.dtype));
    require_same(group, "BucketedReducer: the option average", options.average ? 1 : 0);
  }

  void start_next() {
    Bucket& bucket = buckets_[started_++];
    const std::optional<View>& first = slots_[bucket.slots.begin].gradient;
    const bool in_place =
        bucket.slots.size() == 1 && first && first->dtype == dtype_ && first->contiguous();
    bucket.request = in_place ? bucket.reducer.start_sum(*first, scale_) : reduce_copy(bucket);
  }

  Request reduce_copy(Bucket& bucket) {
    const Buffer buffer(bucket.elements.size() * size_of(dtype_));
    const View whole(buffer.data(), dtype_, bucket.elements.size());
    const auto slots = std::span(slots_).subspan(bucket.slots.begin, bucket.slots.size());
    const auto place_of = [&](const Slot& slot) {
      const View run = whole.part(slot.elements.relative_to(bucket.elements.begin));
      if (!slot.gradient) return run;
      return View(run.data, dtype_, slot.gradient->shape, row_major_strides(slot.gradient->shape));
    };
    for (const Slot& slot : slots) {
      if (slot.gradient) {
        kernels::copy(*slot.gradient, place_of(slot));
      } else {
        kernels::fill(place_of(slot), 0);
      }
    }
    co_await bucket.reducer.start_sum(whole, scale_);
    for (const Slot& slot : slots) {
      if (slot.gradient) kernels::copy(place_of(slot), *slot.gradient);
    }
  }

  DType dtype_;
  double scale_;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  Index started_ = 0;
  Index finished_ = 0;
  ReductionStats stats_;
};

BucketedReducer::BucketedReducer(const Group& group, const GradientMethod& method,
                                 const std::vector<Index>& lengths, const BucketOptions& options)
    : buckets_(std::make_unique<Buckets>(group, method, lengths, options)) {}
BucketedReducer::BucketedReducer(BucketedReducer&&) noexcept = default;
BucketedReducer& BucketedReducer::operator=(BucketedReducer&&) noexcept = default;
BucketedReducer::~BucketedReducer() = default;

void BucketedReducer::add(Index index, const View& gradient) { buckets_->add(index, gradient); }
bool BucketedReducer::poll() { return buckets_->poll(); }
void BucketedReducer::wait() { buckets_->wait(); }
Index BucketedReducer::bucket_count() const { return buckets_->bucket_count(); }
const ReductionStats& BucketedReducer::stats() const { return buckets_->stats(); }
ReducerState BucketedReducer::state() const { return buckets_->state(); }
void BucketedReducer::restore(const ReducerState& saved) { buckets_->restore(saved); }

}  // namespace shardmesh
