#include "reference/budget/noisy_sums.hpp"

#include <algorithm>

#include "reference/budget/running_sums.hpp"
#include "reference/layers.hpp"

namespace mambacheck::reference {

using Vector = std::vector<double>;

NoisyDecays noisy_decays(const Recurrence<double>& r, Noise& noise) {
  const Noise::Units& u = noise.units();
  SumCosts costs = decay_costs(r, noise.contract(), Tail::likely);
  Vector adt = r.adt;
  noise.add_to_sum(adt, costs.step, u.accumulator);
  const double stagnation = u.state * noise.systematic_draw();
  for (Index t = 0; t < r.T; ++t) {
    // A huge running sum swallows every token's decay, and not a random half of them.
    const double error = costs.step[t] * u.accumulator;
    adt[t] = error > 0.5 ? std::min(r.adt[t] + error, 0.0)
                         : adt[t] + stagnation + noise.exponential_bias(r.adt[t]);
  }
  NoisyDecays result{std::move(adt), {}, {}};
  const Vector ends = mapped(std::move(costs.ends), [unit = u.accumulator](double cost) {
    return std::min(cost * unit, 1.0);
  });
  for (Vector* factors : {&result.key_factor, &result.query_factor}) {
    factors->assign(r.T, 1);
    noise.shift(*factors, ends, 1);
  }
  return result;
}

NoisyAngles noisy_angles(const Recurrence<double>& r, Noise& noise) {
  const Noise::Units& u = noise.units();
  NoisyAngles result;
  if (r.S == 0) return result;
  SumCosts costs = angle_costs(r, noise.contract(), Tail::likely);
  result.turn = r.phi;
  noise.add_to_sum(result.turn, costs.step, u.phase);
  noise.shift(result.turn, r.phi, u.angle_error);
  Vector bias(r.S);
  for (double& value : bias) value = u.angle_error * noise.systematic_draw();
  vectorised([S = r.S, T = r.T, turn = result.turn.data(), phi = r.phi.data(), bias = bias.data()] {
    for (Index t = 0; t < T; ++t) {
      for (Index k = 0, i = t * S; k < S; ++k, ++i) turn[i] += bias[k] * phi[i];
      if (t == 0) continue;
      const double* before = turn + (t - 1) * S;
#pragma omp simd
      for (Index k = 0; k < S; ++k)
        turn[t * S + k] = Math<double>::wrap(before[k] + turn[t * S + k]);
    }
  });

  for (double& cost : costs.ends) cost = u.phase_error + cost * u.phase;
  // The whole state can be off by one angle: a slow phase is rounded alike for many tokens, and a
  // kernel that works in the other frame turns the state by its own sum of angles.
  result.frame_error.resize(r.S);
  for (Index k = 0; k < r.S; ++k) {
    double squares = 0;
    for (Index t = 0; t < r.T; ++t) squares += costs.step[t * r.S + k] * costs.step[t * r.S + k];
    result.frame_error[k] =
        (u.phase_error + std::sqrt(squares) * u.phase) * noise.systematic_draw();
  }
  // The final angle may be summed apart from the ones that turn B and C.
  result.final_turn.assign(result.turn.end() - r.S, result.turn.end());
  noise.shift(result.final_turn, std::span(costs.ends).last(r.S), 1);
  noise.shift(result.turn, costs.ends, 1);
  return result;
}

}  // namespace mambacheck::reference
