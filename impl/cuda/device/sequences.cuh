// Where a sequence's tokens are, and how sequences are cut into pieces for blocks to work on.
#pragma once

#include "cuda/device/access.cuh"

namespace mambacheck::impl::cuda {

// The tokens [begin, end) of one row of the batch.
struct Sequence {
  Size index, row, begin, end;

  __device__ bool empty() const { return begin == end; }
};

// Clamped, so that no value of cu_seqlens leads outside a tensor.
__device__ inline Size packed_boundary(const Scan& s, Size i) {
  const Size value = s.cu_seqlens.type == Type::i32 ? *address<std::int32_t>(s.cu_seqlens, i)
                                                    : *address<std::int64_t>(s.cu_seqlens, i);
  return min(max(value, Size{0}), s.T);
}

__device__ inline Sequence sequence_at(const Scan& s, Size i) {
  if (!present(s.cu_seqlens)) return {i, i, 0, s.T};
  const Size begin = packed_boundary(s, i);
  return {i, 0, begin, max(begin, packed_boundary(s, i + 1))};
}

// The last of the packed members from `low` to `high` that passes a test, by bisection.
template <class Test>
__device__ Sequence last_member(const Scan& s, Size low, Size high, Test passes) {
  while (low < high) {
    const Size middle = (low + high + 1) / 2;
    if (passes(sequence_at(s, middle))) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return sequence_at(s, low);
}

struct Piece {
  Sequence sequence;
  Size position;  // among the sequence's pieces
  Size begin, end;
  bool exists;

  __device__ bool first() const { return position == 0; }
  __device__ bool last() const { return end == sequence.end; }
};

// Cuts sequences into pieces of `length` tokens; an empty sequence has one empty piece. The host
// never reads cu_seqlens, so for a packed row it counts as many pieces as there could be, and some
// of them do not exist.
struct Pieces {
  Size length, per_row;
  Size links;  // one for each piece that has a successor
  Size slots;  // one for each piece

  Pieces(const Scan& s, Size length)
      : length(length),
        per_row(s.T == 0 ? 1 : ceil_div(s.T, length)),
        links(present(s.cu_seqlens) && per_row > 1 ? per_row : s.b * (per_row - 1)),
        slots(links + s.n) {}

  __device__ Size count(const Sequence& sequence) const {
    return max(Size{1}, ceil_div(sequence.end - sequence.begin, length));
  }

  // A piece with a successor holds exactly one token whose place in the row is a multiple of
  // `length`, and is numbered after it.
  __device__ Size first_link(const Sequence& sequence) const {
    return sequence.row * (per_row - 1) + ceil_div(sequence.begin, length);
  }

  // The same as in_slot(), for sequences that are not packed.
  __device__ Piece in_batch(const Scan& s, Size slot) const {
    const Size row = slot / per_row;
    return piece({row, row, 0, s.T}, slot - row * per_row, true);
  }

  // A packed row's slots hold the piece after each link, and then each member's first piece.
  __device__ Piece in_slot(const Scan& s, Size slot) const {
    if (!present(s.cu_seqlens)) return in_batch(s, slot);
    if (slot >= links) return piece(sequence_at(s, slot - links), 0, true);
    const Piece before = before_link(s, slot);
    return piece(before.sequence, before.position + 1, before.exists);
  }

  __device__ Piece before_link(const Scan& s, Size link) const {
    const auto starts_by = [&](const Sequence& other) { return other.begin <= link * length; };
    const Sequence sequence = present(s.cu_seqlens) ? last_member(s, 0, s.n - 1, starts_by)
                                                    : sequence_at(s, link / (per_row - 1));
    const Size position = link - first_link(sequence);
    return piece(sequence, position,
                 position >= 0 && sequence.begin + (position + 1) * length < sequence.end);
  }

 private:
  __device__ Piece piece(const Sequence& sequence, Size position, bool exists) const {
    const Size begin = sequence.begin + position * length;
    return {sequence, position, begin, min(begin + length, sequence.end), exists};
  }
};

}  // namespace mambacheck::impl::cuda
