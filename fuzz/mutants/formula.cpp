// Mutants that compute another formula, or read a parameter of another head, group or rank.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "fuzz/mutants/edits.hpp"
#include "reference/layers.hpp"

namespace mambacheck {
namespace {

using namespace edits;
using enum Quantity;

// The turn of the second tap is undone by giving its write a token of its own.
Solution leave_second_tap_unturned(const Recurrence& r, const CorrectScan& correct) {
  return in_chunks(r, correct, 1, [](Recurrence& token, Index) {
    std::vector<double> back = token.phi;
    scale(back, -1);
    reference::turn_pairs(token.write.data(), back, token.P);
  });
}

void swap_pairing(Case& problem) {
  const Index half = problem.sizes.N / 2;
  const bool split = problem.sizes.mimo;
  for (const Quantity quantity : {key, query, key_bias, query_bias}) {
    edit(problem, quantity, [=](const Element& e) {
      const Index n = e.at("N");
      if (n >= 2 * half) return e.value;
      return e.moved_to("N", split ? n % half * 2 + n / half : n / 2 + n % 2 * half);
    });
  }
}

void delay(std::vector<double>& values, Index width) {
  std::copy_backward(values.begin(), values.end() - width, values.end());
}

// The scan takes A * dt, so a change to A is one to that product.
void edit_rates(Recurrence& r, const std::function<double(double)>& change) {
  for (Index t = 0; t < r.T; ++t) r.adt[t] = change(r.adt[t] / r.dt[t]) * r.dt[t];
}

Solution keep_ranks_apart(const Recurrence& r, const CorrectScan& correct) {
  Solution solution = correct(r);
  for (Index rank = 0; rank < r.R && r.R > 1; ++rank) {
    Recurrence alone = r;
    const auto ours = [&](std::size_t i) { return static_cast<Index>(i) / r.P % r.R == rank; };
    for (std::size_t i = 0; i < r.x.size(); ++i) alone.x[i] = ours(i) ? r.x[i] : 0;
    const std::vector<double> y = correct(alone).y;
    for (std::size_t i = 0; i < y.size(); ++i) solution.y[i] = ours(i) ? y[i] : solution.y[i];
  }
  return solution;
}

// Each head gets a group of its own, which is a copy of group_of(head).
void regroup(Case& problem, const std::function<Index(Index head)>& group_of) {
  if (problem.sizes.G == 1) return;
  const Case old = problem;
  problem.sizes.G = problem.sizes.H;
  for (const TensorSpec& spec : problem.layout()) {
    if (!spec.axis("G") || spec.is_result()) continue;
    const Tensor& groups = old.inputs.at(spec.name);
    Tensor heads(groups.type(), spec.shape());
    for (Index head = 0; head < problem.sizes.H; ++head)
      heads.paste(*spec.axis("G"), head,
                  groups.slice(*spec.axis("G"), group_of(head), group_of(head) + 1));
    problem.inputs.at(spec.name) = heads;
  }
}

// In the authors' frame, a bias that is added late is a bias that was turned back first.
void add_bias_after_rotation(Recurrence& r) {
  std::vector<double> summed(r.S), mean(r.R * r.N);
  for (std::size_t i = 0; i < r.B.size(); ++i) mean[i % mean.size()] += r.B[i] / r.T;
  for (Index t = 0; t < r.T; ++t) {
    for (Index k = 0; k < r.S; ++k) summed[k] += r.phi[t * r.S + k];
    std::vector<double> turned = mean;
    for (Index rank = 0; rank < r.R; ++rank) reference::turn_pairs(&turned[rank * r.N], summed, 1);
    for (std::size_t i = 0; i < mean.size(); ++i) r.B[t * mean.size() + i] += turned[i] - mean[i];
  }
}

void first_of(Case& problem, Quantity quantity, std::string_view axis) {
  edit(problem, quantity, [=](const Element& e) { return e.moved_to(axis, 0); });
}

// An eps that swamps the mean square turns a norm into a constant factor, which the weights undo.
void skip_norms(Case& problem) {
  problem.eps = 0x1p20;
  scale(problem, norm_weight, 0x1p10);
}

Mutants taps() {
  return {
      Mutant("second_tap_dropped", kScans + kLayers,
             {.operands =
                  [](Recurrence& r) {
                    edit_taps(r, [](Index, Taps taps) { return Taps{taps.own, 0}; });
                  }})
          .under("two-tap"),
      Mutant("second_tap_not_decayed", kScans + kLayers,
             {.operands =
                  [](Recurrence& r) {
                    edit_taps(r, [&](Index t, Taps taps) {
                      return Taps{taps.own, taps.previous * std::exp(std::min(-r.adt[t], 1.0))};
                    });
                  }})
          .under("two-tap"),
      Mutant("second_tap_not_rotated", kScans + kLayers, {.solve = leave_second_tap_unturned})
          .under("two-tap"),
      Mutant("second_tap_with_previous_step", kScans,
             {.operands =
                  [](Recurrence& r) {
                    edit_taps(r, [&, dt = r.dt](Index t, Taps taps) {
                      return Taps{taps.own, r.one_minus_lam[t] * dt[std::max<Index>(t - 1, 0)]};
                    });
                  }})
          .under("two-tap"),
      Mutant("second_tap_added_and_subtracted", kScans, {}, "subtracted_diagonal")
          .under("causality")
          .live_only(),
      Mutant("taps_swapped", kScans + kLayers,
             {.operands =
                  [](Recurrence& r) {
                    edit_taps(r, [](Index, Taps taps) { return Taps{taps.previous, taps.own}; });
                  }})
          .under("two-tap"),
      Mutant("plain_trapezoid", kScans + kLayers,
             {.operands =
                  [](Recurrence& r) {
                    edit_taps(r, [&](Index t, Taps) { return Taps{r.dt[t] / 2, r.dt[t] / 2}; });
                  }})
          .under("two-tap"),
      Mutant("step_left_off_the_write", kScalarScans,
             {.operands = [](Recurrence& r) { std::ranges::fill(r.dt, 1); }})
          .models("swfsql/burn-mamba@6f6c2622"),
  };
}

Mutants decays() {
  return {
      Mutant("rate_clamped_before_negation", kAuthorsLayer,
             {.operands = [](Recurrence& r) { edit_rates(r, [](double) { return 1e-4; }); }})
          .models("fla-org/flash-linear-attention#1013"),
      Mutant("rate_by_softplus", kAuthorsLayer,
             {.inputs = [](Case& c) { c.profile = &parse_profile("mamba3-2.3.2"); }})
          .models("silvermpx/mamba-rs@368a382"),
      Mutant(
          "rate_floor_too_high", kAuthorsLayer,
          {.operands =
               [](Recurrence& r) { edit_rates(r, [](double A) { return std::min(A, -1e-3); }); }}),
      Mutant("decay_rate_1_percent_off", kScalarScans,
             {.operands = [](Recurrence& r) { scale(r.adt, 1.01); }}),
      Mutant("decay_of_previous_token", kScalarScans + kLayers,
             {.operands = [](Recurrence& r) { delay(r.adt, 1); }}),
      Mutant("decay_by_bilinear_rule", kScalarScans,
             {.operands =
                  [](Recurrence& r) {
                    edit(r.adt, [](double a) { return a > -1 ? 2 * std::atanh(a / 2) : a; });
                  }}),
      Mutant("step_bias_dropped", kLayers, {.inputs = [](Case& c) { scale(c, step_bias, 0); }}),
  };
}

Mutants rotations() {
  return {
      Mutant("rotation_reversed", kScans + kLayers,
             {.operands = [](Recurrence& r) { scale(r.phi, -1); }})
          .under("orthogonality"),
      Mutant("rotation_dropped", kScans + kLayers,
             {.operands = [](Recurrence& r) { scale(r.phi, 0); }})
          .under("parity"),
      Mutant("rotation_a_token_late", kScans + kLayers,
             {.operands = [](Recurrence& r) { delay(r.phi, r.S); }})
          .under("parity"),
      Mutant("rotation_shrinks", kScans,
             {.operands =
                  [](Recurrence& r) {
                    for (Index t = 0; t < r.T && r.S > 0; ++t)
                      r.adt[t] -= 1e-2 * std::abs(r.phi[t * r.S]);
                  }})
          .under("orthogonality"),
      Mutant("angle_without_step", kScans + kLayers,
             {.operands =
                  [](Recurrence& r) {
                    for (Index i = 0; i < r.T * r.S; ++i)
                      r.phi[i] /= std::max(r.dt[i / r.S], 1e-30);
                  }}),
      Mutant("angle_without_tanh", kAuthorsScan + kAuthorsLayer,
             {.operands =
                  [](Recurrence& r) {
                    for (Index i = 0; i < r.T * r.S; ++i) {
                      const double most = std::numbers::pi * r.dt[i / r.S];
                      if (most > 0)
                        r.phi[i] = most * std::atanh(std::clamp(r.phi[i] / most, -0.999, 0.999));
                    }
                  }}),
      Mutant("other_pairing", kScans, {.inputs = swap_pairing}),
      Mutant("bias_added_after_rotation", kAuthorsScan, {.operands = add_bias_after_rotation}),
  };
}

Mutants around_the_scan() {
  return {
      Mutant("gain_of_1_percent", kAllScans + kLayers,
             {.results =
                  [](const Request& q, Tensors& t) {
                    edit(q, t, output, [](const Element& e) { return 1.01 * e.value; });
                  }})
          .survives_in({MC_BF16},
                       "the dense layer's parameters may all be rounded, which moves its gain by "
                       "nearly as much"),
      Mutant("skip_dropped", kAuthorsScan + kAuthorsLayer,
             {.inputs = [](Case& c) { scale(c, skip, 0); }}),
      Mutant("skip_not_scaled", kAuthorsScan + kAuthorsLayer,
             {.inputs = [](Case& c) { edit(c, skip, [](const Element&) { return 1; }); }}),
      Mutant("query_bias_dropped", kAuthorsScan + kLayers,
             {.inputs = [](Case& c) { scale(c, query_bias, 0); }}),
      Mutant("biases_swapped", kAuthorsScan,
             {.inputs = [](Case& c) { std::swap(c.inputs.at("Q_bias"), c.inputs.at("K_bias")); }}),
      Mutant("gate_by_hard_sigmoid", kAuthorsScan,
             {.results =
                  [](const Request& q, Tensors& t) {
                    if (!q.problem.sizes.gate || q.problem.sizes.mimo) return;
                    edit(q, t, output, [&](const Element& e) {
                      const double z = std::clamp(q.problem.inputs.at("Z").at(e.flat), -4.0, 4.0);
                      return e.value * (1 + std::exp(-z)) * std::clamp(z / 6 + 0.5, 0.0, 1.0);
                    });
                  }}),
      Mutant("norms_skipped", kLayers, {.inputs = skip_norms}).under("bcnorm"),
      Mutant("norm_to_unit_length", kLayers,
             {.inputs = [](Case& c) { scale(c, "C_norm.weight", 1 / std::sqrt(c.sizes.N)); }})
          .under("bcnorm"),
      Mutant("norm_with_a_tenth_of_eps", kLayers, {.inputs = [](Case& c) { c.eps /= 10; }}),
      Mutant("norm_weights_swapped", kLayers,
             {.inputs =
                  [](Case& c) {
                    std::swap(c.inputs.at("B_norm.weight"), c.inputs.at("C_norm.weight"));
                  }}),
      Mutant("bias_before_weight", kLayers,
             {.inputs =
                  [](Case& c) {
                    edit(c, key_bias, [&](const Element& e) {
                      return e.value * c.inputs.at("B_norm.weight").at(e.at("N"));
                    });
                  }})
          .under("bcnorm"),
  };
}

Mutants groups() {
  return {
      Mutant("first_group_for_all_heads", kAuthorsScan + kMixerScans,
             {.inputs = [](Case& c) { regroup(c, [](Index) { return 0; }); }}),
      Mutant(
          "groups_taken_in_turn", kAuthorsScan + kMixerScans,
          {.inputs = [](Case& c) { regroup(c, [G = c.sizes.G](Index head) { return head % G; }); }})
          .models("ggml-org/llama.cpp#15625"),
      Mutant("first_heads_skip", kAuthorsScan + kAuthorsLayer,
             {.inputs = [](Case& c) { first_of(c, skip, "H"); }})
          .models("state-spaces/mamba#893"),
      Mutant("first_heads_bias", kAuthorsScan + kLayers,
             {.inputs = [](Case& c) { first_of(c, key_bias, "H"); }}),
      Mutant("first_heads_angles", kAuthorsScan,
             {.inputs = [](Case& c) { first_of(c, angle_logit, "H"); }}),
      Mutant("first_rows_decay", kScans, {.inputs = [](Case& c) { first_of(c, log_decay, "b"); }})
          .under("batching"),
      Mutant("first_ranks_bias", kAuthorsScan + kLayers,
             {.inputs = [](Case& c) { first_of(c, query_bias, "R"); }}),
      Mutant("rank_axes_transposed", kAuthorsScan + kAuthorsLayer,
             {.inputs =
                  [](Case& c) {
                    edit(c, rank_factor, [R = c.sizes.R, P = c.sizes.P](const Element& e) {
                      return e.tensor.at((e.at("H") * P + e.at("P")) * R + e.at("R"));
                    });
                  }}),
      Mutant("ranks_kept_apart", kScans + kLayers, {.solve = keep_ranks_apart}).under("rank-sum"),
      Mutant("ranks_averaged", kScans + kLayers,
             {.operands = [](Recurrence& r) { scale(r.x, 1.0 / r.R); }})
          .under("rank-sum"),
  };
}

}  // namespace

void add_formula_mutants(Mutants& all) {
  for (const auto list : {taps, decays, rotations, around_the_scan})
    add_class(all, "formula", list());
  add_class(all, "groups and broadcast", groups());
}

}  // namespace mambacheck
