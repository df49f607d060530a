// The scan of mamba3-dense, which is the recurrence as it stands.
#pragma once

#include "reference/channels.hpp"
#include "reference/fields.hpp"
#include "reference/layers.hpp"

namespace mambacheck::reference {

template <class Real>
struct DenseOperands {
  Rows<Real> x, B, C, dt, adt, lam, theta;
  bool lam_is_logit = false;  // as in the layer

  static DenseOperands of_scan(const Case& problem, const Fields<Real>& inputs) {
    const auto view = [&, layout = problem.layout()](const char* name) {
      return rows_of(layout, inputs, name);
    };
    return {view("x"), view("B"), view("C"), view("dt"), view("adt"), view("lam"), view("theta")};
  }
};

template <class Real>
class DenseScan {
 public:
  using Vector = std::vector<Real>;

  DenseScan(const Case& problem, const Fields<Real>& inputs, const DenseOperands<Real>& operands,
            Arithmetic<Real>& arithmetic)
      : s_(problem.sizes),
        sequences_(problem.sequences()),
        inputs_(inputs),
        in_(operands),
        a_(arithmetic),
        channels_{s_.N, false} {}

  // Returns y [b,T,H,R,P], and puts the final states among the results.
  Vector run(Fields<Real>& results) const {
    Vector y(s_.b * s_.T * s_.H * s_.R * s_.P);
    compute_each<Real>(s_.sequences() * s_.H, [&](Index unit) {
      const Recurrence<Real> r = lower(unit / s_.H, unit % s_.H);
      if (r.T == 0) return scatter(unit, {}, r.h, r.write, y, results);
      Solution<Real> solution = a_.solve(r);
      const Sequence& sequence = sequences_[unit / s_.H];
      a_.show(sequence.row * s_.T + sequence.begin, unit % s_.H, r, solution);
      Vector last_keys(r.B.end() - r.R * r.N, r.B.end());
      a_.store(last_keys);
      Vector write = outer_sum(last_keys.data(), &r.x[(r.T - 1) * r.R * r.P], r.R, r.N, r.P);
      a_.store_pairs(write, r.S, r.P, r.R);
      a_.store_pairs(solution.h, r.S, r.P, 0);
      scatter(unit, solution.y, solution.h, write, y, results);
    });
    return y;
  }

  [[nodiscard]] Recurrence<Real> lower(Index i, Index head) const {
    const Sequence& sequence = sequences_[i];
    const auto input = [&](const Rows<Real>& rows, Index ranks, Index channels) {
      Vector values = rows.gather(sequence, head, ranks, channels);
      a_.cast(values);
      return values;
    };
    Recurrence<Real> r{sequence.length(), s_.R, channels_.padded(), s_.P, s_.S};
    r.x = input(in_.x, s_.R, s_.P);
    r.B = channels_.arranged(input(in_.B, s_.R, s_.N));
    r.C = channels_.arranged(input(in_.C, s_.R, s_.N));
    r.dt = in_.dt.gather(sequence, head, 1, 1);
    r.adt = in_.adt.gather(sequence, head, 1, 1);
    r.lam = input(in_.lam, 1, 1);
    r.phi = input(in_.theta, 1, s_.S);
    for (Index t = 0; t < r.T; ++t) {
      for (Index k = 0; k < s_.S; ++k) r.phi[t * s_.S + k] *= r.dt[t];
    }
    if (in_.lam_is_logit) {
      // In a layer, both are tensors of their own before they reach the scan.
      Layers<Real>(a_).set_mix(r, Vector(r.lam), [&](Vector& lam) { a_.store(lam); });
      a_.store(r.phi);
    } else {
      r.one_minus_lam = mapped(r.lam, [](const Real& lam) -> Real { return Real(1) - lam; });
    }

    const auto state = [&](const char* name) {
      Vector values(r.N * r.P);
      if (s_.resumed)
        std::copy_n(&inputs_.at(name)[(i * s_.H + head) * s_.N * s_.P], s_.N * s_.P,
                    values.begin());
      return values;
    };
    r.h = state("initial_h");
    r.write = state("initial_write");
    r.start_angle.resize(s_.S);
    r.projected = s_.d > 0;
    return r;
  }

  // Puts one head's y [T,R,P] and states in their places.
  void scatter(Index unit, const Vector& y, const Vector& h, const Vector& write, Vector& all_y,
               Fields<Real>& results) const {
    const Sequence& sequence = sequences_[unit / s_.H];
    const Index width = s_.R * s_.P, state_size = s_.N * s_.P;
    for (Index t = 0; t < sequence.length(); ++t) {
      const Index token = sequence.row * s_.T + sequence.begin + t;
      std::copy_n(&y[t * width], width, &all_y[(token * s_.H + unit % s_.H) * width]);
    }
    std::copy_n(h.begin(), state_size, &results.at("final_h")[unit * state_size]);
    std::copy_n(write.begin(), state_size, &results.at("final_write")[unit * state_size]);
  }

 private:
  const Sizes& s_;
  std::vector<Sequence> sequences_;
  const Fields<Real>& inputs_;
  DenseOperands<Real> in_;
  Arithmetic<Real>& a_;
  Channels channels_;
};

template <class Real>
Fields<Real> dense_scan(const Case& problem, const Fields<Real>& inputs,
                        Arithmetic<Real>& arithmetic) {
  Fields<Real> results = zero_results<Real>(problem);
  results["out"] =
      DenseScan<Real>(problem, inputs, DenseOperands<Real>::of_scan(problem, inputs), arithmetic)
          .run(results);
  return results;
}

}  // namespace mambacheck::reference
