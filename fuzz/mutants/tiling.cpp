// Mutants that go wrong at tails, tiles and chunks, in one configuration, or now and then.
#include <algorithm>
#include <cmath>

#include "core/hash.hpp"
#include "fuzz/mutants/edits.hpp"

namespace mambacheck {
namespace {

using namespace edits;
using enum Quantity;

// Sets the columns of rows of that width to 0, from the first on.
void drop_columns(std::vector<double>& values, Index width, Index first) {
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = i % width < first ? values[i] : 0;
}

template <auto kEdit, Index kTokens = kChunk>
Solution at_edges(const Recurrence& r, const CorrectScan& correct) {
  return in_chunks(r, correct, kTokens, kEdit);
}

void drop_write(Recurrence& part, Index /*first*/) { scale(part.write, 0); }
void drop_state(Recurrence& part, Index /*first*/) { scale(part.h, 0); }
void double_state(Recurrence& part, Index /*first*/) { scale(part.h, 2); }
void decay_again(Recurrence& part, Index /*first*/) { scale(part.h, std::exp(part.adt[0])); }
void skip_first_turn(Recurrence& part, Index /*first*/) {
  std::fill_n(part.phi.begin(), part.S, 0);
}
void halve_in_third(Recurrence& part, Index first) { scale(part.h, first == 2 * kChunk ? 0.5 : 1); }

Solution keep_only_last_chunk(const Recurrence& r, const CorrectScan& correct) {
  Recurrence last_chunk{};
  return in_chunks(r, correct, kChunk, [&](Recurrence& part, Index first) {
    if (first > kChunk) part.h = correct(last_chunk).h;
    last_chunk = part;
    scale(last_chunk.h, 0);
  });
}

// What the chunks after it wrote reaches each chunk too.
Solution sum_over_the_wrong_axis(const Recurrence& r, const CorrectScan& correct) {
  const std::vector<double> last = correct(r).h;
  return in_chunks(r, correct, kChunk, [&](Recurrence& part, Index) { part.h = last; });
}

void drop_diagonal(const Recurrence& r, Solution& solution) {
  for (Index i = 0; i < r.T * r.R; ++i) {
    const Index t = i / r.R;
    for (Index j = t * r.R; j < (t + 1) * r.R; ++j) {
      double score = 0;
      for (Index n = 0; n < r.N; ++n) score += r.C[i * r.N + n] * r.B[j * r.N + n];
      for (Index p = 0; p < r.P; ++p)
        solution.y[i * r.P + p] -= r.lam[t] * r.dt[t] * score * r.x[j * r.P + p];
    }
  }
}

void leak_next_value(const Recurrence& r, Solution& solution) {
  for (std::size_t i = 0; i + r.R * r.P < r.x.size(); ++i)
    solution.y[i] += 1e-3 * r.x[i + r.R * r.P];
}

// As a kernel does that shares one exponent across a chunk.
void leak_largest_step(const Recurrence& r, Solution& solution) {
  scale(solution.y, 1 + 1e-2 * *std::ranges::max_element(r.dt));
}

void zero_where(const Request& request, Tensors& results,
                const std::function<bool(const Element&)>& where) {
  edit(request, results, output, [&](const Element& e) { return where(e) ? 0 : e.value; });
}

Mutants tails() {
  return {
      Mutant("last_element_zeroed", kScalarScans + kLayers,
             {.solution = [](const Recurrence&, Solution& s) { s.y.back() = 0; }}),
      Mutant("one_token_tail_skipped", kScalarScans,
             {.solution =
                  [](const Recurrence& r, Solution& s) {
                    if (r.T > kChunk && r.T % kChunk == 1) fill_token(r, s, r.T - 1, 0);
                  }}),
      Mutant("full_last_chunk_skipped", kScalarScans,
             {.solution =
                  [](const Recurrence& r, Solution& s) {
                    if (r.T % 128 == 0) fill_token(r, s, r.T - 1, 0);
                  }}),
      Mutant("state_read_at_the_padded_end", kScalarScans,
             {.solution =
                  [](const Recurrence& r, Solution& s) {
                    if (r.T > 1)
                      scale(s.h, std::exp(r.adt.back() * ((kChunk - r.T % kChunk) % kChunk)));
                  }})
          .models("vllm-project/vllm#55178"),
      Mutant("one_token_call_writes_nothing", kScalarScans,
             {.solution =
                  [](const Recurrence& r, Solution& s) {
                    if (r.T == 1) s.h = r.h;
                  }}),
  };
}

Mutants tiles() {
  return {
      Mutant("channel_remainder_skipped", kScalarScans,
             {.operands =
                  [](Recurrence& r) {
                    if (r.P > 32) drop_columns(r.x, r.P, r.P / 32 * 32);
                  }}),
      Mutant("channels_past_64_skipped", kScalarScans,
             {.operands = [](Recurrence& r) { drop_columns(r.x, r.P, 64); }}),
      Mutant("state_covered_only_to_head_width", kScalarScans,
             {.operands = [](Recurrence& r) { drop_columns(r.B, r.N, r.P); }})
          .models("silvermpx/mamba-rs@6d9ca93"),
      Mutant("state_past_128_skipped", kScalarScans,
             {.operands = [](Recurrence& r) { drop_columns(r.B, r.N, 128); }}),
      Mutant("pairs_past_32_not_turned", kScans,
             {.operands = [](Recurrence& r) { drop_columns(r.phi, r.S, 32); }}),
      Mutant("ranks_past_4_skipped", kScans,
             {.operands = [](Recurrence& r) { drop_columns(r.x, r.R * r.P, 4 * r.P); }}),
      Mutant("pair_count_rounded_up", kAuthorsScan,
             {.solve =
                  [](const Recurrence& given, const CorrectScan& correct) {
                    if (given.S % 2 == 0 || 2 * given.S == given.N) return correct(given);
                    Recurrence r = given;
                    r.start_angle.resize(++r.S);
                    r.phi.resize(r.T * r.S);
                    for (Index i = 0; i < r.T * r.S; ++i)
                      r.phi[i] = given.phi[(i - i / r.S) % given.phi.size()];
                    return correct(r);
                  }})
          .models("silvermpx/mamba-rs@0f24c99"),
      Mutant("heads_past_32_skipped", kScans,
             {.results =
                  [](const Request& q, Tensors& t) {
                    zero_where(q, t, [](const Element& e) { return e.at("H") >= 32; });
                  }}),
      Mutant("rows_past_16_skipped", kAllScans,
             {.results =
                  [](const Request& q, Tensors& t) {
                    zero_where(q, t, [](const Element& e) { return e.at("b") >= 16; });
                  }}),
  };
}

Mutants structure() {
  return {
      Mutant("diagonal_masked", kScalarScans, {.solution = drop_diagonal})
          .models("swfsql/burn-mamba@6f6c2622"),
      Mutant("next_value_leaks", kScalarScans + kLayers, {.solution = leak_next_value})
          .under("causality"),
      Mutant("largest_step_leaks", kScalarScans, {.solution = leak_largest_step})
          .under("causality"),
      Mutant("chunks_summed_over_the_wrong_axis", kScalarScans + kLayers,
             {.solve = sum_over_the_wrong_axis})
          .models("huggingface/transformers#47246"),
      Mutant("carry_dropped", kScalarScans + kLayers, {.solve = at_edges<drop_state>})
          .under("chunking"),
      Mutant("carry_dropped_every_256", kScalarScans, {.solve = at_edges<drop_state, 256>}),
      Mutant("carry_dropped_every_2048", kScalarScans, {.solve = at_edges<drop_state, 2048>}),
      Mutant("carry_doubled", kScalarScans, {.solve = at_edges<double_state>}).under("chunking"),
      Mutant("carry_wrong_in_third_chunk", kScalarScans, {.solve = at_edges<halve_in_third>})
          .models("silvermpx/mamba-rs@47638ee"),
      Mutant("carry_decayed_once_more", kScalarScans, {.solve = at_edges<decay_again>}),
      Mutant("carry_of_last_chunk_only", kScalarScans, {.solve = keep_only_last_chunk}),
      Mutant("phase_summed_without_a_chunks_first", kScans + kLayers,
             {.solve = at_edges<skip_first_turn>}),
      Mutant("second_tap_dropped_at_chunk_edges", kScans + kLayers, {.solve = at_edges<drop_write>})
          .under("two-tap"),
      Mutant("second_tap_dropped_every_256", kScans, {.solve = at_edges<drop_write, 256>}),
      Mutant("second_tap_dropped_every_4096", kScans, {.solve = at_edges<drop_write, 4096>}),
  };
}

Mutants configurations() {
  return {
      Mutant("wrong_in_one_configuration", kScalarScans,
             {.solution =
                  [](const Recurrence& r, Solution& s) {
                    if (r.N == 128 && r.P == 64 && r.T > 128) fill_token(r, s, 128, 0);
                  }})
          .models("state-spaces/mamba#938"),
      Mutant("zeros_at_the_first_call", kAllScans,
             {.call =
                  [](const Request& q, const EmulatedBackend& kernel) {
                    Tensors results = kernel.compute(q);
                    zero_where(q, results,
                               [&](const Element&) { return kernel.earlier_calls() == 0; });
                    return results;
                  }})
          .models("tile-ai/tilelang#3071"),
      Mutant("one_element_in_1000_zeroed", kAllScans + kLayers,
             {.results =
                  [](const Request& q, Tensors& t) {
                    zero_where(q, t, [](const Element& e) { return e.flat % 1000 == 999; });
                  }}),
      Mutant("one_element_5_percent_off", kScalarScans,
             {.solution = [](const Recurrence&, Solution& s) { s.y[s.y.size() / 2] *= 1.05; }}),
  };
}

Mutants races() {
  return {
      Mutant("rare_stale_read_at_high_occupancy", kAllScans,
             {.call =
                  [](const Request& q, const EmulatedBackend& kernel) {
                    Tensors results = kernel.compute(q);
                    const std::uint64_t draw = scramble(kernel.earlier_calls() + 1);
                    if (q.problem.sizes.b < 64 || draw % 4 != 0) return results;
                    edit(q, results, output, [&](const Element& e) {
                      const auto row = static_cast<Index>(draw / 4 % q.problem.sizes.b);
                      return e.at("b") == row && e.at("T") == 0 ? e.moved_to("b", row + 1)
                                                                : e.value;
                    });
                    return results;
                  }})
          .models("flashinfer-ai/flashinfer#3439")
          .under("repeat")
          .live_only(),
      Mutant("order_of_sums_varies", kAllScans,
             {.call =
                  [](const Request& q, const EmulatedBackend& kernel) {
                    const char* order =
                        scramble(kernel.earlier_calls() + 1) % 2 == 0 ? "chunk16" : "recurrent";
                    return EmulatedBackend(parse_algorithm(order)).compute(q);
                  }})
          .under("repeat")
          .live_only(),
  };
}

}  // namespace

void add_tiling_mutants(Mutants& all) {
  add_class(all, "tails and short inputs", tails());
  add_class(all, "tile against dimension", tiles());
  add_class(all, "scan structure", structure());
  add_class(all, "configuration", configurations());
  add_class(all, "races", races());
}

}  // namespace mambacheck
