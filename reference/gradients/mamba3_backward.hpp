// The backward pass of the authors' scan, for one head of one sequence.
#pragma once

#include "reference/gradients/derivatives.hpp"
#include "reference/gradients/unit.hpp"
#include "reference/profiles/mamba3_scan.hpp"

namespace mambacheck::reference {

template <class Real>
class Mamba3Backward {
 public:
  Mamba3Backward(const Sizes& sizes, const Mamba3Scan<Real>& scan, Arithmetic<Real>& arithmetic,
                 Unit<Real>& unit)
      : s_(sizes), scan_(scan), a_(arithmetic), by_(arithmetic), unit_(unit) {}

  void run(const AdjointForms<Real>& forms) {
    Mamba3State<Real> state = upstream_state();
    if (unit_.sequence.length() == 0) return hand_back(std::move(state));

    const Recurrence<Real> r = scan_.lower(unit_.number, unit_.head);
    Solution<Real> solution;
    if (s_.gate || s_.mimo || s_.state_gradients) solution = a_.solve(r);
    if (s_.state_gradients) through_final_frame(r, solution, state);
    const Upstream<Real> upstream{through_read_out(r, std::move(solution.y)), std::move(state.h),
                                  by_.negated(state.angle)};
    Adjoint<Real> d = forms.matrix(r, upstream);

    if (s_.skip) {
      unit_.give("D", by_.total(by_.times(upstream.y, r.x), 1));
      d.x = by_.plus(std::move(d.x), by_.times(upstream.y, unit_.read("D")));
    }
    Vector values = through_ranks(std::move(d.x), unit_.narrowed("V"), "MIMO_V");
    if (s_.state_gradients) {
      by_.add_to_last(values, state.value);
      by_.add_to_last(d.B, state.keys);
    }
    unit_.give("V", std::move(values));
    through_bias(std::move(d.B), "K", "K_bias");
    through_bias(std::move(d.C), "Q", "Q_bias");
    through_steps(r, d);
    if (s_.resumed) through_initial_state(r, d, std::move(state.angle));
  }

 private:
  using Vector = std::vector<Real>;

  [[nodiscard]] Channels channels() const { return {s_.N, s_.mimo}; }

  [[nodiscard]] Mamba3State<Real> upstream_state() const {
    const Vector h = channels().arranged(unit_.upstream("Final_SSM_State", s_.P * s_.N));
    Mamba3State<Real> state{unit_.upstream("Final_Angle_State", s_.S),
                            transposed(h.data(), s_.P, channels().padded()),
                            channels().arranged(unit_.upstream("Final_K_State", s_.R * s_.N)),
                            unit_.upstream("Final_V_State", s_.P)};
    a_.cast(state.value);
    return state;
  }

  void hand_back(Mamba3State<Real> state) {
    if (!s_.resumed) return;
    unit_.hand_back("Input_Angle_State", std::move(state.angle));
    unit_.hand_back("Input_SSM_State",
                    channels().restored(transposed(state.h.data(), channels().padded(), s_.P)));
    unit_.hand_back("Input_K_State", channels().restored(std::move(state.keys)));
    unit_.hand_back("Input_V_State", std::move(state.value));
  }

  // Adds the gradient of an angle by which `rows` have been turned.
  void add_angle(Vector gradient, const Real* rows, Index width, Vector& angle) const {
    a_.store_pairs(gradient, s_.S, width, width);
    add_turning<Real>(gradient.data(), rows, width, angle);
  }

  // Brings the gradients on the final state from the turned frame to the recurrence's own.
  void through_final_frame(const Recurrence<Real>& r, const Solution<Real>& solution,
                           Mamba3State<Real>& state) const {
    Vector back = solution.turn;
    for (Index k = 0; k < r.S; ++k) back[k] -= r.start_angle[k];
    turn_pairs(state.h.data(), back, r.P);
    add_angle(state.h, solution.h.data(), r.P, state.angle);
    for (Index rank = 0; rank < r.R; ++rank) {
      Real* key = &state.keys[rank * r.N];
      turn_pairs(key, back, 1);
      a_.store_pairs({key, static_cast<std::size_t>(r.N)}, r.S, 1, 0);
      add_angle(Vector(key, key + r.N), &r.B[((r.T - 1) * r.R + rank) * r.N], 1, state.angle);
    }
  }

