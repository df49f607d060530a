#include "cpu/scan/state.hpp"

#include <cmath>
#include <numbers>

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/tiles.hpp"
#include "cpu/runtime/transfer.hpp"
#include "cpu/scan/phase.hpp"

namespace mambacheck::impl::cpu {
namespace {

// One head's part of each state tensor.
struct Slices {
  Slices(StateRef state, Index head)
      : h(slice(state.tensors->h, {state.index, head}, 3, 2)),
        write(slice(state.tensors->write, {state.index, head}, 3, 2)),
        angle(slice(state.tensors->angle, {state.index, head}, 2)),
        k(slice(state.tensors->k, {state.index, head}, 2, 3)),
        v(slice(state.tensors->v, {state.index, head}, 2)) {}

  Slice h, write;  // [N,P]
  Slice angle, k, v;
};

// A dense state is stored unturned. This is done in f64: stepping does it at every token, where
// the rounding of an f32 cosine and sine would pile up.
template <class Real>
void turn_back(Head<Real>& head) {
  for (Index k = 0; k < head.angle.columns; ++k) {
    const Turn<double> turn = turn_of<double>(head.angle.data[k]);
    Real* first = head.h[2 * k];
    Real* second = head.h[2 * k + 1];
    for_lanes(head.h.columns, [=](Index p) {
      const double a = first[p], b = second[p];
      first[p] = static_cast<Real>(a * turn.cos + b * turn.sin);
      second[p] = static_cast<Real>(b * turn.cos - a * turn.sin);
    });
  }
}

}  // namespace

template <class Real>
StateTransfer<Real>::StateTransfer(const Scan& scan)
    : scan_(scan),
      B_(scan.R, scan.N),
      v_(1, scan.P),
      x_(scan.R, scan.P),
      write_(scan.dense ? scan.N : 0, scan.P) {}

template <class Real>
void StateTransfer<Real>::read_angle(StateRef from, Head<Real>& head) const {
  read(Slices(from, head.index).angle, head.angle);
  for (double& angle : std::span(head.angle.data, scan_.S)) {
    if (std::abs(angle) > std::numbers::pi) angle = wrap_exactly(angle);
  }
}

template <class Real>
void StateTransfer<Real>::read_h(StateRef from, Real tap, Head<Real>& head) {
  const Slices state(from, head.index);
  read(state.h, head.h);
  if (state.write.data != nullptr) {
    read(state.write, write_);
    Real* h = head.h.data;
    const Real* write = write_.data;
    for_lanes(scan_.N * write_.stride, [=](Index i) { h[i] += tap * write[i]; });
  } else if (state.k.data != nullptr) {
    read(state.k, B_);
    read(state.v, v_);
    head.spread_over_ranks(v_.data, x_);
    scale_rows(x_, tap, x_);
    const Real one = 1;
    multiply(transposed(B_), x_, head.h, {head.h, &one});
  }
}

template <class Real>
void StateTransfer<Real>::write_all(const Chunk<Real>& chunk, Head<Real>& head, StateRef to) {
  const Slices state(to, head.index);
  const Index last = chunk.tokens() - 1;
  if (scan_.dense && state.h.data != nullptr) turn_back(head);
  write(head.h, state.h);
  write(head.angle, state.angle);
  write(chunk.rows_of(chunk.B, last), state.k);
  write(chunk.last_v(), state.v);
  if (state.write.data != nullptr) {
    chunk.last_unturned_B(head, B_);
    multiply(transposed(B_), chunk.rows_of(chunk.x, last), write_);
    write(write_, state.write);
  }
}

void copy_state(const Scan& scan, Index head, StateRef from, StateRef to) {
  const auto copy = [&](Slice Slices::*member, Index rows, Index columns) {
    const Slice target = Slices(to, head).*member;
    if (target.data == nullptr) return;
    const Buffer<double> values(rows, columns);
    read(Slices(from, head).*member, values);
    write(values, target);
  };
  copy(&Slices::h, scan.N, scan.P);
  copy(&Slices::write, scan.N, scan.P);
  copy(&Slices::angle, 1, scan.S);
  copy(&Slices::k, scan.R, scan.N);
  copy(&Slices::v, 1, scan.P);
}

template class StateTransfer<float>;
template class StateTransfer<double>;

}  // namespace mambacheck::impl::cpu
