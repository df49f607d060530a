#pragma once

#include <vector>

#include "cpu/runtime/matrix.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {

// Brings memory into the cache a little at a time, in the shadow of arithmetic. One head's rows are
// short and far apart, so the hardware does not see them coming.
class Prefetcher {
 public:
  void clear() {
    regions_.clear();
    next_ = 0;
  }

  void add(const Slice& slice, Index rows, Index columns) {
    if (slice.data == nullptr) return;
    const Index size = size_of(slice.type);
    if (slice.column_stride == 1) {
      regions_.push_back({slice.data, slice.row_stride * size, columns * size, rows});
    } else if (slice.row_stride == 1) {
      regions_.push_back({slice.data, slice.column_stride * size, rows * size, columns});
    }
  }

  // By default no more than arrives during one tile of a product, so that nothing waits for it.
  void fetch_some(Index bytes = 8 * Index{MC_VECTOR_BYTES}) {
    for (Index fetched = 0; fetched < bytes && next_ < regions_.size();) {
      Region& region = regions_[next_];
      const char* row = region.data + --region.rows * region.stride;
      for (Index i = 0; i < region.bytes; i += kCacheLine) fetch(row + i);
      fetch(row + region.bytes - 1);
      fetched += region.bytes;
      if (region.rows == 0) ++next_;
    }
  }

 private:
  struct Region {
    const char* data;
    Index stride, bytes, rows;
  };

  // Into the second level: the first is full of the present operands.
  static void fetch(const char* address) { __builtin_prefetch(address, 0, 2); }

  std::vector<Region> regions_;
  std::size_t next_ = 0;
};

}  // namespace mambacheck::impl::cpu
