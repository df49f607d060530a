// Turns a state with pending writes into an ordinary one.
#include "cuda/device/launch.cuh"
#include "cuda/scan.hpp"
#include "cuda/step/backlog.cuh"

namespace mambacheck::impl::cuda {
namespace step {
namespace {

// Each head's writes, the latest first: a turned key, then a value.
struct Expanded {
  float* rows;
  Size width, head_stride;

  __device__ float* row(Size head, int age) const {
    return rows + head * head_stride + age * width;
  }
};

template <class T>
void expand(const Scan& s, const PendingRows& pending, Expanded expanded, const Context& context) {
  const Size ages = pending.capacity + 1, pairs = s.N / 2;
  for_each(s.n * s.H * ages * (pairs + s.P), context, [=] __device__(Index index) {
    const Size j = index.take(pairs + s.P), p = j - pairs;
    const int age = index.take(ages);
    float* row = expanded.row(index.rest, age);
    const Size h = index.take(s.H), sequence = index.rest;
    const int i = count_of(*pending.ledger.at<Ledger>(sequence, h), pending) - 1 - age;
    if (i < -1) return;  // -1 is the write in the K and V states
    if (p >= 0) {
      row[s.N + p] = i < 0 ? load(s.initial.v, sequence, h, p)
                           : static_cast<float>(pending.values.at<T>(sequence, h, i)[p]);
      return;
    }
    const Columns pair(j, s.N, s.split_pairs);
    const auto both = [&](const View& view, auto... indices) {
      return float2{load(view, indices..., 0, pair.first), load(view, indices..., 0, pair.second)};
    };
    if (i < 0) return pair.put(both(s.initial.k, sequence, h), row);
    const float2 key = from_raw<T>(pending.keys.at<RawPair<T>>(sequence, h / (s.H / s.G), i)[j]) +
                       both(s.B_bias, h);
    pair.put(rotation_by<T>(j < s.S ? pending.phases.at<float>(sequence, h, i)[j] : 0)(key), row);
  });
}

void fold(const Scan& s, const PendingRows& pending, Expanded expanded, float* folded,
          const Context& context) {
  for_each(s.n * s.H * s.P * s.N, context, [=] __device__(Index index) {
    float& result = folded[index.rest];
    const Size n = index.take(s.N), p = index.take(s.P), head = index.rest;
    const Size h = index.take(s.H), sequence = index.rest;
    const Ledger& ledger = *pending.ledger.at<Ledger>(sequence, h);
    const int count = count_of(ledger, pending);
    const float factor = load_or(1.f, s.mimo_x, h, 0, p);
    float sum = decay_of(ledger) * load(s.initial.h, sequence, h, p, n);
    for (int i = 0; i <= count; ++i) {
      const float* row = expanded.row(head, count - i);
      sum += row[n] * (row[s.N + p] * factor * ledger.weights[i]);
    }
    result = sum;
  });
}

}  // namespace
}  // namespace step

State fold_pending(const Scan& s, const View& writes, Context& context) {
  const step::PendingRows pending = step::pending_rows(s, writes, context.operand);
  const Size width = s.N + s.P, head_stride = (pending.capacity + 1) * width;
  const step::Expanded expanded{context.scratch<float>(s.n * s.H * head_stride), width,
                                head_stride};
  float* folded = context.scratch<float>(s.n * s.H * s.P * s.N);
  with_type(context.operand, [&]<class T>(T) { step::expand<T>(s, pending, expanded, context); });
  step::fold(s, pending, expanded, folded, context);
  State state = s.initial;
  state.h = {folded, Type::f32, {s.H * s.P * s.N, s.P * s.N, s.N, 1}};
  state.k = {expanded.rows, Type::f32, {s.H * head_stride, head_stride, 0, 1}};
  state.v = {expanded.rows + s.N, Type::f32, {s.H * head_stride, head_stride, 1}};
  return state;
}

}  // namespace mambacheck::impl::cuda
