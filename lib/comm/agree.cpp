#include "shardmesh/comm/agree.hpp"

#include <new>
#include <optional>

#include "core/fail.hpp"
#include "shardmesh/comm/collectives.hpp"

namespace shardmesh {

void agree(const Group& group, FunctionRef<void()> action) {
  std::optional<std::string> message;
  try {
    action();
  } catch (const std::bad_alloc&) {
    message = fmt::format("rank {} ran out of memory", group.comm_rank(group.rank()));
  } catch (const std::exception& error) {
    message = error.what();
  }
  std::int32_t first[] = {message ? group.rank() : group.size()};
  all_reduce(group, std::span(first), Combine::min);
  if (first[0] < group.size()) throw Error(broadcast_text(group, message.value_or(""), first[0]));
}

std::string broadcast_text(const Group& group, std::string text, int root) {
  Index length[] = {std::ssize(text)};
  broadcast(group, std::span(length), root);
  text.resize(length[0]);
  broadcast(group, std::as_writable_bytes(std::span(text)), root);
  return text;
}

void require_same(const Group& group, std::string_view what, Index value) {
  Index least[] = {value, ~value};
  all_reduce(group, std::span(least), Combine::min);
  if (least[0] != ~least[1]) {
    fail("{} differs between ranks: {} on one, {} on another", what, least[0], ~least[1]);
  }
}

}  // namespace shardmesh