  // Returns the gradient of y + D x.
  Vector through_read_out(const Recurrence<Real>& r, Vector y) {
    const Vector out = by_.repeated(unit_.narrowed(kGradOut), s_.R, s_.P);
    Vector gradient = s_.mimo ? by_.times(out, unit_.read("MIMO_Out")) : out;
    if (s_.skip && !y.empty()) y = by_.plus(std::move(y), by_.times(r.x, unit_.read("D")));
    if (s_.gate) {
      const auto silu = by_.silu_of(scan_.gate_arguments(unit_.sequence, unit_.head));
      Vector argument = by_.times(by_.times(gradient, y), silu.slope);
      unit_.give("Z", through_ranks(std::move(argument), unit_.narrowed("Z"), "MIMO_Z"));
      gradient = by_.times(std::move(gradient), silu.value);
      if (s_.mimo) y = by_.times(std::move(y), silu.value);
    }
    if (s_.mimo) unit_.give("MIMO_Out", by_.total(by_.times(out, y), s_.R * s_.P));
    return gradient;
  }

  // From the gradient of values [T,P] times a factor for each rank, to that of the values.
  Vector through_ranks(Vector gradient, const Vector& values, const char* factors) {
    if (!s_.mimo) return gradient;
    unit_.give(factors,
               by_.total(by_.times(gradient, by_.repeated(values, s_.R, s_.P)), s_.R * s_.P));
    return by_.summed(by_.times(std::move(gradient), unit_.read(factors)), s_.R, s_.P);
  }

  void through_bias(Vector gradient, const char* input, const char* bias) {
    gradient = channels().restored(std::move(gradient));
    unit_.give(bias, by_.total(gradient, s_.R * s_.N));
    unit_.give(input, std::move(gradient));
  }

  void through_steps(const Recurrence<Real>& r, const Adjoint<Real>& d) {
    auto [dt, lam] = by_.through_taps(r, d);
    auto [rates, slopes] = by_.tanh_of(unit_.narrowed("Angles"));
    const Real scale = -Math<Real>::pi();
    for (Real& value : rates) value *= scale;
    for (Real& value : slopes) value *= scale;
    unit_.give("Angles", by_.times(by_.through_angles(r, d.phi, rates, dt), std::move(slopes)));
    unit_.give("DT", std::move(dt));
    unit_.give("Trap", by_.times(by_.times(std::move(lam), r.lam), r.one_minus_lam));
    unit_.give("ADT", d.adt);
  }

  // `angle` is the gradient of the final angle, which starts from the initial one.
  void through_initial_state(const Recurrence<Real>& r, Adjoint<Real>& d, Vector angle) {
    Vector back(r.S);
    add_angle(d.h, r.h.data(), r.P, back);
    add_angle(d.write, r.write.data(), r.P, back);
    angle = by_.plus(by_.plus(std::move(angle), by_.negated(std::move(back))), d.start_angle);
    turn_pairs(d.h.data(), r.start_angle, r.P);
    turn_pairs(d.write.data(), r.start_angle, r.P);

    const Mamba3State<Real> given = scan_.initial_state(unit_.number, unit_.head);
    Vector values = by_.repeated(given.value, s_.R, s_.P);
    if (s_.mimo) values = by_.times(std::move(values), unit_.read("MIMO_V"));
    auto write = by_.through_outer_sum(d.write, given.keys, values, r);
    a_.store(write.keys);
    hand_back({std::move(angle), std::move(d.h), std::move(write.keys),
               through_ranks(std::move(write.values), given.value, "MIMO_V")});
  }

  const Sizes& s_;
  const Mamba3Scan<Real>& scan_;
  Arithmetic<Real>& a_;
  Derivatives<Real> by_;
  Unit<Real>& unit_;
};

template <class Real>
Fields<Real> mamba3_backward(const Case& problem, const Fields<Real>& inputs, Arithmetic<Real>& a,
                             const AdjointForms<Real>& forms) {
  const Mamba3Scan<Real> scan(problem, inputs, Mamba3Operands<Real>::of_scan(problem, inputs), a);
  return sum_over_units(problem, inputs, a, [&](Unit<Real>& unit) {
    Mamba3Backward<Real>(problem.sizes, scan, a, unit).run(forms);
  });
}

}  // namespace mambacheck::reference
