// Mutants that mishandle a state: between calls, between packed members, or in a reused slot.
#include <algorithm>
#include <cmath>

#include "fuzz/mutants/edits.hpp"

namespace mambacheck {
namespace {

using namespace edits;
using enum Quantity;

// Sets the input states that `carried` picks to the final ones of the same quantity.
void resume_from(Case& problem,
                 const std::function<std::optional<Tensor>(const TensorSpec& final)>& carried) {
  problem.sizes.resumed = true;
  const Layout layout = problem.layout();
  for (const TensorSpec& initial : layout) {
    if (initial.role != Role::initial_state) continue;
    problem.inputs.try_emplace(initial.name, DType::f32, initial.shape());
    for (const TensorSpec& final : layout) {
      if (final.role != Role::final_state || final.quantity != initial.quantity) continue;
      if (const auto state = carried(final)) problem.inputs.at(initial.name) = *state;
    }
  }
}

// Each packed member but the first starts from those states of the one before.
template <Quantity... kLeaking>
Tensors leak(const Request& request, const EmulatedBackend& kernel) {
  const Index members = request.problem.sizes.members;
  if (members < 2) return kernel.compute(request);
  const Tensors apart = kernel.compute({request.problem, request.path});
  Case problem = request.problem;
  resume_from(problem, [&](const TensorSpec& final) -> std::optional<Tensor> {
    if (((final.quantity != kLeaking) && ...)) return {};
    const Tensor& states = apart.at(final.name);
    Tensor shifted(states.type(), states.shape());
    shifted.paste(0, 1, states.slice(0, 0, members - 1));
    return shifted;
  });
  return kernel.compute({problem, request.path, request.with_state});
}

void decay_from_chunk_start(Case& problem) {
  if (problem.sizes.members == 0) return;
  const std::vector<Sequence> members = problem.sequences();
  edit(problem, state, [&](const Element& e) {
    return e.value * std::exp(-0.01 * (members[e.at("n")].begin % 64));
  });
}

void move_boundaries_to_multiples_of_4(Case& problem) {
  edit(problem, offsets, [&](const Element& e) {
    return e.value == problem.sizes.T ? e.value : e.value - std::fmod(e.value, 4);
  });
}

// The slot still holds the last call's state, which a first call of one token takes for its own.
Tensors read_dirty_slot(const Request& request, const EmulatedBackend& kernel) {
  Case problem = request.problem;
  if (problem.sizes.T == 1 && !problem.sizes.resumed && kernel.earlier_calls() > 0) {
    resume_from(problem, [&](const TensorSpec& final) -> std::optional<Tensor> {
      const auto left = kernel.last_results().find(final.name);
      if (left == kernel.last_results().end() || left->second.shape() != final.shape()) return {};
      return left->second;
    });
  }
  return kernel.compute({problem, request.path, request.with_state});
}

Mutants hand_offs() {
  return {
      Mutant("state_dropped_at_resume", kAllScans + kLayers,
             {.inputs = [](Case& c) { scale(c, state, 0); }})
          .models("state-spaces/mamba#641")
          .under("streaming"),
      Mutant("state_dropped_by_prefills", kAllScans + kLayers,
             {.inputs = [](Case& c) { scale(c, state, c.sizes.T > 1 ? 0 : 1); }})
          .models("huggingface/transformers#46084")
          .under("streaming"),
      Mutant("write_dropped_at_resume", kScans + kLayers,
             {.operands = [](Recurrence& r) { scale(r.write, 0); }})
          .models("silvermpx/mamba-rs@0f24c99")
          .under("streaming"),
      Mutant("angle_reset_at_resume", kAuthorsScan + kAuthorsLayer,
             {.inputs = [](Case& c) { scale(c, state_angle, 0); }})
          .under("streaming"),
      Mutant("input_state_not_decayed", kScalarScans,
             {.operands = [](Recurrence& r) { scale(r.h, std::exp(std::min(-r.adt[0], 1.0))); }}),
      Mutant("input_write_with_the_other_tap", kScans,
             {.operands =
                  [](Recurrence& r) {
                    scale(r.write, r.lam[0] / std::max(r.one_minus_lam[0], 1e-3));
                  }}),
      Mutant("only_first_token_kept_at_resume", kScalarScans,
             {.solve =
                  [](const Recurrence& r, const CorrectScan& correct) {
                    Solution solution = correct(r);
                    if (std::ranges::count(r.h, 0) == std::ssize(r.h)) return solution;
                    in_chunks(r, correct, 1, [&](Recurrence& part, Index first) {
                      if (first == 1) solution.h = part.h;
                    });
                    return solution;
                  }})
          .models("huggingface/transformers#46741")
          .under("streaming"),
      Mutant("final_state_1_percent_off", kScalarScans,
             {.solution = [](const Recurrence&, Solution& s) { scale(s.h, 1.01); }}),
      Mutant("final_state_a_token_old", kScalarScans + kLayers,
             {.solve =
                  [](const Recurrence& r, const CorrectScan& correct) {
                    std::vector<double> before = r.h;
                    Solution solution =
                        in_chunks(r, correct, std::max<Index>(r.T - 1, 1),
                                  [&](Recurrence& part, Index) { before = part.h; });
                    solution.h = before;
                    return solution;
                  }})
          .models("state-spaces/mamba#371"),
      Mutant("final_key_without_bias", kAuthorsScan,
             {.call =
                  [](const Request& q, const EmulatedBackend& kernel) {
                    Tensors results = kernel.compute(q);
                    Case unbiased = q.problem;
                    scale(unbiased, key_bias, 0);
                    if (q.with_state)
                      results.at("Final_K_State") =
                          kernel.compute({unbiased, q.path}).at("Final_K_State");
                    return results;
                  }}),
      Mutant("square_state_transposed", kScalarScans,
             {.solution =
                  [](const Recurrence& r, Solution& s) {
                    for (Index i = 0; i < r.N * r.P && r.N == r.P; ++i) {
                      if (i / r.P < i % r.P) std::swap(s.h[i], s.h[i % r.P * r.P + i / r.P]);
                    }
                  }}),
  };
}

Mutants packing() {
  return {
      Mutant("state_leaks_into_next_member", kAllScans + kLayers, {.call = leak<state>})
          .under("packing"),
      Mutant("write_leaks_into_next_member", kScans + kLayers,
             {.call = leak<state_write, state_key, state_value>})
          .models("state-spaces/mamba@8ffd905")
          .under("packing"),
      Mutant("conv_crosses_packed_edges", kMixerLayers, {.call = leak<state_conv>})
          .models("state-spaces/mamba@8ffd905")
          .under("packing"),
      Mutant("angle_leaks_into_next_member", kAuthorsScan, {.call = leak<state_angle>})
          .models("state-spaces/mamba#911")
          .under("packing"),
      Mutant("member_decayed_from_its_chunks_start", kAllScans, {.inputs = decay_from_chunk_start})
          .models("vllm-project/vllm#23279")
          .under("packing"),
      Mutant("boundaries_on_another_grid", kAllScans + kLayers,
             {.inputs = move_boundaries_to_multiples_of_4})
          .models("sgl-project/sglang#31833")
          .under("packing"),
      Mutant("empty_member_loses_its_state", kAllScans + kLayers,
             {.results =
                  [](const Request& q, Tensors& t) {
                    edit(q, t, state, [members = q.problem.sequences()](const Element& e) {
                      return members[e.at("n")].length() == 0 ? 0 : e.value;
                    });
                  }})
          .models("state-spaces/mamba#920")
          .under("packing"),
      Mutant("empty_last_member_loses_its_state", kAllScans,
             {.results =
                  [](const Request& q, Tensors& t) {
                    const std::vector<Sequence> members = q.problem.sequences();
                    if (members.back().length() > 0) return;
                    edit(q, t, state, [&](const Element& e) {
                      return e.at("n") + 1 == std::ssize(members) ? 0 : e.value;
                    });
                  }}),
      Mutant("rows_last_value_for_every_member", kAuthorsScan,
             {.results =
                  [](const Request& q, Tensors& t) {
                    const Index members = q.problem.sizes.members;
                    if (members > 0)
                      edit(q, t, state_value,
                           [=](const Element& e) { return e.moved_to("n", members - 1); });
                  }})
          .under("packing"),
  };
}

Mutants slots() {
  return {
      Mutant("dirty_slot_read", kAllScans, {.call = read_dirty_slot})
          .models("vllm-project/vllm#32118")
          .under("repeat")
          .live_only(),
      Mutant("first_slot_for_every_sequence", kAllScans + kLayers,
             {.inputs =
                  [](Case& c) {
                    edit(c, state, [](const Element& e) { return e.moved_to("n", 0); });
                  }})
          .under("batching"),
      Mutant("padding_advances_the_state", kScans,
             {.operands =
                  [](Recurrence& r) { edit(r.dt, [](double dt) { return dt == 0 ? 0.1 : dt; }); }})
          .models("huggingface/transformers#32677"),
  };
}

}  // namespace

void add_state_mutants(Mutants& all) {
  add_class(all, "state hand-off", hand_offs());
  add_class(all, "packed boundaries", packing());
  add_class(all, "slots and padding", slots());
}

}  // namespace mambacheck
