// Runs the stages in order, and holds the last ones.
#include "cuda/device/output.cuh"
#include "cuda/scan.hpp"
#include "cuda/staged/stages.cuh"

namespace mambacheck::impl::cuda {
namespace staged {
namespace {

void store_outputs(const Scan& s, const float* parts, Context& context) {
  for_each<kWarp>(s.b * s.T * s.H, context, [=] __device__(Index index) {
    const Size h = index.take(s.H), t = index.take(s.T), row = index.rest;
    const auto y = [&](Size r, Size p) {
      const float* part = parts + token_index(s, row, t, h, r) * tiles(s.N) * s.P + p;
      float sum = load(s.D, h, p) * value_at(s, row, t, h, r, p);
      for (Size tile = 0; tile < tiles(s.N); ++tile) sum += part[tile * s.P];
      return sum;
    };
    write_output(s, row, t, h, y, [&](Size r, Size p) { return output_gain(s, row, t, h, r, p); });
  });
}

__device__ float2 last_write(const Scan& s, const Sequence& sequence, Size h, Size p, Pair pair) {
  const Token last(s, sequence.row, sequence.end - 1, h);
  float2 sum = {};
  for (Size r = 0; r < s.R; ++r) {
    const float2 key = biased_pair(s.B, s.B_bias, last, r, pair);
    const float value = value_at(s, last.row, last.t, h, r, p);
    sum = {sum.x + key.x * value, sum.y + key.y * value};
  }
  return sum;
}

// In f64: a run of steps would pile up the rounding of an f32 cosine and sine.
__device__ double2 turned_back(double2 v, double turns) {
  double sin, cos;
  sincospi(2 * turns, &sin, &cos);
  return {v.x * cos + v.y * sin, v.y * cos - v.x * sin};
}

void store_final_state(const Scan& s, const Buffers& buffers, Context& context) {
  for_each(s.n * s.H * s.P * pair_count(s), context, [=] __device__(Index index) {
    const Size j = index.take(pair_count(s));
    const float* state = buffers.state + index.rest * s.N;
    const Size p = index.take(s.P), head = index.rest, h = index.take(s.H), i = index.rest;
    const Sequence sequence = sequence_at(s, i);
    const Pair pair = pair_at(s, j);
    if (sequence.empty()) {
      for (const Size n : {pair.first, pair.second}) {
        copy_element(s.initial.h, s.final.h, i, h, p, n);
        copy_element(s.initial.write, s.final.write, i, h, p, n);
      }
      return;
    }
    const auto store_pair = [&](auto value, const View& to) {
      store(value.x, to, i, h, p, pair.first);
      if (pair.whole()) store(value.y, to, i, h, p, pair.second);
    };
    const double2 turned = {state[pair.first], state[pair.second]};
    store_pair(s.dense && j < s.S ? turned_back(turned, buffers.turns[head * s.S + j]) : turned,
               s.final.h);
    if (present(s.final.write)) store_pair(last_write(s, sequence, h, p, pair), s.final.write);
  });
}

}  // namespace
}  // namespace staged

void run_staged(const AnyScan& s, bool chunked, Context& context) {
  const Size rows = s.b * s.T * s.H * s.R;
  const bool wants_state = present(s.final.h) || present(s.final.write);
  const staged::Buffers buffers = {
      .queries = context.scratch<float>(rows * s.N),
      .keys = context.scratch<float>(rows * s.N),
      .y = context.scratch<float>(rows * staged::tiles(s.N) * s.P),
      .state = context.scratch<float>(wants_state ? s.n * s.H * s.P * s.N : 0),
      .turns = context.scratch<double>(s.n * s.H * s.S)};
  staged::turn_keys(s, buffers, context);
  (chunked ? staged::run_chunked : staged::run_recurrent)(s, buffers, context);
  staged::store_outputs(s, buffers.y, context);
  if (wants_state) staged::store_final_state(s, buffers, context);
  store_final_taps(s, buffers.turns, context);
}

}  // namespace mambacheck::impl::cuda
