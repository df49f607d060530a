// The layer's kernels between its projections and its scan.
#pragma once

#include "cuda/context.hpp"

namespace mambacheck::impl::cuda {

// Copies a tensor [outer, rows, columns] between any types and strides.
void convert(const View& from, const View& to, Size outer, Size rows, Size columns,
             Context& context);

struct NormShape {
  Size b, T, G, R, N;
};

// The RMS norm over the last axis. `to` may be `from`.
void normalize(const View& from, const View& weight, double eps, const View& to, NormShape shape,
               Context& context);

// Writes layer.scan.dt and adt from the projections dt and a, each [b,T,H].
void activate_turned(const Layer& layer, const View& dt, const View& a, Context& context);

// Writes layer.scan.dt, adt and lam from the projections dt and lam, each [b,T,H].
void activate_dense(const Layer& layer, const View& dt, const View& lam, Context& context);

}  // namespace mambacheck::impl::cuda
