#include "tensor/move.hpp"

#include <algorithm>
#include <map>

#include "core/blocks.hpp"
#include "core/fail.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/tensor/explain.hpp"
#include "tensor/faults.hpp"
#include "tensor/routes.hpp"

namespace shardmesh {
namespace {

constexpr Index segment_bytes = Index{256} << 10;

/// Whether the old tile already lies where it belongs in the new one.
bool lies_in_place(const Tensor& to, const Tensor& from) {
  const Box own = from.box();
  if (intersect(own, to.box()) != own || from.dtype() != to.dtype()) return false;
  const ConstView place = to.tile().block(relative_to(own, to.box()));
  return place.data == from.tile().data && place.strides == from.tile().strides;
}

/// Visits a box in row-major order, in boxes of about `most` elements.
template <class Visit>
void for_each_segment(const Box& box, Index most, const Visit& visit, int dim = 0) {
  const Index size = element_count(box.shape);
  if (size <= most) return visit(box);
  const Index step = std::max<Index>(1, most / (size / box.shape[dim]));
  Box segment = box;
  for (Index at = 0; at < box.shape[dim]; at += step) {
    segment.origin[dim] = box.origin[dim] + at;
    segment.shape[dim] = std::min(step, box.shape[dim] - at);
    for_each_segment(segment, most, visit, dim + 1);
  }
}

void trace(const Routes& routes, DType wire, bool one_mesh) {
  const Distribution &from = routes.from, &to = routes.to;
  AxisSet changed = one_mesh ? 0 : split_set(from), turned = 0;
  for (int dim = 0; one_mesh && dim < from.shape().size(); ++dim) {
    const AxisSet axes = axis_set(from.axes(dim));
    if (from.layout().dims[dim] != to.layout().dims[dim]) changed |= axes;
    turned |= axes & split_set(to) & ~axis_set(to.axes(dim));
  }
  const AxisSet real = long_axes(from.mesh());
  const char* kind = routes.summed != 0                                    ? "reduce-scatter"
                     : one_mesh && (changed & real & replica_set(to)) != 0 ? "all-gather"
                     : (turned & real) != 0                                ? "all-to-all"
                                                                           : "permute";
  Index elements = 0;
  for (const Routes::Piece& piece : routes.sends) {
    if (piece.peer != routes.rank) elements += element_count(piece.box.shape);
  }
  TracedStep::add({kind, names_in((changed | routes.summed) & real, from.mesh()),
                   elements * size_of(wire),
                   fmt::format("{} to {}", to_string(from), to_string(to.layout()))});
}

/// In segments, so that each sum stays in cache from its first term to its last.
void post_sums(Exchange& exchange, const Routes& routes, const ConstView& from, const View& to) {
  const Index most = segment_bytes / size_of(from.dtype);
  for (const Routes::Piece& piece : routes.sends) {
    for_each_segment(piece.box, most,
                     [&](const Box& segment) { exchange.send(piece.peer, from.block(segment)); });
  }
  for (const Routes::Arrival& arrival : routes.arrivals) {
    // Two terms have one sum in either order. The peer's comes first, as the rank's own would be
    // copied at once, far ahead of it.
    std::vector<int> sources = arrival.sources;
    if (sources.size() == 2 && sources[0] == routes.rank) std::swap(sources[0], sources[1]);
    for_each_segment(arrival.box, most, [&](const Box& segment) {
      TransferId last = no_transfer;
      for (const int source : sources) {
        const Combine how = last == no_transfer ? Combine::replace : Combine::sum;
        last = exchange.receive(source, to.block(segment), {how, from.dtype, last});
      }
    });
  }
}

void keep_own_piece(const Routes& routes, const ConstView& from, const View& to) {
  for (const Routes::Arrival& arrival : routes.arrivals) {
    if (arrival.sources[0] != routes.rank) continue;
    const ConstView own = from.block(routes.sends.back().box);
    const View place = to.block(arrival.box);
    if (own.data != place.data) kernels::copy(own, place);
  }
}

/// The parameters are values, as they must last until the transfers end.
Request run(std::shared_ptr<const Routes> routes, Tensor to, Tensor from, Tensor sums) {
  const View& target = sums.mutable_tile();
  if (routes->has_gaps) kernels::fill(target, 0);
  if (routes->local) {
    keep_own_piece(*routes, from.tile(), target);
    co_return;
  }
  const auto identity = static_cast<Index>((routes->from.hash() + 3 * routes->to.hash()) >> 48);
  Exchange exchange(from.mesh().group(), "reshard", {element_count(from.shape()), identity});
  const bool narrows = routes->summed == 0 && size_of(to.dtype()) < size_of(from.dtype());
  const DType wire = narrows ? to.dtype() : from.dtype();
  if (TracedStep::wanted()) trace(*routes, wire, to.mesh() == from.mesh());
  if (routes->summed != 0) {
    post_sums(exchange, *routes, from.tile(), target);
  } else {
    for (const Routes::Piece& piece : routes->sends) {
      if (piece.peer == routes->rank) continue;
      exchange.send(piece.peer, from.tile().block(piece.box), {.wire = wire});
    }
    for (const Routes::Arrival& arrival : routes->arrivals) {
      if (arrival.sources[0] == routes->rank) continue;
      exchange.receive(arrival.sources[0], target.block(arrival.box), {.wire = wire});
    }
    keep_own_piece(*routes, from.tile(), target);
  }
  co_await exchange.all();
  if (sums.dtype() != to.dtype()) kernels::copy(target, to.mutable_tile());
}

Request start_routes(std::shared_ptr<const Routes> routes, const Tensor& to, const Tensor& from) {
  (void)to.mutable_tile();
  if (!routes->local) raise_deferred_faults(from.mesh());
  const bool in_place = routes->summed == 0 && !routes->has_gaps && lies_in_place(to, from);
  const bool endangered = !in_place && addresses_overlap(from.tile(), to.tile());
  // A sum of bf16 is rounded once.
  const int terms = from.mesh().shape().extent(axes_in(routes->summed));
  const bool widens = to.dtype() == DType::bf16 && terms > (from.dtype() == DType::bf16 ? 2 : 1);
  return run(std::move(routes), to, endangered ? copy_of(from) : from,
             widens ? Tensor(to.mesh(), to.distribution(), DType::f32) : to);
}

Request start_on_one_mesh(const Tensor& to, const Tensor& from) {
  return start_routes(routes_between(from.distribution(), to.distribution(), to.mesh().rank()), to,
                      from);
}

Tensor pending_view(const Tensor& tensor, AxisSet pending) {
  return tensor.view(tensor.mesh(), with_pending(tensor.distribution(), pending), tensor.tile());
}

Request finish_all_reduce(Request reduction, Tensor sums, Tensor to) {
  co_await reduction;
  if (sums.tile().data != to.tile().data) kernels::copy(sums.tile(), to.mutable_tile());
}

/// Sums that every rank along `reduced` needs are taken where the tiles are smaller.
Request start_with_all_reduce(const Tensor& to, const Tensor& from, AxisSet reduced) {
  const Mesh& mesh = from.mesh();
  const Distribution &source = from.distribution(), &target = to.distribution();
  if (target.largest_tile() > source.largest_tile()) {
    const Tensor sums(mesh, with_pending(source, pending_set(source) & ~reduced), from.dtype());
    start_with_all_reduce(sums, from, reduced).wait();
    return start_on_one_mesh(to, sums);
  }
  const bool direct = to.tile().contiguous() && to.dtype() == from.dtype();
  const Tensor sums = direct ? to : Tensor(mesh, target, from.dtype());
  start_on_one_mesh(pending_view(sums, pending_set(target) | reduced), from).wait();
  const std::string what = TracedStep::wanted() ? to_string(target) : "";
  return finish_all_reduce(start_combine(mesh, reduced, sums.mutable_tile(), Combine::sum, what),
                           sums, to);
}

/// For each rank of the first mesh, its rank in the second.
std::vector<int> renumbering(const Mesh& from, const Mesh& to) {
  std::map<int, int> ranks;
  for (int rank = 0; rank < to.size(); ++rank) ranks[to.group().comm_rank(rank)] = rank;
  std::vector<int> renumbered;
  for (int rank = 0; rank < from.size(); ++rank) {
    const auto found = ranks.find(from.group().comm_rank(rank));
    if (found != ranks.end()) renumbered.push_back(found->second);
  }
  if (!from.group().same_communicator(to.group()) || from.size() != to.size() ||
      std::ssize(renumbered) != to.size()) {
    fail("reshard: meshes {} and {} are not over the same ranks of one communicator",
         to_string(from.shape()), to_string(to.shape()));
  }
  return renumbered;
}

}  // namespace

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.mesh(), tensor.distribution(), tensor.dtype());
  kernels::copy(tensor.tile(), copy.mutable_tile());
  return copy;
}

