#include "shardmesh/core/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "core/fail.hpp"

namespace shardmesh {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view action, const fs::path& path) {
  fail("cannot {} {}: {}", action, path.string(), std::strerror(errno));
}

}  // namespace

File::File(const fs::path& path, Access access, fs::path shown_as)
    : name_(std::move(shown_as)),
      // O_NONBLOCK keeps a named pipe from blocking here; it has no effect on a regular file.
      descriptor_(open(path.c_str(),
                       (access == Access::read ? O_RDONLY : O_WRONLY) | O_CLOEXEC | O_NONBLOCK)) {
  const int reason = errno;
  if (name_.empty()) name_ = path;
  if (descriptor_ < 0) fail("cannot open {}: {}", name_.string(), std::strerror(reason));
}

File::~File() { close(descriptor_); }

Index File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_to("read", name_);
  if (!S_ISREG(status.st_mode)) fail("cannot read {}: not a regular file", name_.string());
  return status.st_size;
}

void File::read_at(Index offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to("read", name_);
    if (count == 0) fail("cannot read {}: the file ends at byte {}", name_.string(), offset);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void File::write_at(Index offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to("write", name_);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void File::sync() const {
  if (fsync(descriptor_) != 0) fail_to("write", name_);
}

FileReplacement::FileReplacement(const fs::path& target) {
  if (target.empty()) fail("cannot write a file with an empty name");
  std::error_code error;
  target_ = fs::weakly_canonical(fs::absolute(target, error), error);
  if (error) fail("cannot write {}: {}", target.string(), error.message());
  struct stat old{};
  const bool exists = stat(target_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) fail("cannot write {}: not a regular file", target.string());

  temporary_ = target_.parent_path() / fmt::format(".shardmesh-{:08x}.tmp", std::random_device{}());
  const int descriptor = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_to("write", target);
  if (exists) fchmod(descriptor, (old.st_mode & 0777) | S_IWUSR);
  close(descriptor);
}

FileReplacement::~FileReplacement() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void FileReplacement::commit() {
  File(temporary_, File::Access::write, target_).sync();
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_to("replace", target_);
  temporary_.clear();
  // Some file systems cannot sync a folder, and the file is in place either way.
  const int folder = open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

bool FileReplacement::is_temporary(std::string_view name) {
  return name.starts_with(".shardmesh-") && name.ends_with(".tmp");
}

void replace_file(const fs::path& path, std::span<const std::byte> contents) {
  FileReplacement replacement(path);
  File(replacement.temporary(), File::Access::write, path).write_at(0, contents);
  replacement.commit();
}

}  // namespace shardmesh
