#include "shardmesh/core/buffer.hpp"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>
#include <vector>

namespace shardmesh {
namespace {

constexpr Index alignment = 64;
constexpr Index huge_page = Index{2} << 20;
constexpr Index largest_request = Index{1} << 60;
constexpr Index spare_allowance = Index{64} << 20;

// Four classes for each power of two, so at most a fifth of a block is unused.
int class_of(Index bytes) {
  const auto last = static_cast<std::uint64_t>(std::max(bytes, 4 * alignment + 1) - 1);
  const int shift = static_cast<int>(std::bit_width(last)) - 3;
  return 4 * shift + static_cast<int>(last >> shift & 3);
}

Index capacity_of(int size_class) { return Index{5 + size_class % 4} << size_class / 4; }

std::byte* take_from_system(Index bytes) {
  if (bytes < huge_page) return static_cast<std::byte*>(std::aligned_alloc(alignment, bytes));
  void* block = mmap(nullptr, round_up(bytes, huge_page), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  madvise(block, round_up(bytes, huge_page), MADV_HUGEPAGE);
  return static_cast<std::byte*>(block);
}

void return_to_system(std::byte* block, Index bytes) {
  if (bytes < huge_page) {
    std::free(block);
  } else {
    munmap(block, round_up(bytes, huge_page));
  }
}

class Pool {
 public:
  std::byte* take(Index bytes) {
    const int size_class = class_of(bytes);
    const Index capacity = capacity_of(size_class);
    const std::lock_guard lock(mutex_);
    std::byte* block = nullptr;
    if (auto& spare = free_[size_class]; !spare.empty()) {
      block = spare.back();
      spare.pop_back();
      usage_.cached -= capacity;
    } else {
      // Ever-changing sizes must not pile up: the cache stays in proportion to the job.
      if (usage_.cached > 2 * high_water_ + spare_allowance) trim_locked();
      block = take_from_system(capacity);
      if (block == nullptr) throw std::bad_alloc();
      usage_.allocated += capacity;
    }
    usage_.live += bytes;
    usage_.peak = std::max(usage_.peak, usage_.live);
    high_water_ = std::max(high_water_, usage_.live);
    return block;
  }

  void give_back(std::byte* block, Index bytes) {
    const int size_class = class_of(bytes);
    const std::lock_guard lock(mutex_);
    free_[size_class].push_back(block);
    usage_.cached += capacity_of(size_class);
    usage_.live -= bytes;
  }

  PoolUsage usage() {
    const std::lock_guard lock(mutex_);
    return usage_;
  }

  void reset_peak() {
    const std::lock_guard lock(mutex_);
    usage_.peak = usage_.live;
  }

  void trim() {
    const std::lock_guard lock(mutex_);
    trim_locked();
    high_water_ = usage_.live;
  }

 private:
  void trim_locked() {
    for (int size_class = 0; size_class < std::ssize(free_); ++size_class) {
      for (std::byte* block : free_[size_class]) return_to_system(block, capacity_of(size_class));
      free_[size_class].clear();
    }
    usage_.cached = 0;
  }

  std::mutex mutex_;
  std::array<std::vector<std::byte*>, 4 * 60> free_;
  PoolUsage usage_;
  Index high_water_ = 0;
};

// Never destroyed, so that buffers in static objects can outlive it.
Pool& pool() {
  static auto* const instance = new Pool;
  return *instance;
}

}  // namespace

Buffer::Buffer(Index bytes) : size_(bytes) {
  if (bytes < 0 || bytes > largest_request) throw std::bad_alloc();
  if (bytes > 0) data_ = pool().take(bytes);
}

void Buffer::release() noexcept { pool().give_back(data_, size_); }

PoolUsage pool_usage() { return pool().usage(); }

void reset_pool_peak() { pool().reset_peak(); }

void trim_pool() { pool().trim(); }

}  // namespace shardmesh
