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
    line_ = row_end_ = nullptr;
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

  // Into the second level: the first is full of the present operands.
  [[gnu::always_inline]] void fetch_line() {
    if (line_ >= row_end_) [[unlikely]] {
      if (next_ == regions_.size()) return;
      Region& region = regions_[next_];
      const char* row = region.data + --region.rows * region.stride;
      line_ = row - reinterpret_cast<std::uintptr_t>(row) % kCacheLine;
      row_end_ = row + region.bytes;
      if (region.rows == 0) ++next_;
    }
    __builtin_prefetch(line_, 0, 2);
    line_ += kCacheLine;
  }

  // By default no more than arrives during one token of a scan, so that nothing waits for it.
  void fetch_some(Index bytes = 12 * Index{MC_VECTOR_BYTES}) {
    for (Index fetched = 0; fetched < bytes; fetched += kCacheLine) fetch_line();
  }

 private:
  struct Region {
    const char* data;
    Index stride, bytes, rows;
  };

  std::vector<Region> regions_;
  std::size_t next_ = 0;
  const char *line_ = nullptr, *row_end_ = nullptr;
};

}  // namespace mambacheck::impl::cpu
