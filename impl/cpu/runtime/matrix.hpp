// Row-major matrices of the type that the kernels compute in.
#pragma once

#include <cstdint>
#include <memory>

namespace mambacheck::impl::cpu {

using Index = std::int64_t;

template <class T>
inline constexpr Index kLanes = MC_VECTOR_BYTES / sizeof(T);
inline constexpr Index kCacheLine = 64;

constexpr Index divide_up(Index size, Index step) { return (size + step - 1) / step; }
constexpr Index round_up(Index size, Index step) { return divide_up(size, step) * step; }

// Does not own its elements.
template <class T>
struct Matrix {
  T* data = nullptr;
  Index rows = 0, columns = 0, stride = 0;

  T* operator[](Index row) const { return data + row * stride; }
  [[nodiscard]] Matrix row_range(Index first, Index count) const {
    return {(*this)[first], count, columns, stride};
  }
  [[nodiscard]] Matrix column_range(Index first, Index count) const {
    return {data + first, rows, count, stride};
  }
  [[nodiscard]] Matrix upside_down() const { return {(*this)[rows - 1], rows, columns, -stride}; }
  [[nodiscard]] Matrix every_nth_row(Index first, Index step) const {
    return {(*this)[first], rows / step, columns, stride * step};
  }
};

// Owns its elements, which start out unset. Each row is padded to whole vectors, of floats even if
// it holds doubles, so that loops need no tails; what they compute there never reaches a result.
template <class T>
class Buffer : public Matrix<T> {
 public:
  Buffer(Index rows, Index columns)
      : Matrix<T>{nullptr, rows, columns, round_up(columns, kLanes<float>)} {
    if (rows == 0 || columns == 0) return;
    // Aligned by hand, since the aligned allocator is several times slower on small blocks.
    std::size_t space = rows * this->stride * sizeof(T) + kCacheLine;
    memory_ = std::make_unique_for_overwrite<char[]>(space);
    void* start = memory_.get();
    this->data = static_cast<T*>(std::align(kCacheLine, space - kCacheLine, start, space));
  }

 private:
  std::unique_ptr<char[]> memory_;
};

}  // namespace mambacheck::impl::cpu
