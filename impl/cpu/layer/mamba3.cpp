// From a Mamba-3 layer's input to the operands of its scan.
#include <algorithm>
#include <cmath>
#include <utility>

#include "cpu/layer/linear.hpp"
#include "cpu/layer/projections.hpp"
#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {
namespace {

constexpr double kSlowestDecay = 1e-4;

double heavy_tailed(double x) { return x >= 0 ? 1 + x : 1 / (1 - x); }

template <class Real>
class Mamba3Projections final : public Projections<Real> {
 public:
  Mamba3Projections(const Layer& layer, Index most_tokens);

  void bind(Scan& s, Matrix<Real> y) const override;
  void compute(Matrix<Real> input, std::span<const Segment> /*segments*/) override;
  // Applies the gate that a dense scan lacks.
  void finish(Matrix<Real> y) const override;

 private:
  // Where each operand starts in a token's row.
  struct Columns {
    Index z, x, B, C, dt, adt, lam, angle, end;
  };
  static Columns columns_of(const Layer& layer);

  void activate(Real* row) const;

  const Layer& layer_;
  Columns columns_;
  Buffer<Real> rows_;
  Buffer<Real> input_norm_, B_norm_, C_norm_;
  Buffer<double> dt_bias_, A_log_;
};

// In the order of the linear maps' results. A dense layer projects no decay, so that comes last.
template <class Real>
typename Mamba3Projections<Real>::Columns Mamba3Projections<Real>::columns_of(const Layer& layer) {
  const Scan& s = layer.scan;
  const Index values = layer.out_proj.columns, keys = s.G * s.R * s.N;
  Columns c{};
  const auto take = [&c](Index width) { return std::exchange(c.end, c.end + width); };
  c.z = take(values);
  c.x = take(values);
  c.B = take(keys);
  c.C = take(keys);
  c.dt = take(s.H);
  if (!s.dense) c.adt = take(s.H);
  c.lam = take(s.H);
  c.angle = take(s.dense ? s.H * s.S : s.S);
  if (s.dense) c.adt = take(s.H);
  return c;
}

template <class Real>
Mamba3Projections<Real>::Mamba3Projections(const Layer& layer, Index most_tokens)
    : layer_(layer),
      columns_(columns_of(layer)),
      rows_(most_tokens, columns_.end),
      input_norm_(read_vector<Real>(layer.input_norm, layer.d)),
      B_norm_(read_vector<Real>(layer.B_norm, layer.scan.N)),
      C_norm_(read_vector<Real>(layer.C_norm, layer.scan.N)),
      dt_bias_(read_vector<double>(layer.dt_bias, layer.scan.H)),
      A_log_(read_vector<double>(layer.A_log, layer.scan.H)) {}

template <class Real>
void Mamba3Projections<Real>::bind(Scan& s, Matrix<Real> y) const {
  const auto view = [&](Index column, Index third, Index fourth = 0, Index fifth = 0) {
    return View{rows_.data + column, kTypeOf<Real>, {0, rows_.stride, third, fourth, fifth}};
  };
  s.dt = view(columns_.dt, 1);
  s.adt = view(columns_.adt, 1);
  s.lam = view(columns_.lam, 1);
  if (s.dense) {
    s.x = view(columns_.x, s.P * s.R, 1, s.R);
    s.B = view(columns_.B, s.R * s.N, s.N, 1);
    s.C = view(columns_.C, s.R * s.N, s.N, 1);
    s.angle = view(columns_.angle, s.S, 1);
    s.out = {y.data, kTypeOf<Real>, {0, y.stride, s.R * s.P, s.P, 1}};
  } else {
    s.z = view(columns_.z, s.P, 1);
    s.x = view(columns_.x, s.P, 0, 1);
    s.B = view(columns_.B, s.N, s.G * s.N, 1);
    s.C = view(columns_.C, s.N, s.G * s.N, 1);
    s.angle = view(columns_.angle, 0, 1);
    s.out = {y.data, kTypeOf<Real>, {0, y.stride, s.P, 0, 1}};
  }
}

template <class Real>
void Mamba3Projections<Real>::activate(Real* row) const {
  const Scan& s = layer_.scan;
  for (Index i = 0; i < s.G * s.R; ++i) {
    rms_norm(row + columns_.B + i * s.N, B_norm_.data, s.N, s.eps);
    rms_norm(row + columns_.C + i * s.N, C_norm_.data, s.N, s.eps);
  }
  const auto decay_map = layer_.softplus_decay ? softplus<double> : heavy_tailed;
  for (Index h = 0; h < s.H; ++h) {
    Real& dt = row[columns_.dt + h];
    Real& adt = row[columns_.adt + h];
    const double step = softplus<double>(s.dense ? dt : dt + dt_bias_.data[h]);
    const double rate =
        s.dense ? std::exp(A_log_.data[h]) : std::max(decay_map(adt), kSlowestDecay);
    dt = static_cast<Real>(step);
    adt = static_cast<Real>(-rate * step);
  }
}

template <class Real>
void Mamba3Projections<Real>::compute(Matrix<Real> input, std::span<const Segment> /*segments*/) {
  const Layer& l = layer_;
  const Matrix<Real> rows = rows_.row_range(0, input.rows);
  if (l.scan.dense) {
    for_each_token(input.rows, l.d,
                   [&](Index t) { rms_norm(input[t], input_norm_.data, l.d, l.scan.eps); });
    apply_linears(
        {&l.in_proj, &l.x_proj, &l.B_proj, &l.C_proj, &l.dt_proj, &l.lam_proj, &l.theta_proj},
        input, rows);
  } else {
    apply_linears({&l.in_proj}, input, rows);
  }
  for_each_token(rows.rows, columns_.lam - columns_.B, [&](Index t) { activate(rows[t]); });
}

template <class Real>
void Mamba3Projections<Real>::finish(Matrix<Real> y) const {
  if (!layer_.scan.dense) return;
  for_each_token(y.rows, y.columns, [&](Index t) {
    const Real* z = rows_[t] + columns_.z;
    Real* row = y[t];
    for_lanes(y.columns, [=](Index i) { row[i] *= silu(z[i]); });
  });
}

}  // namespace

template <class Real>
std::unique_ptr<Projections<Real>> Projections<Real>::of_mamba3(const AnyLayer& layer,
                                                                Index most_tokens) {
  return std::make_unique<Mamba3Projections<Real>>(layer, most_tokens);
}

template std::unique_ptr<Projections<float>> Projections<float>::of_mamba3(const AnyLayer&, Index);
template std::unique_ptr<Projections<double>> Projections<double>::of_mamba3(const AnyLayer&,
                                                                             Index);

}  // namespace mambacheck::impl::cpu
