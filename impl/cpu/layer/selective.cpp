// From a Mamba-1 or Mamba-2 layer's input to the operands of its scan.
#include "cpu/layer/convolution.hpp"
#include "cpu/layer/linear.hpp"
#include "cpu/layer/projections.hpp"
#include "cpu/numeric/rows.hpp"

namespace mambacheck::impl::cpu {
namespace {

// The columns of a matrix from some column on, as a scan's tensor.
template <class Real>
View view_of(Matrix<Real> rows, Index column, Index third, Index fourth = 0, Index fifth = 0) {
  return {rows.data + column, kTypeOf<Real>, {0, rows.stride, third, fourth, fifth}};
}

template <class Real>
class Mamba1Projections final : public Projections<Real> {
 public:
  Mamba1Projections(const AnyLayer& layer, Index most_tokens)
      : layer_(layer),
        x_and_z_(most_tokens, layer.in_proj.rows),
        selection_(most_tokens, layer.x_proj.rows),
        dt_(most_tokens, layer.dt_proj.rows) {}

  void bind(Scan& s, Matrix<Real> y) const override {
    const Index rank = layer_.dt_proj.columns;
    s.x = view_of(x_and_z_, 0, 1);
    s.z = view_of(x_and_z_, s.H, 1);
    s.dt = view_of(dt_, 0, 1);
    s.B = view_of(selection_, rank, 0, 0, 1);
    s.C = view_of(selection_, rank + s.N, 0, 0, 1);
    s.out = view_of(y, 0, 1);
  }

  void compute(Matrix<Real> input, std::span<const Segment> segments) override {
    const Matrix<Real> both = x_and_z_.row_range(0, input.rows);
    const Matrix<Real> x = both.column_range(0, layer_.scan.H);
    const Matrix<Real> selection = selection_.row_range(0, input.rows);
    apply_linears({&layer_.in_proj}, input, both);
    convolve(layer_.conv, segments, x);
    apply_linears({&layer_.x_proj}, x, selection);
    apply_linears({&layer_.dt_proj}, selection.column_range(0, layer_.dt_proj.columns),
                  dt_.row_range(0, input.rows));
  }

  void finish(Matrix<Real> /*y*/) const override {}

 private:
  const AnyLayer& layer_;
  Buffer<Real> x_and_z_, selection_, dt_;
};

template <class Real>
class Mamba2Projections final : public Projections<Real> {
 public:
  Mamba2Projections(const AnyLayer& layer, Index most_tokens)
      : layer_(layer),
        inner_(layer.out_proj.columns),
        rows_(most_tokens, layer.in_proj.rows),
        norm_(read_vector<Real>(layer.gated_norm, inner_)) {}

  void bind(Scan& s, Matrix<Real> y) const override {
    s.z = view_of(rows_, 0, s.P, 1);
    s.x = view_of(rows_, inner_, s.P, 0, 1);
    s.B = view_of(rows_, 2 * inner_, s.N, 0, 1);
    s.C = view_of(rows_, 2 * inner_ + s.G * s.N, s.N, 0, 1);
    s.dt = view_of(rows_, inner_ + layer_.conv.channels, 1);
    s.out = view_of(y, 0, s.P, 0, 1);
  }

  void compute(Matrix<Real> input, std::span<const Segment> segments) override {
    const Matrix<Real> rows = rows_.row_range(0, input.rows);
    apply_linears({&layer_.in_proj}, input, rows);
    convolve(layer_.conv, segments, rows.column_range(inner_, layer_.conv.channels));
  }

  void finish(Matrix<Real> y) const override {
    const Index width = inner_ / layer_.scan.G;
    for_each_token(y.rows, inner_, [&](Index t) {
      for (Index first = 0; first < inner_; first += width) {
        rms_norm(y[t] + first, norm_.data + first, width, layer_.scan.eps);
      }
    });
  }

 private:
  const AnyLayer& layer_;
  Index inner_;
  Buffer<Real> rows_, norm_;
};

}  // namespace

template <class Real>
std::unique_ptr<Projections<Real>> Projections<Real>::of_selective(const AnyLayer& layer,
                                                                   Index most_tokens) {
  if (layer.selection.generation == Generation::mamba1) {
    return std::make_unique<Mamba1Projections<Real>>(layer, most_tokens);
  }
  return std::make_unique<Mamba2Projections<Real>>(layer, most_tokens);
}

template std::unique_ptr<Projections<float>> Projections<float>::of_selective(const AnyLayer&,
                                                                              Index);
template std::unique_ptr<Projections<double>> Projections<double>::of_selective(const AnyLayer&,
                                                                                Index);

}  // namespace mambacheck::impl::cpu
