#pragma once

#include <coroutine>
#include <exception>
#include <utility>

namespace shardmesh {

/// A non-blocking operation. It advances whenever this thread polls or waits for any request, and
/// between the tiles of the library's own arithmetic. Its buffers must stay valid until it is done.
///
/// A coroutine that returns a Request starts at once, and may `co_await` an Exchange's transfers
/// and other requests. It must not make a blocking call after its first `co_await`.
///
/// Destroying an unfinished request abandons it without blocking, and its buffers are never touched
/// again. Other ranks must abandon theirs too.
class [[nodiscard]] Request {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct promise_type {
    std::exception_ptr failure;
    std::coroutine_handle<> parent = std::noop_coroutine();

    struct ResumeParent : std::suspend_always {
      std::coroutine_handle<> await_suspend(Handle finished) noexcept {
        return finished.promise().parent;
      }
    };
    Request get_return_object() { return Request(Handle::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    ResumeParent final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { failure = std::current_exception(); }
  };

  /// A request that is already done.
  Request() = default;
  Request(Request&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Request& operator=(Request other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Request() {
    if (handle_) handle_.destroy();
  }

  /// Advances all requests without blocking, and says if this one is done. Throws if it failed.
  bool poll();
  /// Blocks until it is done. Throws if it failed.
  void wait();

  bool await_ready() const { return !handle_ || handle_.done(); }
  void await_suspend(std::coroutine_handle<> parent) const { handle_.promise().parent = parent; }
  void await_resume() const {
    if (handle_ && handle_.promise().failure) std::rethrow_exception(handle_.promise().failure);
  }

 private:
  explicit Request(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace shardmesh
