// Two ranks of a node talk through a ring of records each way. All their exchanges share it, so a
// record that nobody can take yet is set aside when another exchange is waiting behind it.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <map>
#include <set>

#include "comm/engine.hpp"
#include "comm/link.hpp"
#include "shardmesh/core/buffer.hpp"

namespace shardmesh::detail {
namespace {

constexpr Index line = 64;
constexpr Index records_per_ring = 4;

/// Running byte counts, far enough apart that the two ranks never share a prefetched line.
struct RingControl {
  alignas(2 * line) std::atomic<Index> written;
  alignas(2 * line) std::atomic<Index> consumed;
};
static_assert(std::atomic<Index>::is_always_lock_free);

struct alignas(line) Record {
  std::uint64_t exchange;
  Index transfer_bytes;
  Index bytes;  ///< Of the payload, which follows. 0 marks the unused end of the ring.

  const std::byte* payload() const { return reinterpret_cast<const std::byte*>(this + 1); }
  Index footprint() const { return Index{sizeof(Record)} + round_up(bytes, line); }
};

class Ring {
 public:
  Ring(std::byte* memory, Index capacity)
      : control_(*reinterpret_cast<RingControl*>(memory)),
        records_(memory + sizeof(RingControl)),
        capacity_(capacity) {}

  /// For the writer: stages the next part of the stream's ready transfer, if there is room.
  bool push(Stream& stream, std::uint64_t exchange) {
    const Transfer* transfer = stream.ready();
    if (transfer == nullptr) return false;
    const Index element = size_of(transfer->wire);
    const Index room =
        std::min(round_up(capacity_ / records_per_ring, line), capacity_ - position_ % capacity_);
    const Index count = std::min(transfer->size - transfer->moved, (room - line) / element);
    const Record record{exchange, transfer->wire_bytes(), count * element};
    const Index end = position_ + record.footprint();
    if (end > other_ + capacity_) other_ = control_.consumed.load(std::memory_order_acquire);
    if (end > other_ + capacity_) return false;

    std::byte* place = records_ + position_ % capacity_;
    std::memcpy(place, &record, sizeof record);
    if (count > 0) stream.read(count, place + sizeof record);
    control_.written.store(position_ = end, std::memory_order_release);
    ++engine().counters.messages_sent;
    return true;
  }

  /// For the reader: the oldest record, if there is one.
  const Record* front() {
    const auto* const record = reinterpret_cast<const Record*>(records_ + position_ % capacity_);
    if (position_ != other_) return record;
    // A short record then crosses between the cores together with the count, not after it.
    __builtin_prefetch(record);
    __builtin_prefetch(record->payload());
    other_ = control_.written.load(std::memory_order_acquire);
    return position_ == other_ ? nullptr : record;
  }

  void pop(const Record& record) {
    position_ += record.footprint();
    control_.consumed.store(position_, std::memory_order_release);
  }

 private:
  RingControl& control_;
  std::byte* records_;
  Index capacity_;
  Index position_ = 0;  // This end's count.
  Index other_ = 0;     // The other end's count, as last seen.
};

class RingSender final : public Stream {
 public:
  RingSender(Transfers& transfers, Ring& ring, std::uint64_t exchange)
      : Stream(transfers), ring_(ring), exchange_(exchange) {}

  bool advance() override { return ring_.push(*this, exchange_); }

 private:
  Ring& ring_;
  std::uint64_t exchange_;
};

class RingLink final : public Link {
 public:
  RingLink(int peer, std::byte* outgoing, std::byte* incoming, Index capacity)
      : peer_(peer), outgoing_(outgoing, capacity), incoming_(incoming, capacity) {}

  std::unique_ptr<Stream> open_sending(Transfers& transfers, std::uint64_t exchange) override {
    return std::make_unique<RingSender>(transfers, outgoing_, exchange);
  }
  std::unique_ptr<Stream> open_receiving(Transfers& transfers, std::uint64_t exchange) override {
    return std::make_unique<Receiver>(transfers, *this, exchange);
  }
  void abandon(std::uint64_t exchange) override {
    set_aside_.erase(exchange);
    abandoned_.insert(exchange);
    // Data of an exchange that was abandoned this long ago has long been dropped.
    if (abandoned_.size() > 1024) abandoned_.erase(abandoned_.begin());
  }

 private:
  class Receiver final : public Stream {
   public:
    Receiver(Transfers& transfers, RingLink& link, std::uint64_t number)
        : Stream(transfers), exchange(number), link_(link) {
      link.receivers_.push_back(this);
    }
    ~Receiver() override { std::erase(link_.receivers_, this); }

    bool advance() override { return link_.advance(*this); }

    const std::uint64_t exchange;

   private:
    RingLink& link_;
  };

  void deliver(const Record& record, Receiver& receiver) const {
    const Transfer& transfer = *receiver.ready();
    if (record.transfer_bytes != transfer.wire_bytes())
      fail_on_length(peer_, transfer.wire_bytes());
    receiver.write(record.bytes / size_of(transfer.wire), record.payload());
  }

  bool advance(Receiver& receiver) {
    if (const auto waiting = set_aside_.find(receiver.exchange); waiting != set_aside_.end()) {
      if (receiver.ready() == nullptr) return false;
      deliver(*reinterpret_cast<const Record*>(waiting->second.front().data()), receiver);
      waiting->second.pop_front();
      if (waiting->second.empty()) set_aside_.erase(waiting);
      return true;
    }
    const Record* record = receiver.ready() == nullptr ? nullptr : incoming_.front();
    if (record == nullptr) return false;
    if (record->bytes > 0 && record->exchange == receiver.exchange) {
      deliver(*record, receiver);
    } else if (record->bytes > 0 && !abandoned_.contains(record->exchange)) {
      if (will_be_taken(*record)) return false;
      Buffer copy(record->footprint());
      std::memcpy(copy.data(), record, sizeof(Record) + record->bytes);
      set_aside_[record->exchange].push_back(std::move(copy));
    }
    incoming_.pop(*record);
    return true;
  }

  /// Whether the record's own receiver is ready for it, and so takes it when its turn comes.
  bool will_be_taken(const Record& record) const {
    return std::any_of(receivers_.begin(), receivers_.end(), [&](const Receiver* other) {
      return other->exchange == record.exchange && other->ready() != nullptr;
    });
  }

  int peer_;
  Ring outgoing_, incoming_;
  std::vector<Receiver*> receivers_;
  std::map<std::uint64_t, std::deque<Buffer>> set_aside_;
  std::set<std::uint64_t> abandoned_;
};

}  // namespace

Index ring_bytes(Index capacity) {
  return round_up(Index{sizeof(RingControl)} + capacity, alignof(RingControl));
}

std::unique_ptr<Link> make_ring_link(int peer, std::byte* outgoing, std::byte* incoming,
                                     Index capacity) {
  return std::make_unique<RingLink>(peer, outgoing, incoming, capacity);
}

}  // namespace shardmesh::detail
