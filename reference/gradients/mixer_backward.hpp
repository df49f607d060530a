// The backward passes of Mamba-2's scan for one head, and of Mamba-1's for one channel.
#pragma once

#include "reference/gradients/derivatives.hpp"
#include "reference/gradients/unit.hpp"
#include "reference/profiles/mamba2.hpp"

namespace mambacheck::reference {

// What surrounds either recurrence: the softplus, the skip and the gate.
template <class Real>
class MixerBackward {
 public:
  using Vector = std::vector<Real>;

  struct Names {
    const char *x, *step, *step_bias, *initial_state, *final_state;
  };

  MixerBackward(const Sizes& sizes, const Names& names, Arithmetic<Real>& arithmetic,
                Unit<Real>& unit)
      : s_(sizes), names_(names), a_(arithmetic), by_(arithmetic), unit_(unit) {}

  // recurrence(dy, gradient on the final state) gives the gradients of B, C and A to the unit.
  struct Inner {
    Vector y;         // [T,P]; only a gate needs it
    Vector x, dt, h;  // gradients
  };

  template <class Differentiate>
  void run(Differentiate recurrence) {
    Vector h = unit_.upstream(names_.final_state, s_.P * s_.N);
    if (unit_.sequence.length() > 0) {
      const Vector out = unit_.narrowed(kGradOut), x = unit_.narrowed(names_.x);
      typename Derivatives<Real>::Slope silu;
      if (s_.gate) silu = by_.silu_of(unit_.narrowed("z"));
      const Vector dy = s_.gate ? by_.times(out, silu.value) : out;
      Inner d = recurrence(dy, std::move(h));

      if (s_.skip) {
        const Vector D = unit_.read("D");
        unit_.give("D", by_.total(by_.times(dy, x), std::ssize(D)));
        d.x = by_.plus(std::move(d.x), by_.times(dy, D));
        if (s_.gate) d.y = by_.plus(std::move(d.y), by_.times(x, D));
      }
      if (s_.gate) unit_.give("z", by_.times(by_.times(out, d.y), silu.slope));
      unit_.give(names_.x, std::move(d.x));
      through_softplus(std::move(d.dt));
      h = std::move(d.h);
    }
    if (s_.resumed) unit_.hand_back(names_.initial_state, std::move(h));
  }

 private:
  void through_softplus(Vector gradient) {
    Vector logits = unit_.narrowed(names_.step);
    if (!s_.unbiased) Layers<Real>(a_).add(logits, unit_.read(names_.step_bias));
    a_.accumulate(logits, 4);
    gradient = by_.times(std::move(gradient), by_.softplus_slope(logits));
    if (!s_.unbiased) unit_.give(names_.step_bias, by_.total(gradient, 1));
    unit_.give(names_.step, std::move(gradient));
  }

  const Sizes& s_;
  Names names_;
  Arithmetic<Real>& a_;
  Derivatives<Real> by_;
  Unit<Real>& unit_;
};

template <class Real>
Fields<Real> mamba2_backward(const Case& problem, const Fields<Real>& inputs, Arithmetic<Real>& a,
                             const AdjointForms<Real>& forms) {
  using Vector = std::vector<Real>;
  using Pass = MixerBackward<Real>;
  const Sizes& s = problem.sizes;
  const Mixer<Real> mixer(problem, inputs, a);
  MixerOperands<Real> in = Mamba2Scan<Real>::operands(mixer);
  mixer.prepare(in);
  const Mamba2Scan<Real> scan(problem, inputs, in, a);
  const Derivatives<Real> by(a);
  const Channels channels{s.N, false};

  return sum_over_units(problem, inputs, a, [&](Unit<Real>& unit) {
    Pass pass(s, {"x", "dt", "dt_bias", "initial_states", "final_states"}, a, unit);
    pass.run([&](const Vector& dy, Vector h) -> typename Pass::Inner {
      const Recurrence<Real> r = scan.lower(unit.number * s.H + unit.head);
      h = transposed(channels.arranged(std::move(h)).data(), r.P, r.N);
      Adjoint<Real> d = forms.matrix(r, {dy, std::move(h), {}});
      unit.give("B", channels.restored(std::move(d.B)));
      unit.give("C", channels.restored(std::move(d.C)));
      unit.give("A", by.total(by.times(d.adt, r.dt), 1));
      return {s.gate ? a.solve(r).y : Vector(), std::move(d.x),
              by.plus(std::move(d.own_tap), by.times(d.adt, unit.read("A"))),
              channels.restored(transposed(d.h.data(), r.N, r.P))};
    });
  });
}

template <class Real>
Fields<Real> mamba1_backward(const Case& problem, const Fields<Real>& inputs, Arithmetic<Real>& a,
                             const AdjointForms<Real>& forms) {
  using Vector = std::vector<Real>;
  using Pass = MixerBackward<Real>;
  const Sizes& s = problem.sizes;
  const Mixer<Real> mixer(problem, inputs, a);
  const Derivatives<Real> by(a);

  return sum_over_units(problem, inputs, a, [&](Unit<Real>& unit) {
    Pass pass(s, {"u", "delta", "delta_bias", "initial_state", "last_state"}, a, unit);
    pass.run([&](const Vector& dy, Vector h) -> typename Pass::Inner {
      const Index T = unit.sequence.length(), N = s.N;
      MixerOperands<Real> in{unit.read("u"),     {},
                             unit.read("delta"), unit.read("B"),
                             unit.read("C"),     unit.read("delta_bias"),
                             unit.read("A"),     {}};
      mixer.prepare(in);
      // From here on, what has an entry for each token is [N,T].
      const Vector &dt = in.step, A = by.repeated(in.A, T, 1), weighted = by.times(in.x, dt),
                   B = transposed(in.B.data(), T, N), C = transposed(in.C.data(), T, N);
      EntriesAdjoint<Real> d =
          forms.diagonal({T, by.times(A, dt), by.times(B, weighted), by.times(C, dy),
                          s.resumed ? unit.read("initial_state") : Vector(N), std::move(h)});
      unit.give("B", transposed(by.times(d.writes, weighted).data(), N, T));
      unit.give("C", transposed(by.times(d.states, dy).data(), N, T));
      unit.give("A", by.summed(by.times(d.adt, dt), T, 1));
      const Vector on_weighted = by.total(by.times(std::move(d.writes), B), T);
      return {s.gate ? by.total(by.times(std::move(d.states), C), T) : Vector(),
              by.times(on_weighted, dt),
              by.plus(by.times(on_weighted, in.x), by.total(by.times(std::move(d.adt), A), T)),
              std::move(d.h)};
    });
  });
}

}  // namespace mambacheck::reference
