#include "cuda/step/job.hpp"

#include <utility>

#include "common/bind.hpp"
#include "cuda/pending.hpp"

namespace mambacheck::impl::cuda::step {
namespace {

constexpr int kNone = -1;

// Which of a View's axes are those of Rows.
struct Axes {
  int sequence, head, rank, along;
};

constexpr Axes kOfRankedToken = {0, 2, 3, 4}, kOfToken = {0, 2, kNone, 3};
constexpr Axes kOfParameter = {kNone, 0, 1, 2}, kOfRankedState = {0, 1, 2, 3};
constexpr Axes kOfState = {0, 1, kNone, 2}, kOfHead = {kNone, 0, kNone, 1};

// Remembers whether every View could be narrowed.
struct Narrower {
  bool usual = true;

  unsigned bytes(Size count) {
    usual = usual && std::in_range<unsigned>(count);
    return static_cast<unsigned>(count);
  }

  Rows operator()(const View& view, Type type, Axes axes, Size length) {
    if (!present(view)) return {};
    usual = usual && view.type == type && (length <= 1 || view.stride[axes.along] == 1);
    const auto stride = [&](int axis) {
      return axis == kNone ? 0 : bytes(view.stride[axis] * bytes_of(type));
    };
    return {static_cast<std::byte*>(view.data), stride(axes.sequence), stride(axes.head),
            stride(axes.rank)};
  }

  StateRows operator()(const State& state, const Scan& s, Type operand) {
    usual = usual && absent_or_has_runs(state.h, Type::f32, 3, 4);
    usual = usual && (!present(state.h) || s.P == 1 || state.h.stride[2] == s.N);
    const bool wide = state.angle.type == Type::f64;
    return {(*this)(state.h, Type::f32, {0, 1, kNone, 3}, s.N),
            (*this)(state.angle, wide ? Type::f64 : Type::f32, kOfState, s.S),
            (*this)(state.k, Type::f32, kOfRankedState, s.N),
            (*this)(state.v, operand, kOfState, s.P), wide};
  }
};

Offsets offsets_for(int N, int P, int R, int writes, bool staged) {
  Offsets at{};
  at.pitch = static_cast<int>(ceil_div(P, 4) * 4);
  at.keys = staged ? P * N : 0;
  at.values = at.keys + writes * N;
  at.queries = at.values + writes * at.pitch;
  at.y = at.queries + R * N;
  at.gains = at.y + R * at.pitch;
  at.scores = at.gains + R * at.pitch;
  at.end = at.scores + writes + 2;
  return at;
}

}  // namespace

// A sequence's ledgers come first, and then its writes, each with the heads side by side: device
// memory takes scattered writes slowly.
PendingRows pending_rows(const Scan& s, const View& writes, Type operand) {
  Narrower narrow;
  const Rows whole = narrow(writes, Type::f32, {0, kNone, kNone, 3}, 1);
  const Size width = bytes_of(operand), ledgers = s.H * Size{sizeof(Ledger)};
  const Size keys = s.G * s.N * width, values = s.H * s.P * width,
             phases = s.H * ceil_div(s.S, 2) * 8;
  const Size write_bytes = keys + values + phases, room = s.H * kPendingRows * (s.N + s.P) * 4;
  narrow.bytes(room);
  const auto part = [&](Size offset, Size head_bytes) {
    return Rows{whole.data + offset, whole.sequence_bytes, narrow.bytes(head_bytes),
                narrow.bytes(write_bytes)};
  };
  const PendingRows rows{
      part(0, sizeof(Ledger)), part(ledgers, keys / s.G), part(ledgers + keys, values / s.H),
      part(ledgers + keys + values, phases / s.H),
      static_cast<int>(std::min<Size>(kMostPending, (room - ledgers) / write_bytes))};
  if (!narrow.usual)
    throw Refusal(MC_UNSUPPORTED, "pending writes need a positive stride, below 4 GiB");
  return rows;
}

std::optional<Job> make_job(const AnyScan& s, const View& writes, const Context& context) {
  const Size most_floats = context.device.shared_bytes / 4;
  if (s.dense || s.R > kMostRanks || s.N % 4 != 0 || s.P * s.N > most_floats ||
      !std::in_range<int>(s.n * s.H))
    return {};
  const auto small = [](Size size) { return static_cast<int>(size); };
  if ((present(writes) || s.R > 1) && s.N > kThreads) return {};
  const Type operand = context.operand;
  Narrower narrow;
  const auto either = [&](const View& view, Axes axes) {
    const Type type = view.type == operand ? operand : Type::f32;
    return EitherType{narrow(view, type, axes, 1),
                      narrow.bytes(view.stride[axes.along] * bytes_of(type)),
                      present(view) && type != Type::f32};
  };
  const auto factor = [&](const View& view) { return narrow(view, Type::f32, kOfParameter, s.P); };
  const PendingRows pending = present(writes) ? pending_rows(s, writes, operand) : PendingRows{};
  const Size blocks = s.n * s.H;
  const Job job{
      .H = small(s.H),
      .heads_in_group = small(s.H / s.G),
      .N = small(s.N),
      .P = small(s.P),
      .R = small(s.R),
      .S = small(s.S),
      .split_pairs = s.split_pairs,
      .A_is_log = s.selection.A_is_log,
      .x = narrow(s.x, operand, kOfRankedToken, s.P),
      .z = narrow(s.z, operand, kOfToken, s.P),
      .out = narrow(s.out, operand, kOfRankedToken, s.P),
      .B = narrow(s.B, operand, kOfRankedToken, s.N),
      .C = narrow(s.C, operand, kOfRankedToken, s.N),
      .lam = narrow(s.lam, operand, kOfToken, 1),
      .angle = narrow(s.angle, operand, kOfToken, s.S),
      .B_bias = narrow(s.B_bias, Type::f32, kOfParameter, s.N),
      .C_bias = narrow(s.C_bias, Type::f32, kOfParameter, s.N),
      .adt = narrow(s.adt, Type::f32, kOfToken, 1),
      .mimo_x = factor(s.mimo_x),
      .mimo_z = factor(s.mimo_z),
      .mimo_out = factor(s.mimo_out),
      .norm = narrow(s.norm, Type::f32, kOfHead, s.P),
      .dt = either(s.dt, kOfToken),
      .D = either(s.D, kOfHead),
      .A = either(s.selection.A, kOfHead),
      .dt_bias = either(s.selection.dt_bias, kOfHead),
      .eps = s.eps,
      .initial = narrow(s.initial, s, operand),
      .final = narrow(s.final, s, operand),
      .pending = pending,
      .offsets = offsets_for(small(s.N), small(s.P), small(s.R), small(2 * s.R) + pending.capacity,
                             !present(writes)),
      .prefetching_blocks = present(s.initial.h) ? context.device.multiprocessors * 3U / 2 : 0,
      // The blocks of a next kernel that about fills the GPU would crowd onto the first free
      // places.
      .admits_later_work = blocks <= context.device.multiprocessors ||
                           blocks > 16 * Size{context.device.multiprocessors}};
  if (!narrow.usual || job.offsets.end > most_floats) return {};
  return job;
}

}  // namespace mambacheck::impl::cuda::step
