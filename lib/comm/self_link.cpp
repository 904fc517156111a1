#include <map>

#include "comm/link.hpp"
#include "shardmesh/core/buffer.hpp"

namespace shardmesh::detail {
namespace {

using Senders = std::map<std::uint64_t, Stream*>;

class SelfSender final : public Stream {
 public:
  SelfSender(Transfers& transfers, Senders& senders, std::uint64_t exchange)
      : Stream(transfers), senders_(senders), entry_(senders.emplace(exchange, this).first) {}
  ~SelfSender() override { senders_.erase(entry_); }

  // The receiver does the work.
  bool advance() override { return false; }

 private:
  Senders& senders_;
  Senders::iterator entry_;
};

class SelfReceiver final : public Stream {
 public:
  SelfReceiver(Transfers& transfers, const Senders& senders, std::uint64_t exchange, int rank)
      : Stream(transfers), senders_(senders), exchange_(exchange), rank_(rank) {}

  bool advance() override {
    const auto entry = senders_.find(exchange_);
    if (entry == senders_.end()) return false;
    Stream& sender = *entry->second;
    const Transfer* from = sender.ready();
    const Transfer* to = ready();
    if (from == nullptr || to == nullptr) return false;
    if (from->size != to->size) fail_on_length(rank_, to->wire_bytes());

    constexpr Index staged_elements = 16384;
    const bool direct = from->view.shape == to->view.shape && from->wire == from->view.dtype;
    const Index count = direct ? to->size : std::min(staged_elements, to->size - to->moved);
    if (direct) {
      const bool in_place = from->view.data == to->view.data && to->combine == Combine::replace;
      if (!in_place) kernels::combine(from->view, to->view, to->combine);
      sender.step(count);
      step(count);
    } else {
      const Buffer staged(count * size_of(from->wire));
      sender.read(count, staged.data());
      write(count, staged.data());
    }
    return true;
  }

 private:
  const Senders& senders_;
  std::uint64_t exchange_;
  int rank_;
};

class SelfLink final : public Link {
 public:
  explicit SelfLink(int rank) : rank_(rank) {}

  std::unique_ptr<Stream> open_sending(Transfers& transfers, std::uint64_t exchange) override {
    return std::make_unique<SelfSender>(transfers, senders_, exchange);
  }
  std::unique_ptr<Stream> open_receiving(Transfers& transfers, std::uint64_t exchange) override {
    return std::make_unique<SelfReceiver>(transfers, senders_, exchange, rank_);
  }

 private:
  int rank_;
  Senders senders_;
};

}  // namespace

std::unique_ptr<Link> make_self_link(int rank) { return std::make_unique<SelfLink>(rank); }

}  // namespace shardmesh::detail
