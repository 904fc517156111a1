#include "tensor/faults.hpp"

#include <algorithm>
#include <vector>

#include "shardmesh/comm/agree.hpp"
#include "shardmesh/core/error.hpp"

namespace shardmesh {
namespace {

struct Unreported {
  Group ranks;
  std::optional<std::string> fault;
};

thread_local std::vector<Unreported> unreported;

auto entry_for(const Mesh& mesh) {
  return std::find_if(unreported.begin(), unreported.end(),
                      [&](const Unreported& entry) { return entry.ranks == mesh.group(); });
}

}  // namespace

void defer_fault(const Mesh& mesh, std::optional<std::string> fault) {
  if (mesh.size() == 1 && fault) throw Error(*fault);
  const auto entry = entry_for(mesh);
  if (entry == unreported.end()) {
    unreported.push_back({mesh.group(), std::move(fault)});
  } else if (!entry->fault) {
    entry->fault = std::move(fault);
  }
}

void raise_deferred_faults(const Mesh& mesh) {
  const auto entry = entry_for(mesh);
  if (entry == unreported.end()) return;
  const std::optional<std::string> fault = std::move(entry->fault);
  unreported.erase(entry);
  agree(mesh.group(), [&] {
    if (fault) throw Error(*fault);
  });
}

}  // namespace shardmesh
