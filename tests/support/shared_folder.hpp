#pragma once

#include <optional>

#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "support/scratch_folder.hpp"

namespace testing {

/// One scratch folder for all ranks. Collective, in its destruction too.
class SharedFolder {
 public:
  SharedFolder() {
    if (world_.rank() == 0) folder_.emplace();
    path_ = broadcast_text(world_, folder_ ? folder_->path().string() : "", 0);
  }
  SharedFolder(const SharedFolder&) = delete;
  SharedFolder& operator=(const SharedFolder&) = delete;
  ~SharedFolder() {
    if (std::uncaught_exceptions() == 0) barrier(world_);
  }

  const std::filesystem::path& path() const { return path_; }

  /// Writes a file in the folder, and returns its path. Collective.
  std::filesystem::path write(const std::string& name, const std::string& contents) const {
    barrier(world_);
    if (world_.rank() == 0) write_file(path_ / name, contents);
    barrier(world_);
    return path_ / name;
  }

 private:
  shardmesh::Group world_{MPI_COMM_WORLD};
  std::optional<ScratchFolder> folder_;
  std::filesystem::path path_;
};

}  // namespace testing
