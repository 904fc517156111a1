#include "kernels/each_target.hpp"
#include "sparse/blocks.hpp"
#include "sparse/gradients.hpp"
#include "sparse/message.hpp"

using namespace testing;
using sm::Index;
using sm::detail::Message;

namespace {

/// Some values are exact, and some have the magnitude 7.
Floats random_sparse(sm::RandomKey random) {
  Floats values(static_cast<Index>(std::pow(70'000, random.uniform(0))));
  const double density = std::pow(1e-4, random.uniform(1)) * 1.5,
               shared = 1.4 * random.uniform(2) - 0.2;
  for (Index i = 0; i < std::ssize(values); ++i) {
    const sm::RandomKey own = random.fork(i);
    if (own.uniform(0) >= density) continue;
    values[i] = static_cast<float>(own.uniform(2) - 0.5);
    if (own.uniform(1) < shared) values[i] = std::copysign(7.0F, values[i]);
  }
  return values;
}

std::vector<sm::Range> blocks_of(const Floats& values) {
  return sm::detail::cut_in_blocks({0, std::ssize(values)});
}

Message encode(const Floats& values) {
  const auto pick = [&](sm::Range block, sm::Picks picks) {
    return sm::kernels::pick_above(sm::detail::slice(std::span(values), block), 0, picks);
  };
  return {blocks_of(values), {pick, 7}};
}

Floats decode(std::span<const std::byte> bytes, const Floats& like) {
  sm::Buffer copy(std::ssize(bytes));
  std::copy(bytes.begin(), bytes.end(), copy.data());
  const std::vector<sm::Range> blocks = blocks_of(like);
  const Message message(blocks, std::move(copy));
  // Guards on both sides show a write out of bounds.
  constexpr Index guard = 70'000;
  Floats room(like.size() + 2 * guard);
  const std::span values = std::span(room).subspan(guard, like.size());
  for (Index block = 0; block < std::ssize(blocks); ++block) {
    message.add_to(block, 1, sm::detail::slice(values, blocks[block]));
  }
  Floats decoded(values.begin(), values.end());
  REQUIRE(count_nonzero(room) == count_nonzero(decoded));
  return decoded;
}

}  // namespace

TEST_CASE("coding keeps every value, in the same bytes on every instruction set") {
  for (int seed = 0; seed < 200; ++seed) {
    const Floats values = random_sparse(sm::RandomKey(seed));
    CAPTURE(seed, values.size(), count_nonzero(values));
    const Message first = encode(values);
    REQUIRE(first.bytes().size() <= 4 * values.size() + 8 * blocks_of(values).size());
    for_each_vector_target([&] {
      const Message message = encode(values);
      REQUIRE(std::equal(first.bytes().begin(), first.bytes().end(), message.bytes().begin(),
                         message.bytes().end()));
      REQUIRE(same_bits(decode(message.bytes(), values), values));
    });
  }
}

TEST_CASE("a sign at a density of 1% takes under 11 bits") {
  Floats values(1 << 20);
  for (Index i = 0; i < std::ssize(values); ++i)
    values[i] = sm::RandomKey(1).uniform(i) < 0.01 ? 7 : 0;
  REQUIRE(8 * std::ssize(encode(values).bytes()) < 11 * count_nonzero(values));
}

TEST_CASE("the decoder stays within bounds on damaged bytes") {
  int refused = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    const sm::RandomKey random(seed);
    const Floats values = random_sparse(random);
    const Message message = encode(values);
    std::vector<std::byte> bytes(message.bytes().begin(), message.bytes().end());
    REQUIRE_ERROR(decode(std::span(bytes).first(random.bits(5) % bytes.size()), values), "damaged");
    for (int hit = 0; hit <= seed % 3; ++hit) {
      bytes[random.bits(10 + hit) % bytes.size()] ^= static_cast<std::byte>(random.bits(20 + hit));
    }
    refused += error_of([&] { decode(bytes, values); }) != "no error" ? 1 : 0;
  }
  REQUIRE(refused > 200);
}
