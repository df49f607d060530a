#include "cuda/layer/selective.hpp"

#include "cuda/layer/convolution.hpp"
#include "cuda/layer/grouped_norm.hpp"
#include "cuda/layer/tokens.hpp"
#include "cuda/mamba1/scan.hpp"
#include "cuda/scan.hpp"

namespace mambacheck::impl::cuda {
namespace {

// Each takes in_proj's result to out_proj's input.
void mix_mamba1(const AnyLayer& layer, const Tokens& tokens, const Matrix& projected,
                const Matrix& mixed, mc_path path, Context& context) {
  AnyScan s{layer.scan, layer.selection};
  const Matrix x = tokens.allocate(s.H);
  convolve(layer.conv, s, tokens.view(projected), tokens.view(x), context);
  const Matrix selected = tokens.project(x, layer.x_proj);
  const Size rank = layer.dt_proj.columns;
  const Matrix low_rank{selected.data, selected.rows, rank, selected.pitch};
  s.x = tokens.view(x);
  s.z = tokens.view(projected, s.H);
  s.dt = tokens.view(tokens.project(low_rank, layer.dt_proj));
  s.B = tokens.view(selected, rank, {0, 0, 1});
  s.C = tokens.view(selected, rank + s.N, {0, 0, 1});
  s.out = tokens.view(mixed);
  mamba1::run_scan(s, path, context);
}

void mix_mamba2(const AnyLayer& layer, const Tokens& tokens, const Matrix& projected,
                const Matrix& mixed, mc_path path, Context& context) {
  AnyScan s{layer.scan, layer.selection};
  const Size inner = s.H * s.P;
  const Matrix filtered = tokens.allocate(layer.conv.channels);
  const Matrix unfiltered = tokens.matrix(tokens.view(projected, inner), layer.conv.channels);
  convolve(layer.conv, s, tokens.view(unfiltered), tokens.view(filtered), context);
  s.z = tokens.view(projected, 0, {s.P, 1});
  s.x = tokens.view(filtered, 0, {s.P, 0, 1});
  s.B = tokens.view(filtered, inner, {s.N, 0, 1});
  s.C = tokens.view(filtered, inner + s.G * s.N, {s.N, 0, 1});
  s.dt = tokens.view(projected, inner + layer.conv.channels);
  s.out = tokens.view(mixed, 0, {s.P, 0, 1});
  run_scan(s, path, {}, context);
  normalize_groups(mixed, s.G, layer.gated_norm, s.eps, context);
}

}  // namespace

void run_selective_layer(const AnyLayer& layer, mc_path path, Context& context) {
  const Tokens tokens(layer.scan.b, layer.scan.T, context);
  const Matrix projected = tokens.project(tokens.matrix(layer.input, layer.d), layer.in_proj);
  const Matrix mixed = tokens.allocate(layer.out_proj.columns);
  const auto mix = layer.selection.generation == Generation::mamba1 ? mix_mamba1 : mix_mamba2;
  mix(layer, tokens, projected, mixed, path, context);
  tokens.project(mixed, layer.out_proj, layer.out);
}

}  // namespace mambacheck::impl::cuda
