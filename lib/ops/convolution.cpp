#include "ops/tiles.hpp"
#include "shardmesh/kernels/gemm.hpp"
#include "shardmesh/ops/layers.hpp"

namespace shardmesh {
namespace {

constexpr Index largest_step = Index{1} << 30;

/// Which positions each rank holds, and which it reads for its part of the result.
class Halos {
 public:
  Halos(const Tensor& x, const Distribution& result, Index taps, const ConvolutionOptions& options)
      : peers_(x, 1) {
    for (int part = 0; part < peers_.size(); ++part) {
      held_.push_back(x.distribution().part(1, part));
      const Range made = result.part(1, part);
      const Index first = made.begin * options.stride - options.pad_before;
      const Index span = (made.size() - 1) * options.stride + (taps - 1) * options.dilation + 1;
      read_.push_back({first, made.empty() ? first : first + span});
    }
  }

  /// The positions that this rank reads, with zeros for the padding.
  Scratch gather(const ConstView& tile) const {
    const Range read = read_[peers_.place()];
    Scratch padded(tile.dtype, {tile.shape[0], read.size(), tile.shape[2]});
    for (const Range outside : {Range{read.begin, 0}, Range{held_.back().end, read.end}}) {
      kernels::fill(part(padded.view, read, outside), 0);
    }
    peers_.exchange("permute", [&](Exchange& exchange) {
      for (int peer = 0; peer < peers_.size(); ++peer) {
        exchange.send(peer, part(tile, held_[peers_.place()], read_[peer]));
        exchange.receive(peer, part(padded.view, read, held_[peer]));
      }
    });
    return padded;
  }

  /// The reverse: sums each rank's `padded` into the tiles.
  void scatter(const ConstView& padded, const View& tile) const {
    kernels::fill(tile, 0);
    peers_.exchange("permute", [&](Exchange& exchange) {
      TransferId last = no_transfer;
      for (int peer = 0; peer < peers_.size(); ++peer) {
        exchange.send(peer, part(padded, read_[peers_.place()], held_[peer]));
        const View place = part(tile, held_[peers_.place()], read_[peer]);
        if (place.size() > 0)
          last = exchange.receive(peer, place, {Combine::sum, padded.dtype, last});
      }
    });
  }

 private:
  /// Of a view over the positions `covered`, those that are also `wanted`.
  template <class Byte>
  static BasicView<Byte> part(const BasicView<Byte>& view, Range covered, Range wanted) {
    return narrowed(view, 1, intersect(covered, wanted).relative_to(covered.begin));
  }

  Peers peers_;
  std::vector<Range> held_, read_;
};

template <class Byte>
BasicMatrix<Byte> matrix_at(const BasicView<Byte>& view, Index index) {
  return {narrowed(view, 0, {index, index + 1}).data,
          view.dtype,
          view.shape[1],
          view.shape[2],
          view.strides[1],
          view.strides[2]};
}

struct Convolution {
  ConvolutionOptions options;
  Halos halos;
  Scratch padded;
  Tensor weight;  // Its taps and inputs make one run of rows.

  /// [positions, taps, inputs]: what each position of one sequence reads.
  View windows(const View& sequences, Index sequence, Index positions) const {
    const Index width = sequences.shape[2];
    return {matrix_at(sequences, sequence).data,
            sequences.dtype,
            {positions, weight.shape()[0], width},
            {options.stride * width, options.dilation * width, 1}};
  }

  /// Visits the windows of each sequence as a matrix, which without dilation needs no copy.
  void for_each_sequence(Index positions,
                         FunctionRef<void(Index, const ConstMatrix&)> visit) const {
    for (Index sequence = 0; sequence < padded.view.shape[0]; ++sequence) {
      const View all = windows(padded.view, sequence, positions);
      const Shape shape{positions, all.shape[1] * all.shape[2]};
      std::optional<Scratch> staged;
      if (!restrided(all, shape)) kernels::copy(all, staged.emplace(all.dtype, all.shape).view);
      visit(sequence, reshaped(staged ? staged->view : all, shape).matrix());
    }
  }

  void operator()(Backward& backward) const {
    const ConstView gradient = backward.gradient().tile();
    const Index positions = gradient.shape[1];
    const kernels::GemmOptions adding{.beta = 1, .precision = gradient.dtype};
    if (backward.wants(1)) {
      const auto [term, has_values] = backward.target(1, true);
      if (!has_values) kernels::fill(term.mutable_tile(), 0);
      for_each_sequence(positions, [&, sums = rows_of(term.mutable_tile())](
                                       Index sequence, const ConstMatrix& rows) {
        kernels::gemm(rows.transposed(), matrix_at(gradient, sequence), sums, adding);
      });
    }
    if (!backward.wants(0)) return;
    const Scratch sums(accumulator_of(gradient.dtype), padded.view.shape);
    kernels::fill(sums.view, 0);
    constexpr int taps_first[] = {1, 0, 2};
    for (Index sequence = 0; sequence < gradient.shape[0]; ++sequence) {
      const View by_tap = permuted(windows(sums.view, sequence, positions), taps_first);
      for (Index tap = 0; tap < by_tap.shape[0]; ++tap) {
        kernels::gemm(matrix_at(gradient, sequence), matrix_at(weight.tile(), tap).transposed(),
                      matrix_at(by_tap, tap), adding);
      }
    }
    halos.scatter(sums.view, backward.fresh(0).mutable_tile());
  }
};

Shape result_shape(const Tensor& x, const Tensor& weight, const ConvolutionOptions& options) {
  const auto check = [&](bool holds, std::string_view fault) {
    if (!holds) refuse("conv1d", {x, weight}, fault);
  };
  check(x.shape().size() == 3 && weight.shape().size() == 3,
        "the shapes must be [batch, positions, inputs] and [taps, inputs, outputs]");
  const Range steps{1, largest_step}, pads{0, largest_step};
  check(steps.contains(weight.shape()[0]) && steps.contains(options.stride) &&
            steps.contains(options.dilation) && pads.contains(options.pad_before) &&
            pads.contains(options.pad_after),
        "taps, stride and dilation must be 1 or more, padding 0 or more, and all below 2^30");
  const Index spare = x.shape()[1] + options.pad_before + options.pad_after -
                      (weight.shape()[0] - 1) * options.dilation - 1;
  check(spare >= 0, "the taps reach further than the padded positions");
  return {x.shape()[0], spare / options.stride + 1, weight.shape()[2]};
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const ConvolutionOptions& options) {
  const Tensor operands[] = {x, weight};
  require_floating("conv1d", operands);
  Call call({.name = "conv1d",
             .signature = "bli,tio->blo",
             .whole = "t",
             .loose = "l",
             .linearity = Linearity::each,
             .result_shape = result_shape(x, weight, options)},
            operands);
  const Tensor y = call.result(x.dtype());
  const Halos halos(call.input(0), y.distribution(), weight.shape()[0], options);
  const Convolution convolution{options, halos, halos.gather(call.input(0).tile()),
                                fit_for_rows(call.input(1))};
  convolution.for_each_sequence(y.tile().shape[1], [&](Index sequence, const ConstMatrix& rows) {
    kernels::gemm(rows, rows_of(convolution.weight.tile()), matrix_at(y.mutable_tile(), sequence),
                  {.precision = x.dtype()});
  });
  return call.finish(y, convolution);
}

}  // namespace shardmesh
