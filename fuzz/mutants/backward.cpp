// Mutants whose forward pass is right, and whose gradients are not.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "fuzz/emulated_adjoint.hpp"
#include "fuzz/emulated_backward.hpp"
#include "fuzz/mutants/edits.hpp"
#include "reference/gradients/chunked_adjoint.hpp"

// A fault takes its operands by value, so that it may change them.
// NOLINTBEGIN(performance-unnecessary-value-param)
namespace mambacheck {
namespace {

using namespace edits;
using enum Quantity;
using Upstream = reference::Upstream<double>;
using Adjoint = reference::Adjoint<double>;
using Entries = reference::Entries<double>;
using EntriesAdjoint = reference::EntriesAdjoint<double>;
using Correct = BackwardFault::Correct;
using Vector = std::vector<double>;

Mutant backward(std::string_view name, Targets targets, BackwardFault fault,
                std::string_view property = "gradients") {
  const auto make = [=] {
    return std::make_unique<EmulatedBackward>(parse_algorithm("recurrent"), fault);
  };
  return Mutant(name, std::move(targets), make).under(property);
}

// change(element, the same element of the input) for the gradient of each input of a quantity.
void edit_gradient(const Request& request, Tensors& results, Quantity of,
                   const std::function<double(const Element&, double)>& change) {
  edit(request, results, gradient, [&](const Element& e) {
    if (e.spec.gradient_of != of) return e.value;
    const Tensor& input = request.problem.inputs.at(e.spec.name.substr(std::strlen("grad_")));
    return change(e, input.shape() == e.tensor.shape() ? input.at(e.flat) : 0);
  });
}

template <Quantity kOf, int kPercent>
void scale_gradient(const Request& request, Tensors& results) {
  edit_gradient(request, results, kOf,
                [](const Element& e, double) { return e.value * kPercent / 100; });
}

// Of values [T, width].
void keep_tokens(Vector& values, Index tokens, Index begin, Index end) {
  const Index width = std::ssize(values) / tokens;
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (i < begin * width || i >= end * width) values[i] = 0;
  }
}

// A fault in the gradient that is carried back: what has crossed so many edges of chunks is
// multiplied by this.
using Carry = double (*)(Index edges);

// Gradients are linear in what is sent back, so each chunk's reads are sent on their own.
template <Index kTokens, Carry kCarry>
Adjoint with_carry(Recurrence r, Upstream up, const Correct& correct) {
  Adjoint sum = correct.matrix(r, up);
  for (Index chunk = 1; chunk * kTokens < r.T; ++chunk) {
    Upstream reads = up;
    keep_tokens(reads.y, r.T, chunk * kTokens, (chunk + 1) * kTokens);
    if ((chunk + 1) * kTokens < r.T) scale(reads.h, 0), scale(reads.turn, 0);
    const Adjoint part = correct.matrix(r, reads);
    for (const auto field : {&Adjoint::x, &Adjoint::B, &Adjoint::adt, &Adjoint::own_tap}) {
      const Index width = std::ssize(sum.*field) / r.T;
      for (Index i = 0; i < chunk * kTokens * width; ++i)
        (sum.*field)[i] += (kCarry(chunk - i / width / kTokens) - 1) * (part.*field)[i];
    }
  }
  return sum;
}

template <Index kTokens, Carry kCarry>
EntriesAdjoint with_carry(Entries e, const Correct& correct) {
  EntriesAdjoint sum = correct.diagonal(e);
  for (Index chunk = 1; chunk * kTokens < e.T; ++chunk) {
    Entries reads = e;
    for (Index i = 0; i < std::ssize(e.reads); ++i)
      reads.reads[i] *= i % e.T / kTokens == chunk ? 1 : 0;
    if ((chunk + 1) * kTokens < e.T) scale(reads.on_last, 0);
    const EntriesAdjoint part = correct.diagonal(reads);
    for (Index i = 0; i < std::ssize(e.reads); ++i) {
      const Index edges = chunk - i % e.T / kTokens;
      if (edges <= 0) continue;
      sum.writes[i] += (kCarry(edges) - 1) * part.writes[i];
      sum.adt[i] += (kCarry(edges) - 1) * part.adt[i];
    }
  }
  return sum;
}

template <Index kTokens, Carry kCarry>
BackwardFault carry_fault() {
  return {.matrix = with_carry<kTokens, kCarry>, .diagonal = with_carry<kTokens, kCarry>};
}

double nothing(Index /*edges*/) { return 0; }
double only_one_edge(Index edges) { return edges > 1 ? 0 : 1; }
double twice_beyond_one_edge(Index edges) { return edges > 1 ? 2 : 1; }

// The paths that start before a chunk and end after it are missing from its decays' gradient.
Adjoint without_whole_chunk_decay(Recurrence r, Upstream up, const Correct& correct) {
  Adjoint d = correct.matrix(r, up);
  for (Index first = 0; first < r.T; first += kChunk) {
    Recurrence before = r;
    Upstream after = up;
    keep_tokens(before.x, r.T, 0, first);
    keep_tokens(after.y, r.T, first + kChunk, r.T);
    const Adjoint crossing = correct.matrix(before, after);
    for (Index t = first; t < std::min(first + kChunk, r.T); ++t) d.adt[t] -= crossing.adt[t];
  }
  return d;
}

// A change to the gradients of a correct head.
template <void (*kChange)(const Recurrence&, const Upstream&, Adjoint&)>
Adjoint changed(Recurrence r, Upstream up, const Correct& correct) {
  Adjoint d = correct.matrix(r, up);
  kChange(r, up, d);
  return d;
}

template <Index kEvery>
void drop_second_tap(const Recurrence& r, const Upstream& /*up*/, Adjoint& d) {
  for (Index t = kEvery; t < r.T; t += kEvery) d.previous_tap[t] = 0;
}

void restart_angle_sum(const Recurrence& r, const Upstream& /*up*/, Adjoint& d) {
  for (Index t = 0; t < r.T; ++t) {
    const Index next_chunk = (t / kChunk + 1) * kChunk;
    for (Index k = 0; k < r.S && next_chunk < r.T; ++k)
      d.phi[t * r.S + k] -= d.phi[next_chunk * r.S + k];
  }
}

void drop_keys_from_angles(const Recurrence& r, const Upstream& /*up*/, Adjoint& d) {
  Vector later(r.S);
  for (Index t = r.T - 1; t >= 0; --t) {
    for (Index row = t * r.R; row < (t + 1) * r.R; ++row)
      reference::add_turning<double>(&d.B[row * r.N], &r.B[row * r.N], 1, later);
    for (Index k = 0; k < r.S; ++k) d.phi[t * r.S + k] += later[k];
  }
}

void shift_decays(const Recurrence& /*r*/, const Upstream& /*up*/, Adjoint& d) {
  d.adt.erase(d.adt.begin());
  d.adt.push_back(0);
}

// A column tile that is wider than the row tile reads the wrong tokens.
void misplace_decay_tile(const Recurrence& r, const Upstream& /*up*/, Adjoint& d) {
  for (Index t = 0; t < r.T; ++t) {
    if (t % kChunk >= kChunk / 2) d.adt[t] = d.adt[t - kChunk / 2];
  }
}

void cover_only_head_width(const Recurrence& r, const Upstream& /*up*/, Adjoint& d) {
  for (Index i = 0; i < std::ssize(d.B); ++i) {
    if (i % r.N >= r.P) d.B[i] = d.C[i] = 0;
  }
}

// The tail's padding is masked by multiplying, after an exponential that overflows.
void overflow_in_tail(const Recurrence& r, const Upstream& /*up*/, Adjoint& d) {
  const Index first = r.T / kChunk * kChunk;
  if (std::accumulate(r.adt.begin() + first, r.adt.end(), 0.0) < -88)
    std::fill(d.x.begin() + first * r.R * r.P, d.x.end(), std::numeric_limits<double>::quiet_NaN());
}

void leak_to_next_token(const Recurrence& r, const Upstream& up, Adjoint& d) {
  for (Index i = r.R * r.P; i < std::ssize(d.x); ++i) d.x[i] += 1e-3 * up.y[i - r.R * r.P];
}

EntriesAdjoint leak_to_next_token(Entries e, const Correct& correct) {
  EntriesAdjoint d = correct.diagonal(e);
  for (Index i = 0; i < std::ssize(e.reads); ++i) {
    if (i % e.T > 0) d.writes[i] += 1e-3 * e.reads[i - 1];
  }
  return d;
}

void drop_write_gradient(const Recurrence& /*r*/, const Upstream& /*up*/, Adjoint& d) {
  scale(d.write, 0);
}

Adjoint keys_without_decay(Recurrence r, Upstream up, const Correct& correct) {
  Adjoint d = correct.matrix(r, up);
  scale(r.adt, 0);
  d.B = correct.matrix(r, up).B;
  return d;
}

EntriesAdjoint decay_from_new_state(Entries e, const Correct& correct) {
  EntriesAdjoint d = correct.diagonal(e);
  for (std::size_t i = 0; i < d.adt.size(); ++i) d.adt[i] = d.writes[i] * d.states[i];
  return d;
}

// Its contract does not say so.
BackwardFault bf16_states() {
  static const Algorithm& narrow = parse_algorithm("narrow_state");
  static const Contract bf16 = default_contract(MC_BF16);
  return {.matrix = [](Recurrence r, Upstream up,
                       const Correct&) { return emulated_adjoint(r, up, narrow, bf16); },
          .diagonal = [](Entries e, const Correct&) { return emulated_adjoint(e, narrow, bf16); }};
}

void drop_state_gradients(Case& problem) {
  edit(problem, upstream, [](const Element& e) { return e.spec.axis("T") ? e.value : 0; });
}

Mutants carries() {
  return {
      backward("reverse_carry_dropped", kAllScans, carry_fault<kChunk, nothing>()),
      backward("reverse_carry_lasts_one_chunk", kAllScans, carry_fault<kChunk, only_one_edge>()),
      backward("reverse_carry_doubled", kAllScans, carry_fault<kChunk, twice_beyond_one_edge>())
          .models("silvermpx/mamba-rs@47638ee"),
      backward("reverse_carry_doubled_at_256", kAllScans,
               carry_fault<256, twice_beyond_one_edge>()),
      backward("reverse_state_in_bf16", kAllScans, bf16_states()),
      backward("decay_gradient_lacks_whole_chunks", kScalarScans,
               {.matrix = without_whole_chunk_decay}),
      backward("angle_gradient_restarts_each_chunk", kScans,
               {.matrix = changed<restart_angle_sum>}),
      backward("second_tap_gradient_dropped_at_edges", kScans,
               {.matrix = changed<drop_second_tap<kChunk>>}),
      backward("decay_gradient_from_wrong_tile", kScalarScans,
               {.matrix = changed<misplace_decay_tile>})
          .models("state-spaces/mamba#537"),
      backward("gradient_reaches_next_token", kAllScans,
               {.matrix = changed<leak_to_next_token>, .diagonal = leak_to_next_token},
               "grad-causality"),
      backward("gradient_overflows_in_tail", kScalarScans, {.matrix = changed<overflow_in_tail>},
               "grad-finite")
          .models("state-spaces/mamba#352"),
  };
}

Mutants terms() {
  return {
      backward("second_tap_gradient_dropped", kScans, {.matrix = changed<drop_second_tap<1>>}),
      backward("angle_gradient_lacks_keys", kScans, {.matrix = changed<drop_keys_from_angles>}),
      backward("decay_gradient_one_token_early", kScalarScans, {.matrix = changed<shift_decays>}),
      backward("decay_gradient_from_new_state", {{"mamba1", MC_SCAN}},
               {.diagonal = decay_from_new_state}),
      backward("decay_gets_no_gradient", kScans, {.results = scale_gradient<log_decay, 0>})
          .models("fla-org/flash-linear-attention#1013"),
      backward("gradients_cover_only_head_width", kScalarScans,
               {.matrix = changed<cover_only_head_width>})
          .models("silvermpx/mamba-rs@6d9ca93"),
      backward("value_gradient_gain_2_percent", kAllScans, {.results = scale_gradient<value, 102>}),
      backward("angle_gradient_gain_10_percent", kAuthorsScan,
               {.results = scale_gradient<angle_logit, 110>}),
      backward("bias_added_again_on_recompute", kAuthorsScan,
               {.inputs = [](Case& problem) { scale(problem, key_bias, 2); }})
          .models("state-spaces/mamba#885"),
      backward("skip_left_out_of_backward", kAuthorsScan + kMixerScans,
               {.inputs = [](Case& problem) { scale(problem, skip, 0); }}),
      backward("backward_reads_first_group", kAuthorsScan + kMixerScans,
               {.inputs =
                    [](Case& problem) {
                      edit(problem, query, [](const Element& e) { return e.moved_to("G", 0); });
                    }})
          .models("state-spaces/mamba#547"),
      backward("tanh_slope_left_out", kAuthorsScan,
               {.results =
                    [](const Request& request, Tensors& results) {
                      edit_gradient(request, results, angle_logit, [](const Element& e, double a) {
                        return e.value * std::pow(std::cosh(std::min(std::abs(a), 3.0)), 2);
                      });
                    }}),
      backward("softplus_slope_lost_on_linear_branch", kMixerScans,
               {.results =
                    [](const Request& request, Tensors& results) {
                      edit_gradient(request, results, step_logit, [](const Element& e, double dt) {
                        return dt > 20 ? 0 : e.value;
                      });
                    }})
          .models("state-spaces/mamba#574"),
  };
}

Mutants boundaries() {
  constexpr auto packed = [](const Case& problem) { return problem.sizes.members > 0; };
  return {
      backward("final_state_gradient_ignored", kAllScans, {.inputs = drop_state_gradients},
               "grad-streaming"),
      backward("final_state_gradient_ignored_in_short_calls", kAllScans,
               {.when = [](const Case& problem) { return problem.sizes.T < 3; },
                .inputs = drop_state_gradients},
               "grad-streaming")
          .models("fla-org/flash-linear-attention#1140"),
      backward("input_write_gets_no_gradient", kScans, {.matrix = changed<drop_write_gradient>},
               "grad-streaming"),
      backward("packed_key_gradient_lacks_decay", kScalarScans,
               {.when = packed, .matrix = keys_without_decay}, "grad-packing")
          .models("state-spaces/mamba#746")
          .live_only(),
      backward("backward_ignores_boundaries", kAllScans,
               {.inputs =
                    [](Case& problem) {
                      const auto end = static_cast<double>(problem.sizes.T);
                      edit(problem, offsets,
                           [=](const Element& e) { return e.flat > 0 ? end : 0; });
                    }},
               "grad-packing")
          .live_only(),
      backward("empty_member_drops_state_gradient", kAllScans,
               {.results =
                    [](const Request& request, Tensors& results) {
                      const std::vector<Sequence> members = request.problem.sequences();
                      edit_gradient(request, results, state, [&](const Element& e, double) {
                        return members[e.at("n")].length() > 0 ? e.value : 0;
                      });
                    }},
               "grad-packing")
          .live_only(),
  };
}

}  // namespace

void add_backward_mutants(Mutants& all) {
  for (const Mutants& members : {carries(), terms(), boundaries()})
    add_class(all, "backward only", members);
}

}  // namespace mambacheck
// NOLINTEND(performance-unnecessary-value-param)
