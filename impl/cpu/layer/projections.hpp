// Each profile's way from a layer's input to the operands of its scan, a slab of tokens at a time.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "common/selective.hpp"
#include "cpu/runtime/matrix.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/runtime/transfer.hpp"
#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
class Projections {
 public:
  static std::unique_ptr<Projections> of_mamba3(const AnyLayer& layer, Index most_tokens);
  static std::unique_ptr<Projections> of_selective(const AnyLayer& layer, Index most_tokens);
  virtual ~Projections() = default;

  // Points the scan's per-token inputs at this object, and its output at y [tokens, out_proj's
  // columns].
  virtual void bind(Scan& scan, Matrix<Real> y) const = 0;
  // Computes those inputs from input [tokens, d], which it may overwrite.
  virtual void compute(Matrix<Real> input, std::span<const Segment> segments) = 0;
  // Does what lies between the scan and out_proj.
  virtual void finish(Matrix<Real> y) const = 0;
};

// An element of a norm or a gate takes about as long as so many multiply-adds.
inline constexpr Index kElementCost = 32;

template <class Real>
Buffer<Real> read_vector(const View& view, Index size) {
  Buffer<Real> vector(present(view) ? 1 : 0, size);
  read(slice(view, {}, 0), vector);
  return vector;
}

template <class Body>
void for_each_token(Index tokens, Index elements, const Body& body) {
  constexpr Index kBatch = 8;
  const Index threads = threads_for(tokens * elements * kElementCost);
  share_tasks(divide_up(tokens, kBatch), threads, [&](Tasks& tasks) {
    while (const auto task = tasks.next()) {
      const Index end = std::min(tokens, (*task + 1) * kBatch);
      for (Index t = *task * kBatch; t < end; ++t) body(t);
    }
  });
}

}  // namespace mambacheck::impl::cpu
