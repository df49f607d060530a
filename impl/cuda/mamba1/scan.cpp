// Brings any call into the form that the prefill kernel takes.
#include "cuda/mamba1/scan.hpp"

#include <algorithm>

#include "cuda/layer/elementwise.hpp"
#include "cuda/layout.hpp"

namespace mambacheck::impl::cuda::mamba1 {
namespace {

// An f32 tensor [b,T,H] with its tokens side by side if `model` has, and else its channels.
View channels_like(const View& model, const Scan& s, Context& context) {
  auto* data = context.scratch<float>(s.b * s.T * s.H);
  if (model.stride[1] == 1) return {data, Type::f32, {s.T * s.H, 1, s.T}};
  return {data, Type::f32, {s.T * s.H, s.H, 1}};
}

View shifted(View view, int axis, Size count) {
  if (present(view)) {
    view.data = static_cast<char*>(view.data) + count * view.stride[axis] * bytes_of(view.type);
  }
  return view;
}

void widen_channels(View& view, const Scan& s, Context& context) {
  if (!present(view) || view.type == Type::f32) return;
  const View wide = channels_like(view, s, context);
  convert(view, wide, s.b, s.T, s.H, context);
  view = wide;
}

void widen_keys(View& view, const Scan& s, Context& context) {
  if (!present(view) || view.type == Type::f32) return;
  const Size width = s.G * s.N;
  const View wide{
      context.scratch<float>(s.b * s.T * width), Type::f32, {s.T * width, width, s.N, 0, 1}};
  const auto group = [](View keys, Size g) {
    keys = shifted(keys, 2, g);
    keys.stride[2] = keys.stride[4];
    return keys;
  };
  for (Size g = 0; g < s.G; ++g) convert(group(view, g), group(wide, g), s.b, s.T, s.N, context);
  view = wide;
}

void run_slabs(const AnyScan& s, bool may_cut, Context& context) {
  const View sums = s.N > kEntries ? channels_like(s.out, s, context) : View{};
  for (Size first = 0; first < s.N; first += kEntries) {
    AnyScan slab = s;
    slab.N = std::min<Size>(kEntries, s.N - first);
    slab.B = shifted(s.B, 4, first);
    slab.C = shifted(s.C, 4, first);
    slab.selection.A = shifted(s.selection.A, 1, first);
    slab.initial.h = shifted(s.initial.h, 3, first);
    slab.final.h = shifted(s.final.h, 3, first);
    const bool last = first + slab.N == s.N;
    if (!last) slab.D = slab.z = {};
    run_prefill(slab, {sums, first > 0, !last}, may_cut, context);
  }
}

}  // namespace

void run_scan(const AnyScan& s, mc_path path, Context& context) {
  if (s.n == 0) return;
  if (s.T == 1 && !present(s.cu_seqlens)) return run_step(s, context);
  const bool may_cut = path == MC_PARALLEL;
  if (has_usual_operands(s, context)) return run_slabs(s, may_cut, context);
  AnyScan wide = s;
  for (View* view : {&wide.x, &wide.dt, &wide.z}) widen_channels(*view, s, context);
  for (View* view : {&wide.B, &wide.C}) widen_keys(*view, s, context);
  if (s.out.type != Type::f32) wide.out = channels_like(s.out, s, context);
  run_slabs(wide, may_cut, context);
  if (s.out.type != Type::f32) convert(wide.out, s.out, s.b, s.T, s.H, context);
}

}  // namespace mambacheck::impl::cuda::mamba1
