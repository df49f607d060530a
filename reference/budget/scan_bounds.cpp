#include "reference/budget/scan_bounds.hpp"

#include "reference/budget/mixer_bounds.hpp"
#include "reference/budget/read_out_bound.hpp"
#include "reference/budget/worst_case.hpp"
#include "reference/evaluate.hpp"
#include "reference/profiles/dense_scan.hpp"
#include "reference/profiles/mamba3_scan.hpp"

namespace mambacheck::reference {
namespace {

using Vector = std::vector<double>;

Roundings roundings_of(const Case& problem, const Contract& contract) {
  using enum Quantity;
  const double operand_casts =
      3 * cast_error(problem, contract, {value, key, query, state_key, state_value});
  const bool has_tanh =
      std::ranges::count(problem.layout(), angle_logit, &TensorSpec::quantity) > 0;
  return {.operands = kOperandRoundings + operand_casts / contract.operand_roundoff,
          .mix = cast_error(problem, contract, {mix, mix_logit}),
          .angle = contract.angle_error + cast_error(problem, contract, {angle, angle_logit}),
          // tanh as 2 sigmoid(2x) - 1: three operations near 1, of up to two roundoffs each.
          .angle_rate = has_tanh ? 6 * std::numbers::pi * contract.accumulator_roundoff() : 0};
}

Fields<double> dense_bounds(const Case& problem, const Contract& contract, Progress& progress) {
  const Fields<double> inputs = to_fields<double>(problem.inputs);
  Exact<double> exact({});
  const DenseScan<double> scan(problem, inputs, DenseOperands<double>::of_scan(problem, inputs),
                               exact);
  const Roundings roundings = roundings_of(problem, contract);
  Fields<double> bounds = zero_results<double>(problem);
  const Index heads = problem.sizes.H;
  parallel_for(problem.sizes.sequences() * heads, [&](Index unit) {
    const Recurrence<double> r = scan.lower(unit / heads, unit % heads);
    if (r.T == 0) return;
    const RecurrenceBounds head = worst_case(r, contract, roundings);
    scan.scatter(unit, head.y, head.h, head.write, bounds.at("out"), bounds);
    progress.advance(r.T);
  });
  return bounds;
}

class Mamba3Bounds {
 public:
  Mamba3Bounds(const Case& problem, const Contract& contract)
      : problem_(problem),
        s_(problem.sizes),
        contract_(contract),
        roundings_(roundings_of(problem, contract)),
        gate_cast_(cast_error(problem, contract, {Quantity::gate})),
        value_cast_(cast_error(problem, contract, {Quantity::value, Quantity::state_value})),
        key_cast_(cast_error(problem, contract, {Quantity::state_key})),
        inputs_(to_fields<double>(problem.inputs)),
        magnitudes_(magnitudes_of(problem, inputs_)),
        operands_(Mamba3Operands<double>::of_scan(problem, inputs_)),
        scan_(problem, inputs_, operands_, exact_),
        magnitude_scan_(problem, magnitudes_, Mamba3Operands<double>::of_scan(problem, magnitudes_),
                        exact_) {
    if (s_.mimo) roundings_.operands += 2;  // MIMO_V, and its product with V
    roundings_.mix += 2 * contract.accumulator_roundoff() + contract.angle_error / 2;
  }

  Fields<double> solve(Progress& progress) const {
    Fields<double> bounds = zero_results<double>(problem_);
    const std::vector<Sequence> sequences = problem_.sequences();
    parallel_for(s_.sequences() * s_.H, [&](Index unit) {
      const Index i = unit / s_.H, head = unit % s_.H;
      if (sequences[i].length() == 0) return passed_on(i, head).scatter(s_, i, head, bounds);
      const Recurrence<double> r = scan_.lower(i, head);
      Recurrence<double> sizes = magnitude_scan_.lower(i, head);
      sizes.start_angle = r.start_angle;
      const RecurrenceBounds core = worst_case(sizes, contract_, roundings_);
      const Vector y = Rung<double>::solve(r, FormName::complex, progress).y;
      scan_.scatter(read_out(r, y, core.y, sequences[i], head), sequences[i], head,
                    bounds.at("out"));
      final_state(sizes, core, sequences[i], head).scatter(s_, i, head, bounds);
    });
    return bounds;
  }

 private:
  // A kernel may round a key and its bias apart, so the two must not cancel in the bound.
  static Fields<double> magnitudes_of(const Case& problem, Fields<double> inputs) {
    for (const TensorSpec& spec : problem.layout()) {
      if (spec.is_result() || spec.quantity == Quantity::log_decay ||
          spec.quantity == Quantity::mix_logit)
        continue;
      for (double& value : inputs.at(spec.name))
        value = spec.quantity == Quantity::state_angle ? 0 : std::abs(value);
    }
    return inputs;
  }

