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

struct Piece {
  Sequence sequence;
  Size begin, end;
  bool exists;

  __device__ bool first() const { return begin == sequence.begin; }
  __device__ bool last() const { return end == sequence.end; }
};

// Gives each piece of `length` tokens a slot; an empty sequence has one empty piece. The host never
// reads cu_seqlens, so a packed row gets as many slots as it could need, and some stay unused.
struct Pieces {
  Size length, per_row, slots;

  Pieces(const Scan& s, Size length)
      : length(length),
        per_row(s.T == 0 ? 1 : ceil_div(s.T, length)),
        slots(present(s.cu_seqlens) ? s.T / length + s.n : s.n * per_row) {}

  __device__ Size count(const Sequence& sequence) const {
    return max(Size{1}, ceil_div(sequence.end - sequence.begin, length));
  }

  __device__ Size first_slot(const Scan& s, const Sequence& sequence) const {
    return present(s.cu_seqlens) ? sequence.begin / length + sequence.index
                                 : sequence.index * per_row;
  }

  __device__ Piece at(const Scan& s, Size slot) const {
    const Sequence sequence = sequence_at(s, owner(s, slot));
    const Size position = slot - first_slot(s, sequence);
    const Size begin = sequence.begin + position * length;
    return {sequence, begin, min(begin + length, sequence.end),
            position >= 0 && position < count(sequence)};
  }

 private:
  __device__ Size owner(const Scan& s, Size slot) const {
    if (!present(s.cu_seqlens)) return slot / per_row;
    Size low = max(Size{0}, slot - (slots - s.n)), high = min(slot, s.n - 1);
    while (low < high) {
      const Size middle = (low + high + 1) / 2;
      if (first_slot(s, sequence_at(s, middle)) <= slot) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return low;
  }
};

}  // namespace mambacheck::impl::cuda
