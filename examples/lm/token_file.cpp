#include "token_file.hpp"

#include "shardmesh/io/npy_header.hpp"

namespace lm {
namespace {

/// Its length is the same for any size, so it can be written last.
std::string header_for(sm::Index size) { return sm::encode_npy_header(sm::DType::i32, {size}); }

}  // namespace

TokenFileWriter::TokenFileWriter(const std::filesystem::path& path)
    : replacement_(path),
      file_(replacement_.temporary(), sm::File::Access::write, path),
      data_offset_(std::ssize(header_for(0))) {}

void TokenFileWriter::append(std::span<const sm::TokenId> ids) {
  file_.write_at(data_offset_ + size_ * sm::Index{sizeof(sm::TokenId)}, std::as_bytes(ids));
  size_ += std::ssize(ids);
}

void TokenFileWriter::commit() {
  const std::string header = header_for(size_);
  file_.write_at(0, std::as_bytes(std::span(header)));
  replacement_.commit();
}

}  // namespace lm
