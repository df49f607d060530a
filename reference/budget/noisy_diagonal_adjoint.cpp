#include <algorithm>

#include "reference/budget/noisy_adjoint.hpp"
#include "reference/budget/noisy_sums.hpp"
#include "reference/budget/running_sums.hpp"
#include "reference/gradients/backward.hpp"

namespace mambacheck::reference {
namespace {

using Vector = std::vector<double>;

double largest(std::span<const double> values, double at_least) {
  for (const double value : values) at_least = std::max(at_least, std::abs(value));
  return std::abs(at_least);
}

}  // namespace

EntriesAdjoint<double> noisy_diagonal_adjoint(Entries<double> e, Noise& noise) {
  const Noise::Units& u = noise.units();
  const Index T = e.T, N = std::ssize(e.h);
  const auto entry = [T](Vector& all, Index n) { return std::span(all).subspan(n * T, T); };

  Vector key_factors, query_factors;
  for (Index n = 0; n < N; ++n) {
    Recurrence<double> alone{T, 1, 0, 0, 0};
    alone.adt.assign(&e.adt[n * T], &e.adt[n * T] + T);
    const NoisyDecays decays = noisy_decays(alone, noise);
    std::ranges::copy(decays.adt, &e.adt[n * T]);
    key_factors.insert(key_factors.end(), decays.key_factor.begin(), decays.key_factor.end());
    query_factors.insert(query_factors.end(), decays.query_factor.begin(),
                         decays.query_factor.end());
  }
  // Rounding a state of one number is the same as an error in its decay.
  if (u.state > 0) noise.perturb(e.adt, 0, u.state);
  for (Vector* state : {&e.h, &e.on_last}) noise.store(*state);
  for (Index i = 0; i < N * T; ++i) e.writes[i] *= key_factors[i], e.reads[i] *= query_factors[i];

  EntriesAdjoint<double> d = Backward<double>::solve(e);

  // The decayed state may be found as the state less its write.
  Vector terms(N * T);
  for (Index i = 0; i < N * T; ++i) {
    terms[i] = std::abs(e.writes[i] * d.writes[i]) + std::abs(e.reads[i] * d.states[i]);
    d.writes[i] *= key_factors[i], d.states[i] *= query_factors[i];
  }
  noise.shift(d.adt, terms, 4 * u.accumulator + u.state);
  for (Vector* values : {&d.states, &d.writes, &d.adt, &d.h})
    noise.perturb(*values, u.operand + u.state + 4 * u.accumulator, 0);

  for (Index n = 0; n < N; ++n) {
    if (const Index window = noise.contract().sum_window; window > 0) {
      const Index last = (n + 1) * T - 1;
      terms[last] += std::abs(e.on_last[n] * d.states[last]);
      add_later_errors(entry(d.adt, n), entry(terms, n), 1, (4 + noise.sum_of(T)) * u.accumulator,
                       window, noise);
      add_sum_errors(entry(d.adt, n), entry(terms, n), 1, noise);
    }
    // A product of many decays underflows before the state would, and a narrow write at any token.
    const double state = largest(entry(d.states, n), std::abs(e.h[n])),
                 gradient = largest(entry(d.writes, n), 0), each = u.underflow * noise.sum_of(T),
                 in_state = each + state * u.wide_underflow,
                 in_gradient = each + gradient * u.wide_underflow;
    lose(entry(d.states, n), in_state, noise);
    lose(entry(d.writes, n), in_gradient, noise);
    lose({&d.h[n], 1}, in_gradient, noise);
    lose(entry(d.adt, n), u.underflow + in_state * gradient + in_gradient * state, noise);
  }
  return d;
}

}  // namespace mambacheck::reference
