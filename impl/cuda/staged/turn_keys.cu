// Sums the phase in f64, piece by piece, and turns the keys and queries by it.
#include "cuda/staged/stages.cuh"

namespace mambacheck::impl::cuda::staged {
namespace {

constexpr Size kPieceLength = 64;

// sums [slots,H,S] gets what each piece adds to the phase.
void sum_pieces(const Scan& s, const Pieces& pieces, double* sums, Context& context) {
  for_each(pieces.slots * s.H * s.S, context, [=] __device__(Index index) {
    double& result = sums[index.rest];
    const Size j = index.take(s.S), h = index.take(s.H);
    const Piece piece = pieces.in_slot(s, index.rest);
    if (!piece.exists) return;
    double sum = 0;
    for (Size t = piece.begin; t < piece.end; ++t)
      sum += token_turns(s, piece.sequence.row, t, h, j);
    result = sum;
  });
}

// Replaces each sum by the phase at its piece's start.
void chain_pieces(const Scan& s, const Pieces& pieces, double* sums, double* ends,
                  Context& context) {
  for_each(s.n * s.H * s.S, context, [=] __device__(Index index) {
    double& end = ends[index.rest];
    const Size j = index.take(s.S), h = index.take(s.H);
    const Sequence sequence = sequence_at(s, index.rest);
    double turns = initial_turns(s, sequence.index, h, j);
    double* slot = sums + (pieces.first_slot(s, sequence) * s.H + h) * s.S + j;
    for (Size left = pieces.count(sequence); left > 0; --left, slot += s.H * s.S) {
      const double sum = *slot;
      *slot = turns;
      turns = wrapped(turns + sum);
    }
    end = turns;
  });
}

}  // namespace

void turn_keys(const Scan& s, const Buffers& buffers, Context& context) {
  const Pieces pieces(s, kPieceLength);
  double* starts = context.scratch<double>(pieces.slots * s.H * s.S);
  sum_pieces(s, pieces, starts, context);
  chain_pieces(s, pieces, starts, buffers.turns, context);
  for_each(pieces.slots * s.H * pair_count(s), context, [=] __device__(Index index) {
    const Size j = index.take(pair_count(s)), head = index.rest, h = index.take(s.H);
    const Piece piece = pieces.in_slot(s, index.rest);
    if (!piece.exists) return;
    const Pair pair = pair_at(s, j);
    double turns = j < s.S ? starts[head * s.S + j] : 0;
    for (Token at(s, piece.sequence.row, piece.begin, h); at.t < piece.end; ++at.t) {
      if (j < s.S) turns += token_turns(s, at.row, at.t, h, j);
      const Rotation turn = Rotation::by(turns);
      for (Size r = 0; r < s.R; ++r) {
        const float2 query = biased_pair(s.C, s.C_bias, at, r, pair);
        const float2 key = biased_pair(s.B, s.B_bias, at, r, pair);
        const Size first = token_index(s, at.row, at.t, h, r) * s.N;
        put(turn(query), buffers.queries + first, pair);
        put(turn(key), buffers.keys + first, pair);
      }
    }
  });
}

}  // namespace mambacheck::impl::cuda::staged
