#include "cpu/scan/mamba1.hpp"

#include <algorithm>
#include <numbers>

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/power_of_two.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/runtime/prefetch.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/runtime/transfer.hpp"
#include "cpu/scan/state.hpp"

namespace mambacheck::impl::cpu {
namespace {

// A block of channels is so many vectors, and goes through so many tokens at a time.
constexpr int kVectors = 4;
constexpr Index kTokens = 64;
// An entry of the state takes about as long as so many multiply-adds.
constexpr Index kEntryCost = 16;

// Consecutive channels of one group. Every matrix has a column for each, but B and C.
template <class Real>
class ChannelBlock {
 public:
  static constexpr Index kChannels = kVectors * kLanes<Real>;

  ChannelBlock(const ScanCall& scan, Index longest)
      : scan_(scan),
        rates_(scan.N, kChannels),
        h_(scan.N, kChannels),
        bias_(1, kChannels),
        skip_(1, kChannels),
        dt_(std::min(kTokens, longest), kChannels),
        u_(dt_.rows, kChannels),
        z_(dt_.rows, kChannels),
        B_(dt_.rows, scan.N),
        C_(dt_.rows, scan.N) {}

  void run(const Segment& segment, Index first, Index count) {
    first_ = first, count_ = count;
    read_parameters();
    read(state_of(segment.initial), used(h_));
    const Index end = segment.begin + segment.length;
    for (Index begin = segment.begin; begin < end; begin += kTokens) {
      const Index tokens = std::min(kTokens, end - begin);
      expect(segment.batch, begin + tokens, std::min(kTokens, end - begin - tokens));
      advance(segment.batch, begin, tokens);
    }
    write(used(h_), state_of(segment.final));
  }

 private:
  [[nodiscard]] Matrix<Real> used(Matrix<Real> matrix) const {
    return matrix.column_range(0, count_);
  }
  [[nodiscard]] Slice state_of(StateRef state) const {
    return slice(state.tensors->h, {state.index, first_}, 3, 1);
  }
  [[nodiscard]] Slice channels_of(const View& view, Index batch, Index begin) const {
    return slice(view, {batch, begin, first_}, 1, 2);
  }
  [[nodiscard]] Slice keys_of(const View& view, Index batch, Index begin) const {
    return slice(view, {batch, begin, first_ / (scan_.H / scan_.G)}, 1, 4);
  }

  void read_parameters() {
    read(slice(scan_.selection.dt_bias, {first_}, 0), used(bias_));
    read(slice(scan_.D, {first_}, 0), used(skip_));
    read(slice(scan_.selection.A, {first_}, 1, 0), used(rates_));
    Real* rates = rates_.data;
    const Index size = scan_.N * kChannels;
    if (scan_.selection.A_is_log) {
      for_padded<Real>(size, [=](Index i) { rates[i] = -exponential(rates[i]); });
    }
    // In two parts, as the rounding of one constant would slow or speed every decay alike.
    constexpr Real kHigh = std::numbers::log2e_v<Real>;
    constexpr auto kLow = static_cast<Real>(std::numbers::log2e_v<long double> - kHigh);
    for_padded<Real>(size, [=](Index i) {
      const Real low = std::abs(rates[i]) < 0x1p100F ? rates[i] * kLow : 0;
      rates[i] = rates[i] * kHigh + low;
    });
  }

  void expect(Index batch, Index begin, Index tokens) {
    prefetcher_.clear();
    if (tokens == 0) return;
    for (const View* view : {&scan_.dt, &scan_.x, &scan_.z, &scan_.out}) {
      prefetcher_.add(channels_of(*view, batch, begin), tokens, count_);
    }
  }

