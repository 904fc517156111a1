#pragma once

#include <memory>
#include <optional>

#include "shardmesh/comm/mesh.hpp"
#include "shardmesh/core/view.hpp"
#include "shardmesh/tensor/distribution.hpp"

namespace shardmesh {

class Tensor;

/// How a tensor came from parameters. The part ops records it, and defines what it holds.
class History {
 public:
  virtual ~History() = default;
  virtual void backward(const Tensor& result) = 0;
};

/// An array spread over a mesh, of which this rank holds one tile. A handle: copies share the
/// elements. Only `backward` is collective, and a tensor may outlive MPI_Finalize.
class Tensor {
 public:
  /// Owns an uninitialised row-major tile. Throws on every rank if the tiles cannot fit in memory.
  Tensor(Mesh mesh, Distribution distribution, DType dtype);
  /// Over other memory, which `owner` keeps alive if it is given. Throws, on this rank alone, if
  /// `tile` has not the shape of this rank's box; `wrap` is the form that checks on all ranks.
  Tensor(Mesh mesh, Distribution distribution, const View& tile, std::shared_ptr<void> owner = {});
  /// The same, for memory that must not be written.
  Tensor(Mesh mesh, Distribution distribution, const ConstView& tile,
         std::shared_ptr<void> owner = {});

  const Mesh& mesh() const { return state_->mesh; }
  const Distribution& distribution() const { return state_->distribution; }
  /// The global shape.
  const Shape& shape() const { return distribution().shape(); }
  const Layout& layout() const { return distribution().layout(); }
  DType dtype() const { return state_->tile.dtype; }
  bool read_only() const { return state_->read_only; }

  /// Where this rank's tile lies in the whole.
  Box box() const { return {state_->origin, state_->tile.shape}; }
  ConstView tile() const { return state_->tile; }
  /// Throws if the tensor is read-only.
  const View& mutable_tile() const;

  /// Another tensor over this one's memory, which it keeps alive, with no history. `tile` lies in
  /// that memory. The result is read-only if this tensor is, or if a stride of 0 repeats elements.
  Tensor view(Mesh mesh, Distribution distribution, const ConstView& tile) const;
  /// True if the memory is the library's and writable, and no other tensor can see it.
  bool sole_owner() const;

  /// Null unless the tensor is a parameter or was computed from one.
  const std::shared_ptr<History>& history() const { return history_; }
  /// The same elements with another history, or none.
  Tensor with_history(std::shared_ptr<History> history) const {
    Tensor tensor = *this;
    tensor.history_ = std::move(history);
    return tensor;
  }
  /// Adds this one-element tensor's derivatives to the parameters' gradients. Collective.
  void backward() const;

 private:
  struct State {
    Mesh mesh;
    Distribution distribution;
    View tile;
    std::shared_ptr<void> owner;
    Dims origin;
    bool read_only = false;
    bool pooled = false;
  };

  std::shared_ptr<State> state_;
  std::shared_ptr<History> history_;
};

/// Such as "f32 [4096, 1000] as (x, y)".
std::string to_string(const Tensor& tensor);

/// The part of a tensor that this rank would hold: how large a tile to allocate for `wrap`.
inline Box local_box(const Mesh& mesh, const Shape& shape, Layout layout) {
  return Distribution(mesh.shape(), shape, std::move(layout)).box(mesh.rank());
}

/// A tensor over the caller's tile, without a copy; the memory must outlive it. Collective: all
/// ranks throw if their shapes, layouts or types differ, or if any tile has the wrong shape, no
/// address or a negative stride, or is writable with elements that overlap.
Tensor wrap(const Mesh& mesh, const Shape& shape, Layout layout, const View& tile);
Tensor wrap(const Mesh& mesh, const Shape& shape, Layout layout, const ConstView& tile);

/// The same over a pointer, with strides in elements; by default dense and row-major.
template <class T>
Tensor wrap(const Mesh& mesh, const Shape& shape, const Layout& layout, T* data,
            const std::optional<Dims>& strides = {}) {
  const Shape local = local_box(mesh, shape, layout).shape;
  return wrap(mesh, shape, layout,
              BasicView<ByteOf<T>>(reinterpret_cast<ByteOf<T>*>(data), dtype_of<T>, local,
                                   strides.value_or(row_major_strides(local))));
}

}  // namespace shardmesh
