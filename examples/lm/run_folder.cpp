#include "run_folder.hpp"

#include <fmt/format.h>

#include "saved_model.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/core/error.hpp"

namespace lm {

namespace fs = std::filesystem;

void require_unused(const fs::path& folder, const std::string& advice) {
  if (!fs::exists(folder)) return;
  if (!fs::is_directory(folder)) throw sm::Error(folder.string() + " is not a folder");
  if (!fs::is_empty(folder)) {
    throw sm::Error(fmt::format("{} is not empty; {}", folder.string(), advice));
  }
}

RunFolder::RunFolder(const sm::Group& world, fs::path path, bool resume) : path_(std::move(path)) {
  sm::agree(world, [&] {
    if (world.rank() != 0) return;
    new_ = !fs::exists(path_ / RunLog::file_name) && !fs::exists(path_ / checkpoint_name);
    if (new_) require_unused(path_, "choose another --out");
    if (new_ || resume) {
      created_ = fs::create_directories(path_);
      log_.emplace(path_);
    }
    // Another run may have come and gone while this one waited for the lock.
    if (!resume && (!new_ || fs::file_size(path_ / RunLog::file_name) > 0)) {
      throw sm::Error(fmt::format("{} holds a run; go on with --resume, or choose another --out",
                                  path_.string()));
    }
  });
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (!log_ || !new_ || fs::file_size(path_ / RunLog::file_name, ignored) != 0) return;
  for (const char* name : {tokens_name, "vocab.txt", RunLog::file_name}) {
    fs::remove(path_ / name, ignored);
  }
  if (created_) fs::remove(path_, ignored);
}

}  // namespace lm
