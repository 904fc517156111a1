#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "shardmesh/core/dtype.hpp"

namespace shardmesh {

/// An open file, read and written by offset. Every failure throws an Error with the path and the
/// system's reason.
class File {
 public:
  enum class Access { read, write };

  /// Opens a file that exists. Messages call it `shown_as`, if that is given.
  File(const std::filesystem::path& path, Access access, std::filesystem::path shown_as = {});
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  Index size() const;
  /// Fills all of `bytes`; a file that ends sooner is an error.
  void read_at(Index offset, std::span<std::byte> bytes) const;
  void write_at(Index offset, std::span<const std::byte> bytes) const;
  /// Returns once what was written is on the storage device.
  void sync() const;

 private:
  std::filesystem::path name_;
  int descriptor_;
};

/// The next contents of a file, prepared under a temporary name beside it. Readers see the old file
/// until `commit`, and the new one whole after it. Without `commit` the temporary file is removed.
class FileReplacement {
 public:
  /// Creates the empty temporary file. A symbolic link is followed, and an existing target's
  /// permissions carry over. Throws if the target exists and is not a regular file.
  explicit FileReplacement(const std::filesystem::path& target);
  FileReplacement(const FileReplacement&) = delete;
  FileReplacement& operator=(const FileReplacement&) = delete;
  ~FileReplacement();

  /// Whether a file name is that of a temporary file, such as a killed process leaves behind.
  static bool is_temporary(std::string_view name);

  /// Where to write.
  const std::filesystem::path& temporary() const { return temporary_; }
  /// Syncs the temporary file, renames it over the target, and syncs the folder.
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
};

/// Replaces the contents of `path` atomically.
void replace_file(const std::filesystem::path& path, std::span<const std::byte> contents);

}  // namespace shardmesh
