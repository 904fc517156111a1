#include "corpus.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/core/file.hpp"
#include "shardmesh/core/random.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/io/npy_header.hpp"
#include "shardmesh/kernels/reduce.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/text/reader.hpp"

namespace lm {

using sm::Index;

Tokens::Tokens(std::vector<sm::TokenId> ids) {
  const auto owner = std::make_shared<const std::vector<sm::TokenId>>(std::move(ids));
  ids_ = std::span(*owner);
  owner_ = owner;
}

Tokens Tokens::map(const std::filesystem::path& path) {
  const sm::NpyHeader header = sm::read_npy_header(path);
  if (header.shape.size() != 1 || is_floating(header.dtype)) {
    throw sm::Error(fmt::format("{} holds {} {}, but token ids are one dimension of integers",
                                path.string(), to_string(header.dtype), to_string(header.shape)));
  }
  const Index bytes = header.data_offset + header.shape[0] * size_of(header.dtype);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* const start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor, 0);
  const int fault = errno;
  close(descriptor);
  if (start == MAP_FAILED) {
    throw sm::Error(fmt::format("cannot map {}: {}", path.string(), std::strerror(fault)));
  }
  return {
      {static_cast<const std::byte*>(start) + header.data_offset, header.dtype, header.shape[0]},
      std::shared_ptr<void>(start, [bytes](void* mapped) { munmap(mapped, bytes); })};
}

Index Tokens::operator[](Index index) const {
  return with_element_type(ids_.dtype, [&]<class T>(T id) {
    std::memcpy(&id, ids_.data + index * sizeof(T), sizeof(T));
    return static_cast<Index>(id);
  });
}

sm::Range Tokens::id_range() const {
  if (size() == 0) return {};
  Index least = 0, most = 0;
  sm::kernels::reduce(sm::Combine::min, ids_, std::span(&least, 1));
  sm::kernels::reduce(sm::Combine::max, ids_, std::span(&most, 1));
  return {least, std::min(most, std::numeric_limits<Index>::max() - 1) + 1};
}

void tokenize_file(const std::filesystem::path& path, const sm::Tokenizer& tokenizer,
                   sm::FunctionRef<void(std::span<const sm::TokenId>)> take) {
  std::vector<std::vector<sm::TokenId>> passages(std::min(4 * sm::thread_count(), 32));
  sm::TextReader reader(path, {tokenizer.rules(), tokenizer.special_tokens()});
  const auto work = [&](Index index, std::string_view text) {
    passages[index].clear();
    tokenizer.append(text, passages[index]);
  };
  while (const Index count = reader.process(std::ssize(passages), work)) {
    for (const auto& ids : std::span(passages).first(count)) take(ids);
  }
}

Index check_ids(const sm::Group& world, const Tokens& tokens, Index vocabulary,
                const std::string& file) {
  sm::Range ids =
      tokens.part(sm::balanced_part({0, tokens.size()}, world.size(), world.rank())).id_range();
  sm::all_reduce(world, std::span(&ids.begin, 1), sm::Combine::min);
  sm::all_reduce(world, std::span(&ids.end, 1), sm::Combine::max);
  if (ids.begin < 0 || ids.end > vocabulary) {
    throw sm::Error(fmt::format("{} has the token id {}, but ids must be from 0 to {}", file,
                                ids.begin < 0 ? ids.begin : ids.end - 1, vocabulary - 1));
  }
  return ids.end;
}

void require_regular_file(const std::filesystem::path& path) {
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {
    throw sm::Error(
        fmt::format("{} must be a regular file, as it is read more than once", path.string()));
  }
}

std::uint64_t fingerprint(const std::filesystem::path& path) {
  require_regular_file(path);
  const sm::File file(path, sm::File::Access::read);
  constexpr Index samples = 256, sample_bytes = 16384;
  std::uint64_t hash = file.size();
  std::vector<std::byte> bytes;
  for (Index sample = 0; sample < samples; ++sample) {
    const sm::Range part = sm::balanced_part({0, file.size()}, samples, sample);
    bytes.resize(std::min(part.size(), sample_bytes));
    file.read_at(part.begin, bytes);
    for (const std::byte byte : bytes) hash = sm::mix_bits(hash + static_cast<std::uint8_t>(byte));
  }
  return hash;
}

Corpus::Corpus(const Tokens& all) {
  const Index cut = std::max<Index>(0, all.size() - std::clamp<Index>(all.size() / 20, 2, 32768));
  training = all.part({0, cut});
  validation = all.part({cut, all.size()});
}

Index sequence_start(Index tokens, Index length, std::uint64_t seed, Index index) {
  // One sequence fewer than would fit leaves room to move the cuts, unless that room is tiny.
  const Index fitting = (tokens - 1) / length;
  const Index count = fitting > 64 ? fitting - 1 : fitting;
  const sm::RandomKey key = sm::RandomKey(~seed).fork(index / count);
  // A Feistel network permutes a power of four. Applying it until the value is in range again
  // permutes the range.
  const int half = (std::bit_width(static_cast<std::uint64_t>(count)) + 1) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  auto place = static_cast<std::uint64_t>(index % count);
  do {
    for (std::uint64_t round = 1; round <= 4; ++round) {
      const std::uint64_t low = place & mask;
      place = low << half | ((place >> half) ^ (key.bits(low << 3 | round) & mask));
    }
  } while (place >= static_cast<std::uint64_t>(count));
  return static_cast<Index>(place * length + key.bits(0) % (tokens - count * length));
}

Batch make_batch(const sm::nn::Parallelism& parallelism, const Tokens& tokens,
                 std::span<const Index> starts, Index length) {
  const auto shifted = [&](Index shift, Index padding) {
    const auto token = [&](Index index) {
      const Index at = starts[index / length] + index % length + shift;
      return static_cast<double>(at < tokens.size() ? tokens[at] : padding);
    };
    return sm::generate(parallelism.mesh(), {std::ssize(starts), length}, parallelism.tokens(),
                        token, sm::DType::i32);
  };
  return {shifted(0, 0), shifted(1, -1)};
}

}  // namespace lm
