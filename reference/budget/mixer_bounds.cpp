#include "reference/budget/mixer_bounds.hpp"

#include "reference/budget/read_out_bound.hpp"
#include "reference/budget/running_sums.hpp"
#include "reference/budget/worst_case.hpp"
#include "reference/evaluate.hpp"
#include "reference/profiles/mamba1.hpp"
#include "reference/profiles/mamba2.hpp"

namespace mambacheck::reference {
namespace {

using Vector = std::vector<double>;
using enum Quantity;

// The absolute error of each step size, from the operands before they are prepared.
Vector step_errors(const Case& problem, const Contract& contract, const MixerOperands<double>& in) {
  const double u = contract.accumulator_roundoff(), operand = contract.operand_roundoff;
  const double cast = cast_error(problem, contract, {step_logit});
  Vector errors(in.step.size());
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const double bias = in.step_bias.empty() ? 0 : in.step_bias[i % in.step_bias.size()];
    const double argument = in.step[i] + bias;
    double slip = cast * std::abs(in.step[i]) + 2 * u * std::abs(argument) + contract.underflow;
    if (!in.step_bias.empty()) slip += operand * (std::abs(bias) + std::abs(argument) + slip);
    // softplus is convex. Its usual forms lose a few u in log(1 + exp(x)), and are x above 20.
    const double highest = argument + slip, moved = slip * sigmoid(highest);
    errors[i] = moved + (operand + kFunctionCost * u) * (softplus(argument) + moved) + 4 * u +
                contract.underflow + (highest > 20 ? 2 * Math<double>::exp(slip - argument) : 0);
  }
  return errors;
}

// A kernel that puts dt on x may lose that product to underflow. The result is what the largest
// such loss at every token would add up to in one channel.
Solution<double> weighted_value_underflow(const Recurrence<double>& given,
                                          const Contract& contract) {
  const auto magnitude = [](double value) { return std::abs(value); };
  Recurrence<double> r = given;
  r.P = 1;
  r.x.assign(r.T, 2);
  r.dt.assign(r.T, 1);
  r.B = mapped(std::move(r.B), magnitude), r.C = mapped(std::move(r.C), magnitude);
  r.h.assign(r.N, 0), r.write.assign(r.N, 0);
  Progress progress("underflow", r.T);
  Solution<double> sums = Rung<double>::solve(r, FormName::complex, progress);
  for (Vector* values : {&sums.y, &sums.h}) {
    for (double& value : *values) value *= contract.underflow;
  }
  return sums;
}

Solution<double> unit_bounds(const Recurrence<double>& r, const Contract& contract,
                             Roundings roundings, double A) {
  // A is rounded, and so is its product with dt.
  Vector decay(r.T);
  for (Index t = 0; t < r.T; ++t) {
    const double slip = std::abs(A) * roundings.step[t];
    decay[t] = slip + 2 * contract.operand_roundoff * (std::abs(r.adt[t]) + slip) +
               contract.underflow * (1 + r.dt[t]);
  }
  roundings.decay = decay;
  RecurrenceBounds bounds = worst_case(r, contract, roundings);
  const Solution<double> lost = weighted_value_underflow(r, contract);
  for (Index i = 0; i < r.T * r.P; ++i) bounds.y[i] += lost.y[i / r.P];
  for (Index i = 0; i < r.N * r.P; ++i) bounds.h[i] += lost.h[i / r.P];
  return {std::move(bounds.y), std::move(bounds.h), {}};
}

// `out` is left as [b*T, H*P]. bounds_of(recurrence, roundings, unit) gives those of y and h.
template <class Scan, class Operands, class BoundsOf>
Fields<double> mixer_bounds(const Case& problem, const Contract& contract, Progress& progress,
                            Operands operands_of, BoundsOf bounds_of) {
  const Fields<double> inputs = to_fields<double>(problem.inputs);
  Exact<double> exact({});
  const Mixer<double> mixer(problem, inputs, exact);
  MixerOperands<double> in = operands_of(mixer);
  const Vector steps = step_errors(problem, contract, in);
  mixer.prepare(in);
  const Scan scan(problem, inputs, in, exact);
  const double operands =
      kOperandRoundings +
      3 * cast_error(problem, contract, {value, key, query}) / contract.operand_roundoff;

  Fields<double> bounds = zero_results<double>(problem), truth = bounds;
  Vector &out = bounds.at("out"), &y = truth.at("out");
  parallel_for(scan.units(), [&](Index unit) {
    const auto r = scan.lower(unit);
    if (r.T == 0) return;  // the state is handed back, and at most rounded to its type
    const Vector step = scan.for_each_token(steps, unit);
    scan.scatter(unit, bounds_of(r, Roundings{operands, 0, 0, step}, unit), out, bounds);
    scan.scatter(unit, Rung<double>::solve(r, FormName::complex, progress), y, truth);
  });

  const ReadOut read_out{contract, 1, cast_error(problem, contract, {value}),
                         cast_error(problem, contract, {gate})};
  const Vector skips = in.D.empty() ? Vector(1) : mixer.for_each_channel(in.D);
  for (std::size_t i = 0; i < out.size(); ++i) {
    out[i] = read_out.bound(y[i], out[i], in.x[i], skips[i % skips.size()],
                            in.z.empty() ? nullptr : &in.z[i]);
  }
  return bounds;
}

}  // namespace

Fields<double> mamba2_bounds(const Case& problem, const Contract& contract, Progress& progress) {
  const Tensor& A = problem.inputs.at("A");
  return mixer_bounds<Mamba2Scan<double>>(
      problem, contract, progress, Mamba2Scan<double>::operands,
      [&](const Recurrence<double>& r, const Roundings& roundings, Index unit) {
        return unit_bounds(r, contract, roundings, A.at(unit % A.size()));
      });
}

Fields<double> mamba1_bounds(const Case& problem, const Contract& contract, Progress& progress) {
  const Sizes& s = problem.sizes;
  Fields<double> bounds = mixer_bounds<Mamba1Scan<double>>(
      problem, contract, progress,
      [&](const Mixer<double>& mixer) { return Mamba1Scan<double>::operands(s, mixer); },
      [&](const DiagonalRecurrence<double>& r, const Roundings& roundings, Index /*unit*/) {
        return worst_case(r, contract, roundings);
      });
  bounds.at("out") = each_transposed(std::move(bounds.at("out")), s.T, s.H);
  return bounds;
}

}  // namespace mambacheck::reference