  void advance(Index batch, Index begin, Index tokens) {
    const auto read_channels = [&](const View& view, Matrix<Real> to) {
      read(channels_of(view, batch, begin), used(to.row_range(0, tokens)));
    };
    read_channels(scan_.dt, dt_);
    read_channels(scan_.x, u_);
    if (present(scan_.z)) read_channels(scan_.z, z_);
    read(keys_of(scan_.B, batch, begin), B_.row_range(0, tokens));
    read(keys_of(scan_.C, batch, begin), C_.row_range(0, tokens));

    const Real* bias = bias_.data;
    for (Index t = 0; t < tokens; ++t) {
      Real* dt = dt_[t];
      for_padded<Real>(count_, [=](Index c) { dt[c] = softplus(dt[c] + bias[c]); });
    }
    for (Index t = 0; t < tokens; ++t) {
      prefetcher_.fetch_some(4 * kChannels * sizeof(Real));
      if (count_ > kChannels / 2) {
        step<kVectors>(t);
      } else {
        step<kVectors / 2>(t);
      }
    }
    for (Index t = 0; present(scan_.z) && t < tokens; ++t) {
      const Real* z = z_[t];
      Real* y = u_[t];
      for_padded<Real>(count_, [=](Index c) { y[c] *= silu(z[c]); });
    }
    write(used(u_.row_range(0, tokens)), channels_of(scan_.out, batch, begin));
  }

  // Moves h past a token, whose u it replaces by y + D * u.
  template <int Vectors>
  [[gnu::always_inline]] void step(Index t) {
    const Real* B = B_[t];
    const Real* C = C_[t];
    const Real* rates = rates_.data;
    Real* h = h_.data;
    Real* u = u_[t];
    Pack<Real> dt[Vectors], input[Vectors], y[Vectors] = {};
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) dt[j] = load(dt_[t], j), input[j] = dt[j] * load(u, j);

    for (Index n = 0, N = scan_.N; n < N; ++n, rates += kChannels, h += kChannels) {
      const Real b = B[n], c = C[n];
      Pack<Real> decays[Vectors];
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) decays[j] = dt[j] * load(rates, j);
      raise_two<Real>(decays);
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) {
        const Pack<Real> next = decays[j] * load(h, j) + b * input[j];
        store(next, h, j);
        y[j] += c * next;
      }
    }
    const Real* skip = present(scan_.D) ? skip_.data : nullptr;
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j)
      store(skip != nullptr ? y[j] + load(skip, j) * load(u, j) : y[j], u, j);
  }

  const ScanCall& scan_;
  Index first_ = 0, count_ = 0;
  Buffer<Real> rates_, h_;  // [N,*]. A decay is 2^(rate * dt).
  Buffer<Real> bias_, skip_;
  Buffer<Real> dt_, u_, z_, B_, C_;  // a row for each token
  Prefetcher prefetcher_;
};

}  // namespace

template <class Real>
void run_mamba1_scan(const ScanCall& scan, std::span<const Segment> segments) {
  constexpr Index kChannels = ChannelBlock<Real>::kChannels;
  Index longest = 1, tokens = 0;
  for (const Segment& segment : segments) {
    longest = std::max(longest, segment.length);
    tokens += segment.length + 1;
  }
  const Index width = scan.H / scan.G, in_group = divide_up(width, kChannels);
  const Index blocks = scan.G * in_group;
  const Index threads = threads_for(tokens * scan.H * scan.N * kEntryCost);

  share_tasks(std::ssize(segments) * blocks, threads, [&](Tasks& tasks) {
    ChannelBlock<Real> block(scan, longest);
    while (const auto task = tasks.next()) {
      const Segment& segment = segments[*task / blocks];
      const Index offset = *task % in_group * kChannels;
      const Index first = *task % blocks / in_group * width + offset;
      const Index count = std::min(kChannels, width - offset);
      if (segment.length > 0) {
        block.run(segment, first, count);
        continue;
      }
      for (Index c = first; c < first + count; ++c) {
        copy_state(scan, c, segment.initial, segment.final);
      }
    }
  });
}

template void run_mamba1_scan<float>(const ScanCall&, std::span<const Segment>);
template void run_mamba1_scan<double>(const ScanCall&, std::span<const Segment>);

}  // namespace mambacheck::impl::cpu
