#include "shardmesh/tensor/tensor.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/buffer.hpp"

namespace shardmesh {
namespace {

void require_same_mesh(const Mesh& mesh, const Distribution& distribution) {
  if (mesh.shape() == distribution.mesh()) return;
  fail("a distribution for mesh {} cannot be used on mesh {}", to_string(distribution.mesh()),
       to_string(mesh.shape()));
}

/// Whether the strides nest, which keeps the elements apart.
bool elements_are_distinct(const ConstView& tile) {
  std::vector<std::pair<Index, Index>> steps;
  for (int dim = 0; dim < tile.shape.size(); ++dim) {
    if (tile.shape[dim] > 1) steps.emplace_back(tile.strides[dim], tile.shape[dim]);
  }
  std::sort(steps.begin(), steps.end());
  Index span = 1;
  for (const auto& [stride, size] : steps) {
    if (stride < span) return false;
    span += stride * (size - 1);
  }
  return true;
}

void require_usable(const ConstView& tile, bool writable, int rank) {
  const auto refuse = [&](std::string_view fault) {
    fail("wrap: rank {}'s tile of shape {} and strides {} {}", rank, to_string(tile.shape),
         to_string(tile.strides), fault);
  };
  if (tile.strides.size() != tile.shape.size()) refuse("needs one stride for each dimension");
  if (tile.size() == 0) return;
  if (tile.data == nullptr) refuse("has no address");
  if (std::any_of(tile.strides.begin(), tile.strides.end(), [](Index s) { return s < 0; })) {
    refuse("has a negative stride");
  }
  if (writable && !elements_are_distinct(tile)) refuse("has elements that overlap");
}

template <class Byte>
Tensor wrap_checked(const Mesh& mesh, const Shape& shape, Layout layout,
                    const BasicView<Byte>& tile) {
  std::optional<Tensor> tensor;
  agree(mesh.group(), [&] {
    require_usable(tile, !std::is_const_v<Byte>, mesh.rank());
    tensor.emplace(mesh, Distribution(mesh.shape(), shape, std::move(layout)), tile);
  });
  const auto identity = static_cast<Index>(tensor->distribution().hash() +
                                           2 * static_cast<int>(tile.dtype) + tensor->read_only());
  Index least[] = {identity, ~identity};
  all_reduce(mesh.group(), std::span(least), Combine::min);
  if (least[0] != ~least[1]) {
    fail("wrap: the ranks differ in global shape, layout, element type or constness; rank 0 has {}",
         broadcast_text(mesh.group(), to_string(*tensor), 0));
  }
  return *tensor;
}

}  // namespace

Tensor::Tensor(Mesh mesh, Distribution distribution, DType dtype) {
  require_same_mesh(mesh, distribution);
  const auto element = static_cast<double>(size_of(dtype));
  if (!mesh.group().surely_fits(element * distribution.largest_tile())) {
    mesh.group().require_memory(
        fmt::format("a tensor of {} {}", to_string(dtype), to_string(distribution)),
        [&](int rank) { return element * element_count(distribution.box(rank).shape); });
  }
  const Box box = distribution.box(mesh.rank());
  auto buffer = std::make_shared<Buffer>(element_count(box.shape) * size_of(dtype));
  const View tile(buffer->data(), dtype, box.shape, row_major_strides(box.shape));
  state_ = std::make_shared<State>(
      State{std::move(mesh), std::move(distribution), tile, std::move(buffer), box.origin});
  state_->pooled = true;
}

Tensor::Tensor(Mesh mesh, Distribution distribution, const View& tile,
               std::shared_ptr<void> owner) {
  require_same_mesh(mesh, distribution);
  const auto [origin, local] = distribution.box(mesh.rank());
  if (tile.shape != local) {
    fail("rank {}'s tile has shape {}, but its part of {} on mesh {} is {}", mesh.rank(),
         to_string(tile.shape), to_string(distribution), to_string(mesh.shape()), to_string(local));
  }
  state_ = std::make_shared<State>(
      State{std::move(mesh), std::move(distribution), tile, std::move(owner), origin});
}

Tensor::Tensor(Mesh mesh, Distribution distribution, const ConstView& tile,
               std::shared_ptr<void> owner)
    : Tensor(std::move(mesh), std::move(distribution),
             View(const_cast<std::byte*>(tile.data), tile.dtype, tile.shape, tile.strides),
             std::move(owner)) {
  state_->read_only = true;
}

const View& Tensor::mutable_tile() const {
  if (read_only())
    fail("cannot write to {}: it wraps const memory or repeats its elements", to_string(*this));
  return state_->tile;
}

Tensor Tensor::view(Mesh mesh, Distribution distribution, const ConstView& tile) const {
  Tensor tensor(std::move(mesh), std::move(distribution), tile, state_->owner);
  bool repeats = false;
  for (int dim = 0; dim < tile.shape.size(); ++dim) {
    repeats |= tile.strides[dim] == 0 && tile.shape[dim] > 1;
  }
  tensor.state_->read_only = read_only() || (repeats && tile.size() > 0);
  tensor.state_->pooled = state_->pooled;
  return tensor;
}

bool Tensor::sole_owner() const {
  return state_->pooled && !read_only() && state_.use_count() == 1 &&
         state_->owner.use_count() == 1;
}

void Tensor::backward() const {
  if (!history_) fail("backward: {} was not computed from a parameter", to_string(*this));
  history_->backward(*this);
}

std::string to_string(const Tensor& tensor) {
  return fmt::format("{} {}", to_string(tensor.dtype()), to_string(tensor.distribution()));
}

Tensor wrap(const Mesh& mesh, const Shape& shape, Layout layout, const View& tile) {
  return wrap_checked(mesh, shape, std::move(layout), tile);
}

Tensor wrap(const Mesh& mesh, const Shape& shape, Layout layout, const ConstView& tile) {
  return wrap_checked(mesh, shape, std::move(layout), tile);
}

}  // namespace shardmesh
