#include "cuda/device/launch.cuh"
#include "cuda/device/token.cuh"
#include "cuda/scan.hpp"

namespace mambacheck::impl::cuda {
namespace {

__device__ void pass_on_pair(const Scan& s, Size sequence, Size h, Size j) {
  if (j < s.S) copy_element(s.initial.angle, s.final.angle, sequence, h, j);
  const Pair pair = pair_at(s, j);
  for (Size r = 0; r < s.R; ++r) {
    copy_element(s.initial.k, s.final.k, sequence, h, r, pair.first);
    copy_element(s.initial.k, s.final.k, sequence, h, r, pair.second);
  }
}

__device__ void store_pair(const Scan& s, const Sequence& sequence, Size h, Size j, double turns) {
  if (j < s.S) store(to_radians(turns), s.final.angle, sequence.index, h, j);
  const Token last(s, sequence.row, sequence.end - 1, h);
  const Rotation turn = Rotation::by(turns);
  const Pair pair = pair_at(s, j);
  for (Size r = 0; r < s.R; ++r) {
    const float2 key = turn(biased_pair(s.B, s.B_bias, last, r, pair));
    store(key.x, s.final.k, sequence.index, h, r, pair.first);
    if (pair.whole()) store(key.y, s.final.k, sequence.index, h, r, pair.second);
  }
}

}  // namespace

void store_final_taps(const Scan& s, const double* turns, Context& context) {
  if (!present(s.final.k)) return;
  const Size pairs = pair_count(s);
  for_each(s.n * s.H * (pairs + s.P), context, [=] __device__(Index index) {
    const Size j = index.take(pairs + s.P), p = j - pairs, head = index.rest, h = index.take(s.H);
    const Sequence sequence = sequence_at(s, index.rest);
    if (j < pairs && sequence.empty()) {
      pass_on_pair(s, sequence.index, h, j);
    } else if (j < pairs) {
      store_pair(s, sequence, h, j, j < s.S ? turns[head * s.S + j] : 0);
    } else if (sequence.empty()) {
      copy_element(s.initial.v, s.final.v, sequence.index, h, p);
    } else {
      const double last = load<double>(s.x, sequence.row, sequence.end - 1, h, 0, p);
      store(last, s.final.v, sequence.index, h, p);
    }
  });
}

}  // namespace mambacheck::impl::cuda
