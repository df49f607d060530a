#include "cpu/layer/convolution.hpp"

#include <algorithm>

#include "cpu/layer/projections.hpp"
#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {
namespace {

constexpr Index kBlockChannels = 256;

// Some channels of every segment.
template <class Real>
class Filter {
 public:
  Filter(const Convolution& conv, Index first, Index count)
      : first_(first),
        weights_(conv.K, count),
        bias_(1, count),
        sum_(1, count),
        before_(conv.K - 1, count),
        after_(conv.K - 1, count) {
    read(slice(conv.weight, {first}, 1, 0), weights_);
    read(slice(conv.bias, {first}, 0), bias_);
  }

  void apply(const Segment& segment, Matrix<Real> rows) {
    const Index count = rows.columns, kept = before_.rows;
    const auto input = [&](Index t) -> const Real* { return t < 0 ? before_[kept + t] : rows[t]; };
    read(history(segment.initial), before_);
    for (Index k = 0; k < kept; ++k) std::copy_n(input(rows.rows - kept + k), count, after_[k]);
    write(after_, history(segment.final));

    // From the last token back, so that each input is overwritten after its last use.
    Real* sum = sum_.data;
    for (Index t = rows.rows - 1; t >= 0; --t) {
      const Real* so_far = bias_.data;
      for (Index k = 0; k < kept; ++k) {
        const Real* weights = weights_[k];
        const Real* earlier = input(t - kept + k);
        for_lanes(count, [=](Index c) { sum[c] = so_far[c] + weights[c] * earlier[c]; });
        so_far = sum;
      }
      const Real* weights = weights_[kept];
      Real* row = rows[t];
      for_lanes(count, [=](Index c) { row[c] = silu(so_far[c] + weights[c] * row[c]); });
    }
  }

 private:
  [[nodiscard]] Slice history(StateRef state) const {
    return slice(*state.conv, {state.index, 0, first_}, 1, 2);
  }

  Index first_;
  Buffer<Real> weights_, bias_, sum_;
  Buffer<Real> before_, after_;  // [K-1, channels]
};

}  // namespace

template <class Real>
void convolve(const Convolution& conv, std::span<const Segment> segments, Matrix<Real> rows) {
  const Index threads = threads_for(rows.rows * conv.channels * kElementCost);
  share_tasks(divide_up(conv.channels, kBlockChannels), threads, [&](Tasks& tasks) {
    while (const auto task = tasks.next()) {
      const Index first = *task * kBlockChannels;
      const Index count = std::min(kBlockChannels, conv.channels - first);
      Filter<Real> filter(conv, first, count);
      for (const Segment& segment : segments) {
        filter.apply(segment,
                     rows.row_range(segment.begin, segment.length).column_range(first, count));
      }
    }
  });
}

template void convolve(const Convolution&, std::span<const Segment>, Matrix<float>);
template void convolve(const Convolution&, std::span<const Segment>, Matrix<double>);

}  // namespace mambacheck::impl::cpu
