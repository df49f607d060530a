// Roundings that a kernel with longer or shorter chunks has, and that the noisy scan's own steps do
// not stand for.
#pragma once

#include "reference/budget/noise.hpp"

namespace mambacheck::reference {

// One chunk of the noisy scan, in the turned frame. A row is one rank of one token.
struct Chunk {
  Index tokens;
  std::span<const double> queries;  // [rows, N]
  std::span<const double> keys;     // [N, rows], with their weights
  std::span<const double> x;        // [rows, P]
  std::span<const double> alpha;    // [tokens]
  std::span<const double> state;    // [N,P], before the chunk
};

class OtherAlgorithms {
 public:
  OtherAlgorithms(const Recurrence<double>& r, Noise& noise) : r_(r), noise_(noise) {}

  // To the chunk's y [rows, P]. Chunks come in order.
  void add_errors(const Chunk& chunk, std::span<double> y);

 private:
  void add_state_underflow(const Chunk& chunk, std::span<double> y);
  void add_state_rounding(const Chunk& chunk, std::span<double> y);
  void add_own_write_rounding(const Chunk& chunk, std::span<double> y);
  void add_earlier_scores(const Chunk& chunk, std::span<double> y);

  const Recurrence<double>& r_;
  Noise& noise_;
  std::vector<double> squared_writes_;  // [N,P], decayed to the chunk's start
};

}  // namespace mambacheck::reference