  // The skip, the gate and the sum over ranks.
  [[nodiscard]] Vector read_out(const Recurrence<double>& r, const Vector& y, const Vector& y_bound,
                                const Sequence& sequence, Index head) const {
    const double operand = contract_.operand_roundoff, underflow = contract_.underflow;
    const ReadOut read_out{contract_, s_.R, value_cast_, gate_cast_ + (s_.mimo ? 2 * operand : 0)};
    const double skip = s_.skip ? operands_.D.gather(kOnce, head, 1, 1)[0] : 0;
    const Vector z = s_.gate ? scan_.gate_arguments(sequence, head) : Vector();
    const Vector factors =
        s_.mimo ? operands_.MIMO_Out.gather(kOnce, head, s_.R, s_.P) : Vector(s_.P, 1);

    Vector bound(r.T * s_.P);
    for (Index row = 0, i = 0; row < r.T * s_.R; ++row) {
      for (Index p = 0; p < s_.P; ++p, ++i) {
        const double gated =
            read_out.bound(y[i], y_bound[i], r.x[i], skip, s_.gate ? &z[i] : nullptr);
        bound[row / s_.R * s_.P + p] +=
            std::abs(factors[row % s_.R * s_.P + p]) * gated + underflow;
      }
    }
    return bound;
  }

  [[nodiscard]] Mamba3State<double> final_state(const Recurrence<double>& sizes,
                                                const RecurrenceBounds& core,
                                                const Sequence& sequence, Index head) const {
    Mamba3State<double> bound{
        core.drift,
        core.h,
        {},
        operands_.V.gather({sequence.row, sequence.end - 1, sequence.end}, head, 1, s_.P)};
    for (double& value : bound.value) value = value_cast_ * std::abs(value);
    for (double& angle : bound.angle) angle += contract_.phase_error;
    // The frame drifts along with the angle.
    for (Index i = 0; i < 2 * s_.S * s_.P; ++i)
      bound.h[i] += core.drift[i / (2 * s_.P)] * core.h_size[i];
    const double rounding =
        roundings_.operands * contract_.operand_roundoff + 16 * contract_.accumulator_roundoff();
    const double* keys = &sizes.B[(sizes.T - 1) * sizes.R * sizes.N];
    for (Index i = 0; i < sizes.R * sizes.N; ++i) {
      const Index k = i % sizes.N / 2;
      bound.keys.push_back((rounding + (k < s_.S ? bound.angle[k] : 0)) *
                               modulus(keys[i & ~1], keys[i | 1]) +
                           4 * contract_.underflow);
    }
    return bound;
  }

  // An empty sequence hands its state back, though it may cast it, and wrap the angle.
  [[nodiscard]] Mamba3State<double> passed_on(Index i, Index head) const {
    Mamba3State<double> bound = scan_.initial_state(i, head);
    for (double& angle : bound.angle)
      angle = contract_.phase_error + (16 + 2 * std::abs(angle)) * contract_.phase_roundoff;
    for (double& value : bound.h) value = contract_.accumulator_roundoff() * std::abs(value);
    for (double& value : bound.keys) value = key_cast_ * std::abs(value);
    for (double& value : bound.value) value = value_cast_ * std::abs(value);
    return bound;
  }

  const Case& problem_;
  const Sizes& s_;
  const Contract& contract_;
  Roundings roundings_;
  double gate_cast_, value_cast_, key_cast_;
  Fields<double> inputs_, magnitudes_;
  Mamba3Operands<double> operands_;
  Exact<double> exact_{{}};
  Mamba3Scan<double> scan_, magnitude_scan_;
};

Fields<double> mamba3_bounds(const Case& problem, const Contract& contract, Progress& progress) {
  return Mamba3Bounds(problem, contract).solve(progress);
}

}  // namespace

Fields<double> scan_bounds(const Case& problem, const Contract& contract) {
  Progress progress("bound", problem.sizes.b * problem.sizes.T * problem.sizes.H);
  using Bounds = Fields<double> (*)(const Case&, const Contract&, Progress&);
  static const std::map<std::string_view, Bounds> by_profile = {{"mamba3-dense", dense_bounds},
                                                                {"mamba3", mamba3_bounds},
                                                                {"mamba3-2.3.2", mamba3_bounds},
                                                                {"mamba2", mamba2_bounds},
                                                                {"mamba1", mamba1_bounds}};
  return by_profile.at(problem.profile->name)(problem, contract, progress);
}

}  // namespace mambacheck::reference
