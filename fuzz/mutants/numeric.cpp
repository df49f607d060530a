// Mutants that leave a range, round too much, or lose the phase.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "fuzz/emulated_scan.hpp"
#include "fuzz/mutants/edits.hpp"

namespace mambacheck {
namespace {

using namespace edits;
using enum Quantity;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kTurn = 2 * std::numbers::pi;

DType wide_type(const Case& problem) { return default_contract(problem.precision).wide; }

bool exp_overflows(double x, DType type) { return x > std::log(largest_finite(type)); }

void clamp(Case& problem, Quantity quantity, double low, double high) {
  edit(problem, quantity, [=](const Element& e) { return std::clamp(e.value, low, high); });
}

// For a function written as a quotient of exp(factor * x), which is then inf / inf.
void overflow(Case& problem, Quantity quantity, double factor) {
  edit(problem, quantity, [&](const Element& e) {
    return exp_overflows(factor * e.value, wide_type(problem)) ? kNaN : e.value;
  });
}

// NaN at each token where spoils(the chunk's log-decay up to it).
Solution spoil_where(const Recurrence& r, const CorrectScan& correct,
                     const std::function<bool(double)>& spoils) {
  Solution solution = correct(r);
  double sum = 0;
  for (Index t = 0; t < r.T; ++t) {
    sum = (t % kChunk == 0 ? 0 : sum) + r.adt[t];
    if (spoils(sum)) fill_token(r, solution, t, kNaN);
  }
  return solution;
}

// A tree of additions is not monotone, so a later sum may lie an ulp above an earlier one.
Solution exponentiate_unclamped(const Recurrence& r, const CorrectScan& correct) {
  const DType wide = correct.contract.wide;
  return spoil_where(r, correct,
                     [=](double sum) { return exp_overflows(-sum * unit_roundoff(wide), wide); });
}

template <DType kType, Index kTokens>
Solution round_state(const Recurrence& r, const CorrectScan& correct) {
  return in_chunks(r, correct, kTokens, [](Recurrence& part, Index) {
    edit(part.h, [](double h) { return round_to(kType, h); });
  });
}

template <int kDigits>
void narrow_operands(Recurrence& r) {
  for (std::vector<double>* values : {&r.x, &r.B, &r.C})
    edit(*values, [](double value) { return round_to_digits(value, kDigits); });
}

Solution truncate(const Recurrence& given, const CorrectScan& correct) {
  const auto chop = [digits = -std::ilogb(correct.contract.operand_roundoff)](double value) {
    int exponent = 0;
    const double fraction = std::frexp(value, &exponent);
    return std::ldexp(std::trunc(std::ldexp(fraction, digits)), exponent - digits);
  };
  // As the weighted keys and the results are, on their way to a product.
  Recurrence r = given;
  for (Index t = 0; t < r.T; ++t) r.dt[t] = chop(r.dt[t]);
  Solution solution = correct(r);
  edit(solution.y, chop);
  return solution;
}

// The angles that a kernel really turns by, if it keeps their sum as next(the sum + an angle).
void keep_phase(Recurrence& r, const std::function<double(double)>& next) {
  for (Index k = 0; k < r.S; ++k) {
    double sum = r.start_angle[k];
    for (Index t = 0; t < r.T; ++t) {
      const double before = std::exchange(sum, next(sum - r.phi[t * r.S + k]));
      r.phi[t * r.S + k] = std::remainder(before - sum, kTurn);
    }
  }
}

double wrapped(double angle, double turn = kTurn) {
  return angle - turn * std::floor(angle / turn);
}

Solution never_wrap(const Recurrence& given, const CorrectScan& correct) {
  Recurrence r = given;
  keep_phase(r, [&](double sum) { return round_to(correct.contract.wide, sum); });
  return correct(r);
}

// The whole turns go back into the angle state, which the profile has reduced.
void return_unwrapped(const Request& request, Tensors& results) {
  const Case& c = request.problem;
  const Sizes& s = c.sizes;
  edit(request, results, state_angle, [&, sequences = c.sequences()](const Element& e) {
    const auto [row, begin, end] = sequences[e.at("n")];
    const Index head = e.at("H"), heads = s.shared_angles ? 1 : s.H;
    double sum = s.resumed ? c.inputs.at("Input_Angle_State").at(e.flat) : 0;
    for (Index t = begin; t < end; ++t) {
      sum += kTurn / 2 * c.inputs.at("DT").at((row * s.H + head) * s.T + t) *
             std::tanh(c.inputs.at("Angles").at(((row * s.T + t) * heads + head % heads) * s.S +
                                                e.at("S")));
    }
    return e.value + kTurn * std::round((sum - e.value) / kTurn);
  });
}

Mutants ranges() {
  return {
      Mutant("mask_multiplied_after_exp", kScalarScans,
             {.solve =
                  [](const Recurrence& r, const CorrectScan& correct) {
                    return spoil_where(r, correct, [&](double sum) {
                      return exp_overflows(-sum, correct.contract.wide);
                    });
                  }})
          .models("state-spaces/mamba#352")
          .under("finite"),
      Mutant("decay_as_a_ratio", kScalarScans + kLayers,
             {.solve =
                  [](const Recurrence& r, const CorrectScan& correct) {
                    return spoil_where(r, correct, [&](double sum) {
                      return round_to(correct.contract.wide, std::exp(sum)) == 0;
                    });
                  }})
          .models("MzeroMiko/mamba-mini#6")
          .under("finite"),
      Mutant("prefix_difference_not_clamped", kScans, {.solve = exponentiate_unclamped})
          .models("vllm-project/vllm#37501")
          .under("finite")
          .live_only(),
      Mutant("softplus_without_linear_branch", kLayers,
             {.solve =
                  [](const Recurrence& given, const CorrectScan& correct) {
                    Recurrence r = given;
                    edit(r.dt, [&](double dt) {
                      return exp_overflows(dt, correct.contract.wide) ? kNaN : dt;
                    });
                    return correct(r);
                  }})
          .models("state-spaces/mamba@3854ad8")
          .under("finite"),
      Mutant("sigmoid_overflows", kAuthorsScan,
             {.inputs = [](Case& c) { overflow(c, mix_logit, 1); }})
          .under("finite"),
      Mutant("silu_overflows", kAuthorsScan, {.inputs = [](Case& c) { overflow(c, gate, 1); }})
          .under("finite"),
      Mutant("tanh_overflows", kAuthorsScan,
             {.inputs = [](Case& c) { overflow(c, angle_logit, 2); }})
          .under("finite"),
      Mutant("norm_without_eps", kLayers, {.inputs = [](Case& c) { c.eps = 0; }}).under("finite"),
      Mutant("step_at_most_1", kScalarScans + kLayers,
             {.operands =
                  [](Recurrence& r) { edit(r.dt, [](double dt) { return std::min(dt, 1.0); }); }})
          .models("huggingface/transformers#35154"),
      Mutant("step_at_most_50", kScalarScans + kLayers,
             {.operands =
                  [](Recurrence& r) { edit(r.dt, [](double dt) { return std::min(dt, 50.0); }); }}),
      Mutant("step_at_least_1e-3", kScalarScans + kLayers,
             {.operands =
                  [](Recurrence& r) { edit(r.dt, [](double dt) { return std::max(dt, 1e-3); }); }})
          .models("huggingface/transformers#48989"),
      Mutant("step_at_least_1e-5", kScans, {.inputs = [](Case& c) { clamp(c, step, 1e-5, 1e30); }}),
      Mutant("log_decay_at_least_-10", kScalarScans,
             {.operands =
                  [](Recurrence& r) {
                    edit(r.adt, [](double adt) { return std::max(adt, -10.0); });
                  }}),
      Mutant("log_decay_at_least_-30", kScans,
             {.inputs = [](Case& c) { clamp(c, log_decay, -30, 0); }})
          .harmless_in({MC_F16}),
      Mutant("log_decay_at_most_-1e-4", kScans,
             {.inputs = [](Case& c) { clamp(c, log_decay, -1e30, -1e-4); }}),
      Mutant(
          "past_never_forgotten", kScalarScans,
          {.operands =
               [](Recurrence& r) { edit(r.adt, [](double adt) { return std::max(adt, -0.1); }); }})
          .under("forgetting"),
      Mutant("gate_within_20", kAuthorsScan, {.inputs = [](Case& c) { clamp(c, gate, -20, 20); }}),
      Mutant("mix_logit_within_6", kAuthorsScan,
             {.inputs = [](Case& c) { clamp(c, mix_logit, -6, 6); }}),
      Mutant("angle_logit_within_2", kAuthorsScan,
             {.inputs = [](Case& c) { clamp(c, angle_logit, -2, 2); }}),
      Mutant("angle_within_half_a_turn", kScans,
             {.operands =
                  [](Recurrence& r) {
                    edit(r.phi, [](double phi) { return std::clamp(phi, -kTurn / 2, kTurn / 2); });
                  }}),
      Mutant("values_within_50", kAllScans, {.inputs = [](Case& c) { clamp(c, value, -50, 50); }})
          .under("linearity"),
      Mutant("keys_within_10", kAllScans, {.inputs = [](Case& c) { clamp(c, key, -10, 10); }})
          .under("linearity"),
      Mutant("small_values_flushed", kAllScans,
             {.inputs =
                  [](Case& c) {
                    edit(c, value,
                         [](const Element& e) { return std::abs(e.value) < 1e-4 ? 0 : e.value; });
                  }})
          .under("linearity"),
      Mutant("state_within_100", kScalarScans,
             {.solve =
                  [](const Recurrence& r, const CorrectScan& correct) {
                    return in_chunks(r, correct, 16, [](Recurrence& part, Index) {
                      edit(part.h, [](double h) { return std::clamp(h, -100.0, 100.0); });
                    });
                  }})
          .under("linearity"),
  };
}

Mutants precisions() {
  return {
      Mutant("state_in_bf16", kScalarScans, {.solve = round_state<DType::bf16, 1>})
          .models("ml-explore/mlx-lm#988"),
      Mutant("state_in_f16", kScalarScans, {.solve = round_state<DType::f16, 1>})
          .models("vllm-project/vllm#13466"),
      Mutant("state_in_bf16_between_chunks", kScalarScans,
             {.solve = round_state<DType::bf16, kChunk>}),
      Mutant("operands_in_bf16", kScalarScans + kLayers, {.operands = narrow_operands<8>})
          .models("state-spaces/mamba#1017")
          .harmless_in({MC_BF16})
          .survives_in({MC_TF32, MC_F16},
                       "in a layer, three roundings of 2^-8 hide among the dozens of 2^-11 that "
                       "are allowed"),
      Mutant("operands_in_tf32", kScalarScans + kLayers, {.operands = narrow_operands<11>})
          .harmless_in({MC_TF32, MC_F16, MC_BF16}),
      Mutant("operands_in_f32", kScalarScans + kLayers, {.operands = narrow_operands<24>})
          .harmless_in({MC_F32, MC_TF32, MC_F16, MC_BF16}),
      Mutant("decay_in_bf16", kScalarScans,
             {.operands =
                  [](Recurrence& r) {
                    edit(r.adt, [](double adt) {
                      return adt < -50 ? adt : std::log(round_to(DType::bf16, std::exp(adt)));
                    });
                  }}),
      Mutant("decay_in_f16", kScalarScans,
             {.operands =
                  [](Recurrence& r) {
                    edit(r.adt, [](double adt) {
                      return adt < -5 ? adt : std::log(round_to(DType::f16, std::exp(adt)));
                    });
                  }})
          .models("state-spaces/mamba@1e6aa5e"),
      Mutant("log_decay_summed_in_bf16", kScalarScans,
             {.operands =
                  [](Recurrence& r) {
                    double sum = 0;
                    for (Index t = 0; t < r.T; ++t) {
                      const double before = t % kChunk == 0 ? 0 : sum;
                      sum = round_to(DType::bf16, before + r.adt[t]);
                      r.adt[t] = sum - before;
                    }
                  }}),
      Mutant("truncation", kScans, {.solve = truncate}).harmless_in({MC_F64, MC_F32, MC_TF32}),
      Mutant("gain_of_half_a_percent", kScalarScans,
             {.solution = [](const Recurrence&, Solution& s) { scale(s.y, 1.005); }}),
      Mutant("gain_of_a_tenth_of_a_percent", kScans,
             {.solution = [](const Recurrence&, Solution& s) { scale(s.y, 1.001); }})
          .survives_in({MC_BF16},
                       "it is a quarter of one rounding, which the rounding of a constant may add "
                       "to a gain"),
      Mutant("loss_of_a_tenth_of_a_percent", kScans,
             {.solution = [](const Recurrence&, Solution& s) { scale(s.y, 0.999); }})
          .survives_in({MC_TF32, MC_BF16},
                       "truncating tf32 operands may lose as much, and in bf16 it is a quarter of "
                       "one rounding"),
  };
}

Mutants phases() {
  return {
      Mutant("angles_3_percent_off", kScans,
             {.operands = [](Recurrence& r) { scale(r.phi, 1.03); }})
          .under("orthogonality"),
      Mutant("angles_half_a_percent_off", kScans,
             {.operands = [](Recurrence& r) { scale(r.phi, 1.005); }}),
      Mutant("phase_summed_in_bf16", kScans,
             {.operands =
                  [](Recurrence& r) {
                    keep_phase(r, [](double sum) { return round_to(DType::bf16, wrapped(sum)); });
                  }}),
      Mutant("phase_summed_in_f16", kScans,
             {.operands =
                  [](Recurrence& r) {
                    keep_phase(r, [](double sum) { return round_to(DType::f16, wrapped(sum)); });
                  }}),
      Mutant(
          "phase_wrapped_at_6.28", kScans,
          {.operands =
               [](Recurrence& r) { keep_phase(r, [](double sum) { return wrapped(sum, 6.28); }); }})
          .survives_in({MC_BF16},
                       "it scales the angles by 5e-4, and the contract allows a fast tanh as much"),
      Mutant("phase_wrapped_at_pi", kScans + kLayers,
             {.operands =
                  [](Recurrence& r) {
                    keep_phase(r, [](double sum) { return wrapped(sum, kTurn / 2); });
                  }}),
      Mutant("phase_never_wrapped", kAuthorsScan,
             {.solve = never_wrap, .results = return_unwrapped})
          .models("state-spaces/mamba#922")
          .under("drift")
          .live_only(),
  };
}

}  // namespace

void add_numeric_mutants(Mutants& all) {
  add_class(all, "range", ranges());
  add_class(all, "precision", precisions());
  add_class(all, "phase", phases());
}

}  // namespace mambacheck
