// Mutants of what only Mamba-1 and Mamba-2 have: the convolution, step sizes that the scan works
// out, the gated norm, and the diagonal recurrence.
#include <algorithm>
#include <cmath>
#include <limits>

#include "fuzz/mutants/edits.hpp"
#include "reference/profiles/mamba2.hpp"

namespace mambacheck {
namespace {

using namespace edits;
using enum Quantity;
using Diagonal = reference::DiagonalRecurrence<double>;
using Fields = reference::Fields<double>;
using Vector = std::vector<double>;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// change(element, the tokens that its sequence lacks to fill the state)
void edit_short_states(const Request& request, Tensors& results,
                       const std::function<double(const Element&, Index)>& change) {
  const std::vector<Sequence> sequences = request.problem.sequences();
  edit(request, results, state_conv, [&](const Element& e) {
    const Index tokens = sequences[e.at("n")].length(),
                lacking = request.problem.sizes.K - 1 - tokens;
    return request.path != MC_STEP && tokens > 0 && lacking > 0 ? change(e, lacking) : e.value;
  });
}

double mirrored(const Element& e) {
  const Axis& last = e.spec.axes.back();
  return e.moved_to(last.label, last.size - 1 - e.at(last.label));
}

enum class NormFault : std::uint8_t { ungrouped, per_head, before_gate };

template <NormFault kFault>
Fields with_wrong_norm(const Case& problem, const Fields& inputs,
                       reference::Arithmetic<double>& arithmetic) {
  const Sizes& s = problem.sizes;
  const reference::Mixer<double> mixer(problem, inputs, arithmetic);
  const reference::Layers<double> layers(arithmetic);
  Fields results = reference::zero_results<double>(problem);
  reference::MixerOperands<double> in = mamba2_layer_operands(s, mixer, results);
  mixer.prepare(in);
  Vector late_gate;
  if (kFault == NormFault::before_gate) std::swap(late_gate, in.z);
  Vector y = mixer.read_out(
      reference::Mamba2Scan<double>(problem, inputs, in, arithmetic).run(results), in);
  layers.normalise(y, inputs.at("norm.weight"), problem.eps,
                   kFault == NormFault::ungrouped  ? 1
                   : kFault == NormFault::per_head ? s.H
                                                   : s.G);
  if (!late_gate.empty()) layers.gate(y, late_gate);
  results["out"] = mixer.project("out_proj", std::move(y), s.H * s.P);
  return results;
}

// Swaps the rows of the first two such blocks of a projection.
void swap_blocks(Case& problem, std::string_view name, Quantity first, Quantity second) {
  edit(problem, name, [=](const Element& e) {
    const Block &a = *std::ranges::find(e.spec.blocks, first, &Block::quantity),
                &b = *std::ranges::find(e.spec.blocks, second, &Block::quantity);
    const std::string_view rows = e.spec.axes[0].label;
    const Index row = e.at(rows);
    if (row >= a.first && row < a.first + a.count) return e.moved_to(rows, row - a.first + b.first);
    return row >= b.first && row < b.first + b.count ? e.moved_to(rows, row - b.first + a.first)
                                                     : e.value;
  });
}

// Solves so many tokens at a time. at_edge() may change the state that is carried.
Solution in_blocks(const Diagonal& r, const CorrectScan& correct, Index tokens,
                   double (*at_edge)(double)) {
  Solution whole{{}, r.h, {}};
  for (Index first = 0; first < r.T; first += tokens) {
    const Index count = std::min(tokens, r.T - first);
    const auto cut = [&](const Vector& all, Index width) {
      return reference::submatrix(all, width, first, count, 0, width);
    };
    if (first > 0) edit(whole.h, at_edge);
    const Solution part = correct(Diagonal{count, r.N, r.P, cut(r.x, r.P), cut(r.dt, r.P),
                                           cut(r.B, r.N), cut(r.C, r.N), r.A, whole.h});
    whole.y.insert(whole.y.end(), part.y.begin(), part.y.end());
    whole.h = part.h;
  }
  return whole;
}

template <Index kTokens>
Solution drop_carry(const Diagonal& r, const CorrectScan& correct) {
  return in_blocks(r, correct, kTokens, [](double) { return 0.0; });
}

// It divides by the decay since the start of a chunk.
Solution divide_by_decay(const Diagonal& r, const CorrectScan& correct) {
  Solution solution = correct(r);
  for (Index entry = 0; entry < r.N * r.P; ++entry) {
    double sum = 0;
    for (Index t = 0, at = entry % r.P; t < r.T; ++t, at += r.P) {
      sum = (t % 64 == 0 ? 0 : sum) + r.A[entry] * r.dt[at];
      if (round_to(correct.contract.wide, std::exp(sum)) == 0) solution.y[at] = kNaN;
    }
  }
  return solution;
}

Mutants convolutions() {
  return {
      Mutant("conv_state_dropped_at_resume", kMixerLayers,
             {.inputs = [](Case& c) { scale(c, state_conv, 0); }})
          .models("state-spaces/mamba#641")
          .under("streaming"),
      Mutant("conv_state_newest_first", kMixerLayers,
             {.inputs = [](Case& c) { edit(c, state_conv, mirrored); },
              .results = [](const Request& q, Tensors& t) { edit(q, t, state_conv, mirrored); }}),
      Mutant("short_prompt_drops_older_inputs", kMixerLayers,
             {.results =
                  [](const Request& q, Tensors& t) {
                    edit_short_states(q, t, [](const Element& e, Index lacking) {
                      return e.at("K-1") < lacking ? 0 : e.value;
                    });
                  }})
          .models("fla-org/flash-linear-attention#1140")
          .under("streaming"),
      Mutant("short_prompt_padded_on_the_right", kMixerLayers,
             {.results =
                  [](const Request& q, Tensors& t) {
                    edit_short_states(q, t, [](const Element& e, Index lacking) {
                      return e.moved_to("K-1", e.at("K-1") + lacking);
                    });
                  }})
          .under("streaming"),
      Mutant("short_prompt_leaves_conv_state_unwritten", kMixerLayers,
             {.results =
                  [](const Request& q, Tensors& t) {
                    edit_short_states(q, t, [&](const Element& e, Index) {
                      return q.problem.sizes.resumed
                                 ? q.problem.inputs.at("initial_conv").at(e.flat)
                                 : 0;
                    });
                  }})
          .models("vllm-project/vllm#56196")
          .under("streaming"),
      Mutant("empty_member_loses_its_conv_state", kMixerLayers,
             {.results =
                  [](const Request& q, Tensors& t) {
                    edit(q, t, state_conv, [members = q.problem.sequences()](const Element& e) {
                      return members[e.at("n")].length() == 0 ? 0 : e.value;
                    });
                  }})
          .under("packing"),
      Mutant("conv_taps_reversed", kMixerLayers,
             {.inputs = [](Case& c) { edit(c, conv_weight, mirrored); }}),
      Mutant("conv_bias_dropped", kMixerLayers,
             {.inputs = [](Case& c) { scale(c, "conv1d.bias", 0); }}),
      Mutant("conv_of_at_most_4_taps", kMixerLayers,
             {.inputs =
                  [](Case& c) {
                    edit(c, conv_weight,
                         [&](const Element& e) { return e.at("K") < c.sizes.K - 4 ? 0 : e.value; });
                  }}),
      Mutant("conv_weights_zero_past_64_channels", kMixerLayers,
             {.inputs =
                  [](Case& c) {
                    edit(c, conv_weight,
                         [](const Element& e) { return e.at("channels") < 64 ? e.value : 0; });
                  }})
          .models("Dao-AILab/causal-conv1d@bdf4d38"),
  };
}

Mutants groups_and_norms() {
  return {
      Mutant("gated_norm_ungrouped", kMamba2Layer, {.model = with_wrong_norm<NormFault::ungrouped>})
          .models("huggingface/transformers#35943"),
      Mutant("gated_norm_for_each_head", kMamba2Layer,
             {.model = with_wrong_norm<NormFault::per_head>}),
      Mutant("norm_before_the_gate", kMamba2Layer,
             {.model = with_wrong_norm<NormFault::before_gate>})
          .models("fla-org/flash-linear-attention#63"),
      Mutant("gated_norm_eps_1e-6", kMamba2Layer, {.inputs = [](Case& c) { c.eps = 1e-6; }}),
      Mutant(
          "one_skip_for_a_heads_channels", kMamba2Scan + kMamba2Layer,
          {.inputs =
               [](Case& c) { edit(c, skip, [](const Element& e) { return e.moved_to("P", 0); }); }})
          .models("state-spaces/mamba#893"),
      Mutant("gate_and_value_rows_swapped", kMixerLayers,
             {.inputs = [](Case& c) { swap_blocks(c, "in_proj.weight", gate, value); }}),
      Mutant("key_and_query_rows_swapped", kMamba1Layer,
             {.inputs = [](Case& c) { swap_blocks(c, "x_proj.weight", key, query); }}),
  };
}

Mutants step_sizes() {
  const Targets all = kMixerScans + kMixerLayers;
  return {
      Mutant("mixer_softplus_overflows", all,
             {.step = [](double dt,
                         DType wide) { return dt > std::log(largest_finite(wide)) ? kNaN : dt; }})
          .models("state-spaces/mamba@3854ad8"),
      Mutant("mixer_step_at_least_1e-3", all,
             {.step = [](double dt, DType) { return std::max(dt, 1e-3); }})
          .models("huggingface/transformers#48989"),
      Mutant("mixer_step_at_least_1e-4", all,
             {.step = [](double dt, DType) { return std::max(dt, 1e-4); }}),
      Mutant("mixer_step_at_most_0.1", all,
             {.step = [](double dt, DType) { return std::min(dt, 0.1); }})
          .models("huggingface/transformers#35154"),
      Mutant("mixer_step_at_most_100", all,
             {.step = [](double dt, DType) { return std::min(dt, 100.0); }})
          .models("ml-explore/mlx-lm#1026"),
      Mutant("step_bias_added_twice", all, {.inputs = [](Case& c) { scale(c, step_bias, 2); }}),
      Mutant("scan_step_bias_dropped", kMamba2Scan,
             {.inputs = [](Case& c) { scale(c, step_bias, 0); }})
          .under("reduction"),
      Mutant("rate_exponentiated_in_f16", kMixerLayers,
             {.inputs =
                  [](Case& c) {
                    edit(c, log_rate, [](const Element& e) {
                      return e.value > std::log(largest_finite(DType::f16)) ? 80 : e.value;
                    });
                  }})
          .models("state-spaces/mamba@1e6aa5e"),
  };
}

Mutants diagonal_scans() {
  return {
      Mutant("one_rate_for_a_channels_entries", kMamba1Scan + kMamba1Layer,
             {.inputs =
                  [](Case& c) {
                    for (const Quantity rates : {rate, log_rate})
                      edit(c, rates, [](const Element& e) { return e.moved_to("N", 0); });
                  }}),
      Mutant("entries_past_16_skipped", kMamba1Scan,
             {.inputs =
                  [](Case& c) {
                    edit(c, query, [](const Element& e) { return e.at("N") < 16 ? e.value : 0; });
                  }}),
      Mutant("diagonal_rate_1_percent_off", kMamba1Scan,
             {.inputs = [](Case& c) { scale(c, rate, 1.01); }}),
      Mutant("diagonal_carry_dropped", kMamba1Scan + kMamba1Layer,
             {.solve_diagonal = drop_carry<64>}),
      Mutant("diagonal_carry_dropped_every_2048", kMamba1Scan,
             {.solve_diagonal = drop_carry<2048>}),
      Mutant("diagonal_state_in_bf16", kMamba1Scan,
             {.solve_diagonal =
                  [](const Diagonal& r, const CorrectScan& correct) {
                    return in_blocks(r, correct, 1,
                                     [](double h) { return round_to(DType::bf16, h); });
                  }})
          .models("state-spaces/mamba#972"),
      Mutant("diagonal_decay_as_a_ratio", kMamba1Scan + kMamba1Layer,
             {.solve_diagonal = divide_by_decay})
          .models("MzeroMiko/mamba-mini#6")
          .under("finite"),
      Mutant("last_state_without_its_last_write", kMamba1Scan + kMamba1Layer,
             {.solve_diagonal =
                  [](const Diagonal& r, const CorrectScan& correct) {
                    Diagonal unwritten = r;
                    std::fill(unwritten.x.end() - r.P, unwritten.x.end(), 0);
                    return Solution{correct(r).y, correct(unwritten).h, {}};
                  }}),
  };
}

}  // namespace

void add_mixer_mutants(Mutants& all) {
  add_class(all, "convolution", convolutions());
  add_class(all, "groups and gated norm", groups_and_norms());
  add_class(all, "step sizes", step_sizes());
  add_class(all, "diagonal scan", diagonal_scans());
}

}  // namespace mambacheck