Request start_assign(const Tensor& to, const Tensor& from) {
  const Mesh& mesh = from.mesh();
  const Distribution &source = from.distribution(), &target = to.distribution();
  if (to.mesh() != mesh) {
    const std::vector<int> renumbered = renumbering(mesh, to.mesh());
    const Tensor summed = viewed_or_moved(from, with_pending(source, 0));
    return start_routes(std::make_shared<const Routes>(
                            routes_across(summed.distribution(), target, mesh.rank(), renumbered)),
                        to, summed);
  }
  const AxisSet reduced = pending_set(source) & replica_set(target) & long_axes(mesh.shape());
  return reduced != 0 ? start_with_all_reduce(to, from, reduced) : start_on_one_mesh(to, from);
}

Tensor viewed_or_moved(const Tensor& tensor, const Distribution& to) {
  if (tensor.distribution() == to) return tensor.with_history({});
  const Mesh& mesh = tensor.mesh();
  const auto routes = routes_between(tensor.distribution(), to, mesh.rank());
  if (routes->contained) {
    const Box own = relative_to(to.box(mesh.rank()), tensor.box());
    return tensor.view(mesh, to, tensor.tile().block(own));
  }
  Tensor moved(mesh, to, tensor.dtype());
  start_assign(moved, tensor).wait();
  return moved;
}

bool same_tiles(const Mesh& mesh, const Distribution& a, const Distribution& b) {
  return a == b || routes_between(a, b, mesh.rank())->same_tiles;
}

Request start_combine(const Mesh& mesh, AxisSet axes, const View& values, Combine how,
                      std::string_view what) {
  const std::vector<std::string> names = names_in(axes & long_axes(mesh.shape()), mesh.shape());
  if (names.empty()) return {};
  raise_deferred_faults(mesh);
  const Group group = mesh.group(names);
  if (TracedStep::wanted()) {
    const Index bytes = 2 * values.bytes() * (group.size() - 1) / group.size();
    TracedStep::add({"all-reduce", names, bytes, std::string(what)});
  }
  return start_all_reduce(group, values, how);
}

}  // namespace shardmesh
