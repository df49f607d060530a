// The work before and after the recurrence, which every path shares: from the caller's tensors to
// one head's operands for a few tokens, and from its results to the caller's output.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/runtime/matrix.hpp"
#include "cpu/runtime/prefetch.hpp"
#include "cpu/runtime/transfer.hpp"
#include "cpu/scan/head.hpp"
#include "cpu/scan/phase.hpp"
#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {

struct TokenRange {
  Index batch, begin, count;
  bool ends_segment;
};

// The chunk that follows so many tokens of the segment.
inline TokenRange range_at(const Segment& segment, Index done, Index most_tokens) {
  const Index count = std::min(most_tokens, segment.length - done);
  return {segment.batch, segment.begin + done, count, done + count == segment.length};
}

// A row for each token, of a tensor [b,T,H,R,*] or [b,T,G,R,*].
inline Slice tokens_of(const View& view, const TokenRange& range, Index head_or_group,
                       Index r = 0) {
  return slice(view, {range.batch, range.begin, head_or_group, r}, 1, 4);
}

inline Slice gates_of(const Scan& scan, const TokenRange& range, Index head) {
  return slice(scan.z, {range.batch, range.begin, head}, 1, 3);
}

// One row of tokens, of a tensor [b,T,H].
inline Slice series_of(const View& view, const TokenRange& range, Index head) {
  return slice(view, {range.batch, range.begin, head}, 1);
}

// Of x and out: the other profiles spread x over the ranks, and sum them for out.
inline Index stored_ranks(const Scan& scan) { return scan.dense ? scan.R : 1; }

template <class Real>
class Chunk {
 public:
  Chunk(const ScanCall& scan, Index most_tokens);

  // Moves on to other tokens. Until the next call, heads share what they can of the inputs.
  // Without C, the operands serve only to move the state.
  void select(const TokenRange& range, bool with_C = true);
  // Fills in the operands, and moves the head's angle to the last token.
  void prepare(Head<Real>& head);
  // Tells the prefetcher which tokens and head come next.
  void expect(const TokenRange& range, Index head);
  // Takes y through the skip, the norm and the gate to the output.
  void finish(const Head<Real>& head);

  [[nodiscard]] Index tokens() const { return range_.count; }
  [[nodiscard]] Index rank() const { return scan_.R; }
  [[nodiscard]] Matrix<Real> rows_of(Matrix<Real> operand, Index token, Index count = 1) const {
    return operand.row_range(token * rank(), count * rank());
  }
  [[nodiscard]] Matrix<Real> all_rows(Matrix<Real> operand) const {
    return rows_of(operand, 0, tokens());
  }
  [[nodiscard]] Matrix<Real> rank_rows(Matrix<Real> operand, Index r) const {
    return all_rows(operand).every_nth_row(r, rank());
  }
  [[nodiscard]] Index group_of(Index head) const { return head / (scan_.H / scan_.G); }
  // Mamba-2 has one tap, and the heads of a group have the very same B and C.
  [[nodiscard]] bool has_two_taps() const { return scan_.is_mamba3(); }
  [[nodiscard]] bool keys_changed() const { return keys_changed_; }
  [[nodiscard]] const Real* alpha() const { return alpha_.data; }
  [[nodiscard]] const Real* gamma() const { return gamma_.data; }
  // beta / alpha, with one more entry for the token after the chunk, or 0 if there is none.
  [[nodiscard]] const Real* tap() const { return tap_.data; }

  // What the backward pass needs besides.
  [[nodiscard]] const TokenRange& range() const { return range_; }
  [[nodiscard]] const double* dt() const { return dt_.data; }
  [[nodiscard]] const Phase<Real>& phase() const { return phase_; }
  [[nodiscard]] Matrix<Real> v() const { return v_; }

  // What the final state needs of the last token.
  [[nodiscard]] Matrix<Real> last_v() const { return v_.row_range(tokens() - 1, 1); }
  void last_unturned_B(const Head<Real>& head, Matrix<Real> to) const;

  // A row for each token and rank. B and C are turned, and a path computes y.
  Buffer<Real> B, C;  // [tokens * R, N]
  Buffer<Real> x, y;  // [tokens * R, P]
  Prefetcher prefetcher;

 private:
  void prepare_weights(Index head);
  void prepare_keys(Head<Real>& head);
  void prepare_mamba2(const Head<Real>& head);
  void prepare_values(const Head<Real>& head);
  void finish_rank(const Head<Real>& head, Index r, Matrix<Real> z);

  const ScanCall& scan_;
  TokenRange range_{};
  Index group_ = -1;  // whose B and C have been read, or -1 before the first head
  bool with_C_ = true, keys_changed_ = true;
  Phase<Real> phase_;
  Buffer<double> dt_;
  Buffer<Real> alpha_, gamma_, tap_;
  // Inputs are used where they lie if possible, and else converted into these buffers.
  Buffer<Real> B_buffer_, C_buffer_, v_buffer_, z_buffer_;
  std::vector<Matrix<Real>> group_B_, group_C_;  // [tokens,N] for each rank
  Matrix<Real> v_;                               // [tokens,P]
};

}  // namespace mambacheck::impl::cpu
