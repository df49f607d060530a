#include "cuda/device/output.cuh"
#include "cuda/layer/elementwise.hpp"

namespace mambacheck::impl::cuda {
namespace {

__device__ float decay_rate(float a, bool by_softplus) {
  constexpr float kFloor = 1e-4f;
  const float heavy_tailed = a >= 0 ? 1 + a : 1 / (1 - a);
  return fmaxf(by_softplus ? softplus(a) : heavy_tailed, kFloor);
}

}  // namespace

void convert(const View& from, const View& to, Size outer, Size rows, Size columns,
             Context& context) {
  for_each(outer * rows * columns, context, [=] __device__(Index index) {
    const Size column = index.take(columns), row = index.take(rows);
    copy_element(from, to, index.rest, row, column);
  });
}

void normalize(const View& from, const View& weight, double eps, const View& to, NormShape shape,
               Context& context) {
  for_each<kWarp>(shape.b * shape.T * shape.G * shape.R, context, [=] __device__(Index index) {
    const Size r = index.take(shape.R), g = index.take(shape.G), t = index.take(shape.T);
    const auto element = [&](Size n) { return load<double>(from, index.rest, t, g, r, n); };
    const double scale = inverse_rms(shape.N, eps, element);
    for (Size n = lane_id(); n < shape.N; n += kWarp) {
      store(static_cast<float>(element(n) * scale) * load(weight, n), to, index.rest, t, g, r, n);
    }
  });
}

void activate_turned(const Layer& layer, const View& dt, const View& a, Context& context) {
  const Scan& s = layer.scan;
  const View bias = layer.dt_bias;
  const bool by_softplus = layer.softplus_decay;
  for_each(s.b * s.T * s.H, context, [=] __device__(Index index) {
    const Size t = index.take(s.T), h = index.take(s.H), row = index.rest;
    const float step = softplus(load(dt, row, t, h) + load(bias, h));
    store(-decay_rate(load(a, row, t, h), by_softplus) * step, s.adt, row, t, h);
    store(step, s.dt, row, t, h);
  });
}

void activate_dense(const Layer& layer, const View& dt, const View& lam, Context& context) {
  const Scan& s = layer.scan;
  const View a_log = layer.A_log;
  for_each(s.b * s.T * s.H, context, [=] __device__(Index index) {
    const Size t = index.take(s.T), h = index.take(s.H), row = index.rest;
    const float step = softplus(load(dt, row, t, h));
    store(-exp(load<double>(a_log, h)) * step, s.adt, row, t, h);
    store(1 / (1 + exp(-load<double>(lam, row, t, h))), s.lam, row, t, h);
    store(step, s.dt, row, t, h);
  });
}

}  // namespace mambacheck::impl::cuda
