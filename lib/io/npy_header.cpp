#include "shardmesh/io/npy_header.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <charconv>
#include <cstring>
#include <optional>

#include "core/fail.hpp"
#include "shardmesh/core/file.hpp"

namespace shardmesh {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are stored as in memory");

constexpr std::string_view magic = "\x93NUMPY";
constexpr Index longest_header = Index{1} << 16;
constexpr std::pair<DType, std::string_view> descriptions[] = {{DType::f64, "<f8"},
                                                               {DType::f32, "<f4"},
                                                               {DType::i64, "<i8"},
                                                               {DType::i32, "<i4"},
                                                               {DType::u8, "|u1"}};

/// Reads the Python dictionary that describes the array.
class DictionaryParser {
 public:
  explicit DictionaryParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    std::optional<DType> dtype;
    std::optional<ElementOrder> order;
    std::optional<Shape> shape;
    expect("{");
    list_until("}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        dtype = element_type();
      } else if (key == "fortran_order") {
        order = truth() ? ElementOrder::fortran : ElementOrder::c;
      } else if (key == "shape") {
        shape = sizes();
      } else {
        fail("its header has the unknown key {:?}", key);
      }
    });
    if (!dtype || !order || !shape) fail("its header lacks descr, fortran_order or shape");
    return {*dtype, *shape, *order};
  }

 private:
  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    fail("its header is malformed: expected {} at {:?}", wanted, rest_.substr(0, 16));
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(token);
  }

  template <class Item>
  void list_until(std::string_view close, const Item& item) {
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view quoted() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!take(quote)) continue;
      const std::string_view text = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(text.size());
      expect(quote);
      return text;
    }
    refuse("a string");
  }

  bool truth() {
    if (take("True")) return true;
    if (!take("False")) refuse("True or False");
    return false;
  }

  DType element_type() {
    if (take("[")) fail("it holds records, not plain numbers");
    const std::string_view name = quoted();
    for (const auto& [dtype, description] : descriptions) {
      if (name == description) return dtype;
    }
    fail("its element type is {:?}; convert it to little-endian float32 or float64", name);
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    list_until(")", [&] {
      Index size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc{}) refuse("a size");
      rest_.remove_prefix(end - rest_.data());
      take("L");  // As Python 2 wrote long integers.
      shape.push_back(size);
    });
    require_valid(shape);
    return shape;
  }

  std::string_view rest_;
};

/// `start` is as much of the file's beginning as any header can take.
NpyHeader parse_header(std::string_view start, Index file_bytes) {
  if (start.starts_with("PK")) fail("it is a zip archive such as .npz, not a .npy file");
  if (!start.starts_with(magic)) fail("it does not begin as a .npy file does");
  if (start.size() < magic.size() + 6) fail("it is cut short in its header");
  const int version = static_cast<unsigned char>(start[magic.size()]);
  if (version < 1 || version > 3) fail("its format version is {}, not 1, 2 or 3", version);
  const std::size_t length_bytes = version == 1 ? 2 : 4, prefix = magic.size() + 2 + length_bytes;
  std::uint32_t length = 0;
  std::memcpy(&length, start.data() + prefix - length_bytes, length_bytes);
  if (length > longest_header) fail("its header claims {} bytes, past the limit of 65536", length);
  if (start.size() < prefix + length) fail("it is cut short in its header");

  NpyHeader header = DictionaryParser(start.substr(prefix, length)).parse();
  header.data_offset = static_cast<Index>(prefix + length);
  const Index needed = element_count(header.shape) * size_of(header.dtype);
  if (const Index present = file_bytes - header.data_offset; present != needed) {
    fail("it is {}: {} {} takes {} bytes, but {} follow the header",
         present < needed ? "cut short" : "too long", to_string(header.dtype),
         to_string(header.shape), needed, present);
  }
  return header;
}

}  // namespace

NpyHeader read_npy_header(const std::filesystem::path& path) {
  const File file(path, File::Access::read);
  const Index file_bytes = file.size();
  std::string start(std::min(file_bytes, longest_header + 16), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  try {
    return parse_header(start, file_bytes);
  } catch (const Error& error) {
    fail("cannot read {}: {}", path.string(), error.what());
  }
}

std::string encode_npy_header(DType dtype, const Shape& shape, ElementOrder order) {
  const auto* found = std::find_if(std::begin(descriptions), std::end(descriptions),
                                   [&](const auto& entry) { return entry.first == dtype; });
  if (found == std::end(descriptions)) fail(".npy has no element type for {}", to_string(dtype));
  const std::string dictionary =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}{}), }}", found->second,
                  order == ElementOrder::fortran ? "True" : "False",
                  fmt::join(shape.begin(), shape.end(), ", "), shape.size() == 1 ? "," : "");
  constexpr Index prefix = magic.size() + 4;
  const Index length = round_up(prefix + std::ssize(dictionary) + 1, 64) - prefix;
  return fmt::format("{}{}{}{}{}{:<{}}\n", magic, char{1}, char{0},
                     static_cast<char>(length & 0xFF), static_cast<char>(length >> 8), dictionary,
                     length - 1);
}

}  // namespace shardmesh
