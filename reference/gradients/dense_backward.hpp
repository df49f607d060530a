// The backward pass of mamba3-dense's scan.
#pragma once

#include "reference/gradients/derivatives.hpp"
#include "reference/gradients/unit.hpp"
#include "reference/profiles/dense_scan.hpp"

namespace mambacheck::reference {

template <class Real>
Fields<Real> dense_backward(const Case& problem, const Fields<Real>& inputs, Arithmetic<Real>& a,
                            const AdjointForms<Real>& forms) {
  using Vector = std::vector<Real>;
  const Sizes& s = problem.sizes;
  const DenseScan<Real> scan(problem, inputs, DenseOperands<Real>::of_scan(problem, inputs), a);
  const Derivatives<Real> by(a);
  const Channels channels{s.N, false};

  return sum_over_units(problem, inputs, a, [&](Unit<Real>& unit) {
    Vector h = unit.upstream("final_h", s.N * s.P), write = unit.upstream("final_write", s.N * s.P);
    if (unit.sequence.length() > 0) {
      const Recurrence<Real> r = scan.lower(unit.number, unit.head);
      h.resize(r.N * r.P), write.resize(r.N * r.P);
      Adjoint<Real> d = forms.matrix(r, {unit.narrowed(kGradOut), std::move(h), Vector(r.S)});
      if (s.state_gradients) {
        const auto last = by.through_outer_sum(write, Vector(r.B.end() - r.R * r.N, r.B.end()),
                                               Vector(r.x.end() - r.R * r.P, r.x.end()), r);
        by.add_to_last(d.B, last.keys);
        by.add_to_last(d.x, last.values);
      }
      auto [dt, lam] = by.through_taps(r, d);
      unit.give("theta", by.through_angles(r, d.phi, unit.narrowed("theta"), dt));
      unit.give("dt", std::move(dt));
      unit.give("lam", std::move(lam));
      unit.give("adt", std::move(d.adt));
      unit.give("x", std::move(d.x));
      unit.give("B", channels.restored(std::move(d.B)));
      unit.give("C", channels.restored(std::move(d.C)));
      h = std::move(d.h), write = std::move(d.write);
    }
    if (!s.resumed) return;
    unit.hand_back("initial_h", std::move(h));
    unit.hand_back("initial_write", std::move(write));
  });
}

}  // namespace mambacheck::reference
