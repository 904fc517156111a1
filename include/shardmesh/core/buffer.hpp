#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "shardmesh/core/view.hpp"

namespace shardmesh {

/// Uninitialised memory, aligned to 64 bytes, from a process-wide, thread-safe pool. Freed buffers
/// are kept for reuse, so a loop that repeats its requests takes no fresh pages.
class Buffer {
 public:
  Buffer() = default;
  /// Throws std::bad_alloc if the system refuses.
  explicit Buffer(Index bytes);
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Buffer() {
    if (data_ != nullptr) release();
  }

  std::byte* data() const { return data_; }
  /// The bytes asked for.
  Index size() const { return size_; }
  /// The whole buffer as values of `T`.
  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(data_), static_cast<std::size_t>(size_) / sizeof(T)};
  }
  /// The start of the buffer as a dense row-major matrix, which must fit.
  Matrix matrix(DType dtype, Index rows, Index cols) const {
    return {data_, dtype, rows, cols, cols, 1};
  }

 private:
  void release() noexcept;

  std::byte* data_ = nullptr;
  Index size_ = 0;
};

/// What the pool holds, in bytes.
struct PoolUsage {
  Index live = 0;       ///< Asked for by buffers that exist now.
  Index peak = 0;       ///< The most that was live since `reset_pool_peak`.
  Index cached = 0;     ///< Free, and kept for reuse.
  Index allocated = 0;  ///< Taken from the system so far; flat in a steady state.
};

/// This process's figures.
PoolUsage pool_usage();

/// Sets the peak to what is live now.
void reset_pool_peak();

/// Returns all cached memory to the system.
void trim_pool();

}  // namespace shardmesh
