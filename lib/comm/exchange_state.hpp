#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "comm/link.hpp"

namespace shardmesh::detail {

/// What an Exchange holds: its transfers, and a stream for each peer and direction in use.
class ExchangeState {
 public:
  enum Direction : std::uint8_t { sending, receiving };

  explicit ExchangeState(const Group& group);
  ExchangeState(const ExchangeState&) = delete;
  ExchangeState& operator=(const ExchangeState&) = delete;
  ~ExchangeState();

  const Group& group() const { return group_; }
  Index bytes_sent() const { return bytes_sent_; }
  TransferId post(Direction direction, int peer, const View& view, const TransferOptions& options);
  TransferId join(std::span<const TransferId> transfers);

  /// Gives each busy stream one turn, and says whether anything moved. A failure is kept for the
  /// exchange's owner, since the poll may be on behalf of something else.
  bool advance();
  bool idle() const { return busy_.empty(); }
  bool done(TransferId transfer) const { return failure_ || transfers_.done(transfer); }
  void rethrow_failure() const;

 private:
  struct Peer {
    std::uint64_t exchange;
    std::unique_ptr<Stream> streams[2];
  };

  void require_posted(TransferId transfer) const;
  void abandon();

  Group group_;
  Transfers transfers_;
  std::vector<Peer> peers_;
  std::vector<Stream*> busy_;
  std::exception_ptr failure_;
  Index bytes_sent_ = 0;
};

}  // namespace shardmesh::detail
