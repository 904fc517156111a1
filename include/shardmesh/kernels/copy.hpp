#pragma once

#include "shardmesh/core/view.hpp"

/// One rank's arithmetic. Nothing here communicates, and all of it is threaded where that pays.
namespace shardmesh::kernels {

/// How an incoming value meets the one that is there. `max` and `min` keep NaN.
enum class Combine : std::uint8_t { replace, sum, max, min };

/// `to = from`, converting the element type. The views have one shape and do not overlap.
void copy(const ConstView& from, const View& to);

/// `to = how(to, from)`, for views as in `copy`.
void combine(const ConstView& from, const View& to, Combine how);

/// `to = alpha * from + beta * to`, for views as in `copy`. With beta 0, `to` is not read.
void axpby(double alpha, const ConstView& from, double beta, const View& to);

/// `values *= factor`. A factor of 0 gives zeros whatever was there, as in BLAS.
void scale(const View& values, double factor);

/// Sets every element.
void fill(const View& values, double value);

/// Copies a run of the elements of `from`, in row-major order, to a dense array of `dtype`.
void pack(const ConstView& from, Range elements, DType dtype, std::byte* packed);

/// The reverse of `pack`: combines a dense array of `dtype` into a run of the elements of `to`.
void unpack(const std::byte* packed, DType dtype, const View& to, Range elements, Combine how);

}  // namespace shardmesh::kernels
