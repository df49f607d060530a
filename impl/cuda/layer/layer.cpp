// Mamba-3's layers: projections into scratch memory, the scan on views of it, and the projection
// back.
#include "cuda/layer/layer.hpp"

#include <initializer_list>

#include "cuda/layer/elementwise.hpp"
#include "cuda/layer/tokens.hpp"
#include "cuda/scan.hpp"

namespace mambacheck::impl::cuda {
namespace {

void prepare_turned(Layer& layer, const Tokens& tokens, Context& context) {
  Scan& s = layer.scan;
  const Matrix projected = tokens.project(tokens.matrix(layer.input, layer.d), layer.in_proj);
  Size next = 0;
  const auto take = [&](Size width, std::initializer_list<Size> strides) {
    next += width;
    return tokens.view(projected, next - width, strides);
  };
  s.z = take(s.H * s.P, {s.P, 1});
  s.x = take(s.H * s.P, {s.P, 0, 1});
  s.B = take(s.R * s.G * s.N, {s.N, s.G * s.N, 1});
  s.C = take(s.R * s.G * s.N, {s.N, s.G * s.N, 1});
  const View dt = take(s.H, {1});
  const View a = take(s.H, {1});
  s.lam = take(s.H, {1});
  s.angle = tokens.view(tokens.matrix(take(s.S, {1}), s.S), 0, {0, 1});
  activate_turned(layer, dt, a, context);
}

void prepare_dense(Layer& layer, const Tokens& tokens, Context& context) {
  Scan& s = layer.scan;
  const Matrix input = tokens.allocate(layer.d);
  const View& raw = layer.input;
  normalize({raw.data, raw.type, {raw.stride[0], raw.stride[1], 0, 0, raw.stride[2]}},
            layer.input_norm, s.eps, tokens.view(input, 0, {0, 0, 1}), {s.b, s.T, 1, 1, layer.d},
            context);
  const auto project = [&](const Linear& linear, std::initializer_list<Size> strides) {
    return tokens.view(tokens.project(input, linear), 0, strides);
  };
  s.z = project(layer.in_proj, {s.R * s.P, 1, s.P});
  s.x = project(layer.x_proj, {s.P * s.R, 1, s.R});
  s.B = project(layer.B_proj, {s.R * s.N, s.N, 1});
  s.C = project(layer.C_proj, {s.R * s.N, s.N, 1});
  s.angle = project(layer.theta_proj, {s.S, 1});
  s.lam = tokens.scalars(s.H, Type::f64);  // so that 1 - lam stays accurate near 1
  activate_dense(layer, project(layer.dt_proj, {1}), project(layer.lam_proj, {1}), context);
}

}  // namespace

void run_layer(Layer layer, mc_path path, const Pending& pending, Context& context) {
  Scan& s = layer.scan;
  const Tokens tokens(s.b, s.T, context);
  s.dt = tokens.scalars(s.H, Type::f32);
  s.adt = tokens.scalars(s.H, Type::f32);
  (s.dense ? prepare_dense : prepare_turned)(layer, tokens, context);
  const NormShape keys{s.b, s.T, s.G, s.R, s.N};
  normalize(s.B, layer.B_norm, s.eps, s.B, keys, context);
  normalize(s.C, layer.C_norm, s.eps, s.C, keys, context);

  const Matrix mixed = tokens.allocate(layer.out_proj.columns);
  s.out = s.dense ? tokens.view(mixed, 0, {s.R * s.P, s.P, 1}) : tokens.view(mixed, 0, {s.P, 0, 1});
  run_scan({s, {}}, path, pending, context);
  tokens.project(mixed, layer.out_proj, layer.out);
}

}  // namespace mambacheck::impl::cuda
