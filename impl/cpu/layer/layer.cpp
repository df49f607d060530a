// A layer works through its tokens in slabs, so that its memory does not grow with their number. A
// slab may hold many short sequences, and a long one continues from slab to slab.
#include "cpu/layer/layer.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "cpu/layer/linear.hpp"
#include "cpu/layer/projections.hpp"
#include "cpu/runtime/transfer.hpp"
#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {
namespace {

constexpr Index kSlabTokens = 512;

// The state of the one sequence that the end of a slab cuts.
template <class Real>
class Carry {
 public:
  Carry(const Scan& s, const Convolution& conv)
      : h_(s.H, s.N * s.P),
        last_(conv.K > 0 ? conv.K - 1 : s.H, conv.K > 0 ? conv.channels
                                             : s.dense  ? s.N * s.P
                                                        : s.R * s.N + s.P),
        angle_(s.H, s.S) {
    constexpr Type kType = kTypeOf<Real>;
    state_.h = {h_.data, kType, {0, h_.stride, 1, s.P}};
    if (conv.K > 0) {
      conv_ = {last_.data, kType, {0, last_.stride, 1}};
    } else if (s.dense) {
      state_.write = {last_.data, kType, {0, last_.stride, 1, s.P}};
    } else {
      state_.angle = {angle_.data, Type::f64, {0, angle_.stride, 1}};
      state_.k = {last_.data, kType, {0, last_.stride, s.N, 1}};
      state_.v = {last_.data + s.R * s.N, kType, {0, last_.stride, 1}};
    }
  }

  [[nodiscard]] StateRef state() const { return {&state_, 0, &conv_}; }

 private:
  Buffer<Real> h_;
  Buffer<Real> last_;  // what the convolution or the second tap needs of the last tokens
  Buffer<double> angle_;
  State state_;
  View conv_;
};

template <class Real>
class Slab {
 public:
  Slab(const AnyLayer& layer, mc_path path, Index capacity)
      : layer_(layer),
        scan_{{layer.scan, layer.selection}, path, true},
        projections_(scan_.is_mamba3() ? Projections<Real>::of_mamba3(layer, capacity)
                                       : Projections<Real>::of_selective(layer, capacity)),
        io_(capacity, layer.d),
        y_(capacity, layer.out_proj.columns) {
    projections_->bind(scan_, y_);
  }

  [[nodiscard]] Index room() const { return io_.rows - tokens_; }

  void add(const Segment& piece) {
    read(slice(layer_.input, {piece.batch, piece.begin}, 1, 2),
         io_.row_range(tokens_, piece.length));
    targets_.push_back(slice(layer_.out, {piece.batch, piece.begin}, 1, 2));
    segments_.push_back({0, tokens_, piece.length, piece.initial, piece.final});
    tokens_ += piece.length;
  }

  // Computes the outputs of what was added, and leaves the slab empty.
  void flush() {
    const Matrix<Real> io = io_.row_range(0, tokens_), y = y_.row_range(0, tokens_);
    projections_->compute(io, segments_);
    run_scan<Real>(scan_, segments_);
    projections_->finish(y);
    apply_linears({&layer_.out_proj}, y, io);
    for (std::size_t i = 0; i < segments_.size(); ++i) {
      write(io.row_range(segments_[i].begin, segments_[i].length), targets_[i]);
    }
    segments_.clear();
    targets_.clear();
    tokens_ = 0;
  }

 private:
  const Layer& layer_;
  ScanCall scan_;
  std::unique_ptr<Projections<Real>> projections_;
  Buffer<Real> io_;  // [tokens, d]: first the input, then the output
  Buffer<Real> y_;
  std::vector<Segment> segments_;
  std::vector<Slice> targets_;
  Index tokens_ = 0;
};

}  // namespace

template <class Real>
void run_layer(const AnyLayer& layer, mc_path path) {
  const Scan& scan = layer.scan;
  const Index tokens = std::max<Index>(scan.b * scan.T, 1);
  const Index slabs = divide_up(tokens, kSlabTokens);
  Slab<Real> slab(layer, path, divide_up(tokens, slabs));
  // A slab may read one carry while it writes the other.
  std::array<std::optional<Carry<Real>>, 2> carries;
  Index cuts = 0;

  for (Segment rest : sequences_of(scan)) {
    rest.initial.conv = &layer.conv.initial;
    rest.final.conv = &layer.conv.final;
    while (rest.length > slab.room()) {
      if (const Index room = slab.room(); room > 0) {
        const StateRef carry = carries[cuts++ % 2].emplace(scan, layer.conv).state();
        slab.add({rest.batch, rest.begin, room, rest.initial, carry});
        rest = {rest.batch, rest.begin + room, rest.length - room, carry, rest.final};
      }
      slab.flush();
    }
    slab.add(rest);
  }
  slab.flush();
}

template void run_layer<float>(const AnyLayer&, mc_path);
template void run_layer<double>(const AnyLayer&, mc_path);

}  // namespace mambacheck::impl::cpu
