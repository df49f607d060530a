// A step as its kernel sees it. A block lives for microseconds, and with Views most of its
// instructions would find addresses. So types are fixed, rows contiguous, and strides 32 bits wide.
#pragma once

#include <cstddef>
#include <optional>

#include "common/selective.hpp"
#include "cuda/layout.hpp"

namespace mambacheck::impl::cuda::step {

constexpr int kThreads = 128;
constexpr int kMostRanks = 4;
constexpr int kMostPending = 11;  // more would cost as much to read as they save

// A contiguous row for each sequence, head (or group) and rank (or pending write).
struct Rows {
  std::byte* data = nullptr;  // null if the tensor is absent
  unsigned sequence_bytes = 0, head_bytes = 0, rank_bytes = 0;

  __host__ __device__ explicit operator bool() const { return data != nullptr; }

  template <class T>
  __device__ T* at(unsigned sequence, unsigned head, unsigned rank = 0) const {
    return reinterpret_cast<T*>(data + std::size_t{sequence} * sequence_bytes +
                                std::size_t{head} * head_bytes + std::size_t{rank} * rank_bytes);
  }
};

// A number for each head or channel, in f32 or in the operands' type.
struct EitherType {
  Rows rows;
  unsigned channel_bytes = 0;
  bool narrow = false;
};

// With pending writes, the true state is
//     decay * stored + weights[0] * (the write in the K and V states) + sum_i weights[1 + i] *
//     write_i.
// All zeros say that nothing is pending.
struct alignas(16) Ledger {
  unsigned count;
  float decay;
  float weights[1 + kMostPending];
};

// A step's time is its traffic, so a write is kept as it arrived, in the operands' type, with its
// phase in f32 turns. Its key is then the same for a whole group, and is stored once.
struct PendingRows {
  Rows ledger, keys, values, phases;  // a key has the two halves of each pair side by side
  int capacity = 0;
};

struct StateRows {
  Rows h, angle, k, v;
  bool wide_angle = false;  // f64, or else f32
};

// Where a block's arrays begin in its shared memory, in floats. The state is first.
struct Offsets {
  int pitch;  // of the arrays along P
  int keys, values, queries, y, gains, scores, end;
};

struct Job {
  int H, heads_in_group, N, P, R, S;
  bool split_pairs, A_is_log;
  Rows x, z, out, B, C, lam, angle;                          // in the operands' type
  Rows B_bias, C_bias, adt, mimo_x, mimo_z, mimo_out, norm;  // in f32
  EitherType dt, D, A, dt_bias;                              // the last two are Mamba-2's
  double eps;
  StateRows initial, final;
  PendingRows pending;
  Offsets offsets;
  // So that device memory stays busy from one kernel to the next.
  unsigned prefetching_blocks;
  bool admits_later_work;
};

// Null unless the sizes, types and strides are the usual ones. `writes` may be absent.
std::optional<Job> make_job(const AnyScan& scan, const View& writes, const Context& context);

// Throws a Refusal if the strides are too large.
PendingRows pending_rows(const Scan& scan, const View& writes, Type operand);

}  // namespace mambacheck::impl::cuda::step
