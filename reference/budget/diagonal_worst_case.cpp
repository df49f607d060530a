// The worst-case bound for Mamba-1's recurrence: that of worst_case.cpp, for each entry on its own.
#include <cmath>

#include "reference/budget/running_sums.hpp"
#include "reference/budget/worst_case.hpp"
#include "reference/numbers/math.hpp"
#include "reference/numbers/vectorised.hpp"

namespace mambacheck::reference {

Solution<double> worst_case(const DiagonalRecurrence<double>& r, const Contract& contract,
                            const Roundings& roundings) {
  const double u = contract.accumulator_roundoff(), operand = contract.operand_roundoff,
               stored = contract.state_roundoff, underflow = contract.underflow;
  const double wide_underflow = std::ldexp(1.0, info(contract.wide).min_exponent);
  const double along_path =
      roundings.operands * operand + static_cast<double>(r.N + longest_chunk(r.T) + 16) * u;
  const SumCosts costs = unit_rate_costs(r, contract, Tail::worst);

  Solution<double> bounds{std::vector<double>(r.x.size()), std::vector<double>(r.h.size()), {}};
  // The state without cancellation, its error, and all that has been written to it.
  std::vector<double> size(r.h.size()), error(r.h.size()), written(r.h.size());
  for (Index i = 0; i < r.N * r.P; ++i) {
    size[i] = written[i] = std::abs(r.h[i]);
    error[i] = size[i] * compounded(u * std::abs(r.A[i]) * costs.ends[i % r.P] + stored);
  }

  const auto advance = [&](Index t, Index n) {
    const double key = std::abs(r.B[t * r.N + n]), query = std::abs(r.C[t * r.N + n]);
#pragma omp simd
    for (Index p = 0; p < r.P; ++p) {
      const Index i = n * r.P + p, at = t * r.P + p;
      const double rate = std::abs(r.A[i]), dt = r.dt[at], x = std::abs(r.x[at]);
      const double alpha = Math<double>::exp(-rate * dt), slip = roundings.step[at];
      const double decay = rate * (slip + 2 * operand * (dt + slip) + u * costs.step[at]) +
                           kFunctionCost * u + stored + underflow * (1 + dt);
      // A huge running sum can swallow a token's decay whole.
      const double swallowed = Math<double>::exp(std::min(decay - rate * dt, 0.0));
      const double step = (decay > 1 ? swallowed : 0) + alpha * compounded(decay);
      const double ends = compounded(u * rate * costs.ends[at] + stored);
      error[i] = alpha * error[i] + step * (error[i] + size[i]) + (ends * dt + slip) * key * x +
                 underflow * (2 + key + x);
      size[i] = alpha * size[i] + dt * key * x;
      written[i] += dt * key * x;
      bounds.h[i] = read_error(size[i], error[i], along_path, ends) + 2 * underflow +
                    4 * wide_underflow * written[i];
      bounds.y[at] += query * bounds.h[i] + underflow * (1 + size[i]);
    }
  };
  for (Index t = 0; t < r.T; ++t) {
    vectorised([&] {
      for (Index n = 0; n < r.N; ++n) advance(t, n);
    });
  }
  return bounds;
}

}  // namespace mambacheck::reference
