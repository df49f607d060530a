#include "fuzz/mutants.hpp"

#include <algorithm>
#include <cmath>

namespace mambacheck {
namespace {

using Recurrence = reference::Recurrence<double>;
using Solution = reference::Solution<double>;
using enum Quantity;

// Replaces each value of the inputs of one quantity with change(its spec, flat index, value).
template <class Change>
void edit(Case& problem, Quantity quantity, Change change) {
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.is_result() || spec.quantity != quantity) continue;
    Tensor& tensor = problem.inputs.at(spec.name);
    tensor = transformed(tensor, [&](Index i, double old) { return change(spec, i, old); });
  }
}

void scale(Case& problem, Quantity quantity, double factor) {
  edit(problem, quantity, [=](const TensorSpec&, Index, double old) { return factor * old; });
}

void scale(Case& problem, const char* name, double factor) {
  if (!problem.inputs.contains(name)) return;
  Tensor& tensor = problem.inputs.at(name);
  tensor = transformed(tensor, [=](Index, double old) { return factor * old; });
}

void scale(std::vector<double>& values, double factor) {
  for (double& each : values) each *= factor;
}

// Replaces a token's weights, gamma and beta / alpha, with change(token, gamma, beta / alpha).
template <class Change>
void edit_taps(Recurrence& r, Change change) {
  for (Index t = 0; t < r.T; ++t) {
    const auto [own, previous] = change(t, r.lam[t] * r.dt[t], r.one_minus_lam[t] * r.dt[t]);
    r.dt[t] = own + previous;
    r.lam[t] = r.dt[t] > 0 ? own / r.dt[t] : 1;
  }
}

void scale_output(Tensors& results, double factor) {
  results.at("out") =
      transformed(results.at("out"), [=](Index, double old) { return factor * old; });
}

void leak_next_value(const Recurrence& r, Solution& solution) {
  for (std::size_t i = 0; i + r.R * r.P < r.x.size(); ++i)
    solution.y[i] += 1e-2 * r.x[i + r.R * r.P];
}

// As a kernel does that shares one exponent across a chunk.
void leak_largest_step(const Recurrence& r, Solution& solution) {
  scale(solution.y, 1 + 1e-2 * *std::ranges::max_element(r.dt));
}

void use_first_group(Case& problem) {
  for (const Quantity quantity : {key, query}) {
    const Tensors old = problem.inputs;
    edit(problem, quantity, [&](const TensorSpec& spec, Index i, double) {
      return old.at(spec.name).at(i - spec.coordinate(i, "G") * problem.sizes.N);
    });
  }
}

void bias_before_weight(Case& problem) {
  if (problem.op != MC_LAYER) return;
  edit(problem, key_bias, [&](const TensorSpec& spec, Index i, double old) {
    return old * problem.inputs.at("B_norm.weight").at(spec.coordinate(i, "N"));
  });
}

// An eps that swamps the mean square turns a norm into a constant factor, which the weights undo.
void skip_norms(Case& problem) {
  problem.eps = 0x1p20;
  scale(problem, norm_weight, 0x1p10);
}

}  // namespace

std::span<const Mutant> mutants() {
  static const std::vector<Mutant> all = {
      {"gain_of_1_percent",
       "reference",
       {.results = [](const Request&, Tensors& out) { scale_output(out, 1.01); }}},
      {"last_element_zeroed",
       "reference",
       {.solution = [](const Recurrence&, Solution& s) { s.y.back() = 0; }}},
      {"first_group_for_all_heads", "reference", {.inputs = use_first_group}},
      {"skip_dropped", "reference", {.inputs = [](Case& c) { scale(c, skip, 0); }}},
      {"decay_rate_1_percent_off",
       "reference",
       {.operands = [](Recurrence& r) { scale(r.adt, 1.01); }}},
      {"step_clamped_to_1",
       "reference",
       {.inputs =
            [](Case& c) {
              edit(c, step, [](const TensorSpec&, Index, double dt) { return std::min(dt, 1.0); });
            }}},
      {"step_floor",
       "reference",
       {.inputs =
            [](Case& c) {
              edit(c, step, [](const TensorSpec&, Index, double dt) { return std::max(dt, 1e-3); });
            }}},
      {"final_state_1_percent_off",
       "reference",
       {.solution = [](const Recurrence&, Solution& s) { scale(s.h, 1.01); }}},

      {"next_value_leaks", "causality", {.solution = leak_next_value}},
      {"largest_step_leaks", "causality", {.solution = leak_largest_step}},
      {"second_tap_added_and_subtracted", "causality", {}, "subtracted_diagonal"},

      {"write_dropped_at_resume",
       "streaming",
       {.operands = [](Recurrence& r) { scale(r.write, 0); }}},
      {"state_dropped_at_resume", "streaming", {.operands = [](Recurrence& r) { scale(r.h, 0); }}},
      {"angle_reset_at_resume", "streaming", {.inputs = [](Case& c) { scale(c, state_angle, 0); }}},

      {"rotation_shrinks",
       "orthogonality",
       {.operands =
            [](Recurrence& r) {
              for (Index t = 0; t < r.T && r.S > 0; ++t)
                r.adt[t] -= 1e-2 * std::abs(r.phi[t * r.S]);
            }}},
      {"angles_3_percent_off",
       "orthogonality",
       {.operands = [](Recurrence& r) { scale(r.phi, 1.03); }}},
      {"rotation_reversed", "orthogonality", {.operands = [](Recurrence& r) { scale(r.phi, -1); }}},

      {"second_tap_dropped",
       "two-tap",
       {.operands =
            [](Recurrence& r) {
              edit_taps(r, [](Index, double own, double) { return std::pair(own, 0.0); });
            }}},
      {"second_tap_dropped_at_chunk_edges",
       "two-tap",
       {.operands =
            [](Recurrence& r) {
              edit_taps(r, [](Index t, double own, double previous) {
                return std::pair(own, t == 64 ? 0 : previous);
              });
            }}},
      {"second_tap_not_decayed",
       "two-tap",
       {.operands =
            [](Recurrence& r) {
              edit_taps(r, [&](Index t, double own, double previous) {
                return std::pair(own, previous * std::exp(std::min(-r.adt[t], 1.0)));
              });
            }}},
      {"taps_swapped",
       "two-tap",
       {.operands =
            [](Recurrence& r) {
              edit_taps(
                  r, [](Index, double own, double previous) { return std::pair(previous, own); });
            }}},

      {"norms_skipped", "bcnorm", {.inputs = skip_norms}},
      {"norm_to_unit_length",
       "bcnorm",
       {.inputs = [](Case& c) { scale(c, "C_norm.weight", 1 / std::sqrt(c.sizes.N)); }}},
      {"bias_before_weight", "bcnorm", {.inputs = bias_before_weight}},
  };
  return all;
}

}  // namespace mambacheck
