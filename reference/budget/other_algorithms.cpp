#include "reference/budget/other_algorithms.hpp"

#include "reference/budget/sizes.hpp"
#include "reference/layers.hpp"

namespace mambacheck::reference {
namespace {

using Vector = std::vector<double>;

// Smaller values would give slow subnormals.
double flushed_square(double value) { return std::abs(value) < 0x1p-250 ? 0 : value * value; }

Vector squares(std::span<const double> values) {
  return mapped(Vector(values.begin(), values.end()),
                [](double value) { return flushed_square(value); });
}

void scale(std::span<double> values, double factor) {
  for (double& value : values) value *= factor;
}

}  // namespace

void OtherAlgorithms::add_errors(const Chunk& chunk, std::span<double> y) {
  add_state_underflow(chunk, y);
  if (r_.normalised) add_state_rounding(chunk, y);
  if (r_.projected && !r_.normalised) add_own_write_rounding(chunk, y);
  if (r_.R > 1) add_earlier_scores(chunk, y);
}

// A shorter chunk sends these tokens through the state, where both it and x times decay underflow.
// A narrow state does so at every token.
void OtherAlgorithms::add_state_underflow(const Chunk& chunk, std::span<double> y) {
  const double stores = noise_.units().state > 0 ? chunk.tokens : 1;
  const double reach = stores + magnitude_sum(chunk.keys.data(), std::ssize(chunk.keys)) / r_.N;
  const double all_queries = magnitude_sum(chunk.queries.data(), std::ssize(chunk.queries));
  noise_.shift_by_underflow(y, reach * all_queries, [&] {
    Vector size(y.size());
    for (Index row = 0; row < chunk.tokens * r_.R; ++row) {
      std::fill_n(&size[row * r_.P], r_.P,
                  reach * magnitude_sum(&chunk.queries[row * r_.N], r_.N) / std::sqrt(r_.N));
    }
    return size;
  });
}

// It also rounds each element of that state. The errors of keys and scores are as large, but are
// the same for all of a row's channels, so a norm over the channels can remove those and leave
// these.
void OtherAlgorithms::add_state_rounding(const Chunk& chunk, std::span<double> y) {
  const Index R = r_.R, N = r_.N, P = r_.P;
  const Vector keys = transposed(chunk.keys.data(), N, chunk.tokens * R),
               queries = squares(chunk.queries);
  Vector h(chunk.state.begin(), chunk.state.end()), variance(y.size());
  for (Index t = 0; t < chunk.tokens; ++t) {
    scale(h, chunk.alpha[t]);
    multiply_add(transposed(&keys[t * R * N], R, N).data(), &chunk.x[t * R * P], h.data(), N, R, P);
    multiply_add(&queries[t * R * N], squares(h).data(), &variance[t * R * P], R, N, P);
  }
  const Noise::Units& u = noise_.units();
  noise_.shift(y, roots(std::move(variance)),
               u.operand + noise_.sum_of(chunk.tokens) * (u.accumulator + u.state));
}

// A projection can remove them too, though only where one token's write is nearly all of the state.
// So there the rounding of that write is enough, and costs far less.
void OtherAlgorithms::add_own_write_rounding(const Chunk& chunk, std::span<double> y) {
  const Index R = r_.R, N = r_.N, P = r_.P;
  const Vector keys = transposed(chunk.keys.data(), N, chunk.tokens * R);
  Vector variance(y.size());
  for (Index row = 0; row < chunk.tokens * R; ++row) {
    for (Index write = row / R * R; write < (row / R + 1) * R; ++write) {
      const double spread = dot(&chunk.queries[row * N], &keys[write * N], N).norm;
      for (Index p = 0; p < P; ++p)
        variance[row * P + p] += flushed_square(spread * chunk.x[write * P + p]);
    }
  }
  noise_.shift(y, roots(std::move(variance)), noise_.units().accumulator);
}

// A longer chunk rounds the scores of earlier tokens one by one. With several ranks, those errors
// remain where both the writes and the outputs cancel across ranks, and the state's errors do not.
void OtherAlgorithms::add_earlier_scores(const Chunk& chunk, std::span<double> y) {
  const Index rows = chunk.tokens * r_.R, width = r_.R * r_.P;
  if (!squared_writes_.empty()) {
    Vector size(y.size());
    multiply_add(squares(chunk.queries).data(), squared_writes_.data(), size.data(), rows, r_.N,
                 r_.P);
    size = roots(std::move(size));
    double since_start = 1;
    for (Index t = 0; t < chunk.tokens; ++t)
      scale(std::span(size).subspan(t * width, width), since_start *= chunk.alpha[t]);
    noise_.shift(y, size, noise_.units().operand);
  }

  Vector x(chunk.x.begin(), chunk.x.end());
  double to_end = 1;
  for (Index t = chunk.tokens - 1; t >= 0; to_end *= chunk.alpha[t--])
    scale(std::span(x).subspan(t * width, width), to_end);
  squared_writes_.resize(r_.N * r_.P);
  scale(squared_writes_, flushed_square(to_end));
  multiply_add(squares(chunk.keys).data(), squares(x).data(), squared_writes_.data(), r_.N, rows,
               r_.P);
}

}  // namespace mambacheck::reference
