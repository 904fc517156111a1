#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace shardmesh {

template <class Signature>
class FunctionRef;

/// A borrowed callable, for parameters: it never allocates, and must not outlive its target.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  FunctionRef() = default;

  template <std::invocable<Args...> Callable>
    requires(!std::same_as<Callable, FunctionRef>)
  FunctionRef(const Callable& callable)
      : target_(std::addressof(callable)), call_([](const void* target, Args... args) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(target_, std::forward<Args>(args)...); }
  explicit operator bool() const { return call_ != nullptr; }

 private:
  const void* target_ = nullptr;
  Result (*call_)(const void*, Args...) = nullptr;
};

}  // namespace shardmesh
