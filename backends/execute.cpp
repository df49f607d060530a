#include "backends/execute.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backends/carried_state.hpp"
#include "core/progress.hpp"
#include "core/text.hpp"

namespace mambacheck {
namespace {

std::size_t token_axis_of_output(const Case& problem) {
  const Layout layout = problem.layout();
  return std::ranges::find(layout, Role::output, &TensorSpec::role)->axis("T").value();
}

class Executor {
 public:
  Executor(Backend& backend, const Case& problem, const Schedule& schedule, Placement placement)
      : backend_(backend),
        problem_(problem),
        schedule_(schedule),
        placement_(placement),
        token_axis_(token_axis_of_output(problem)),
        progress_("tokens", problem.sizes.T),
        states_(carried_states(problem)) {}

  Execution run() && {
    Tensors results;
    if (schedule_.size() == 1 && schedule_[0].path != MC_STEP) {
      results = call(problem_, schedule_[0].path, true);
    } else if (problem_.sizes.gradients) {
      throw Declined("a backward pass has no step path");
    } else {
      results = problem_.sizes.members > 0 ? each_member() : in_pieces(problem_);
    }
    results.erase(kOpaqueState);
    return {std::move(results), contract()};
  }

 private:
  [[nodiscard]] Contract contract() const {
    Contract all = contract_.value_or(default_contract(problem_.precision));
    all.phase_error *= 1 + narrow_handovers_;
    return all;
  }

  void loosen(const Contract& other) { contract_ = loosest(contract_.value_or(other), other); }

  // Only the last call can do without a state.
  Tensors call(const Case& part, Path path, bool last) {
    Request request{part, path, true, placement_};
    try {
      loosen(backend_.supports(request));
    } catch (const Declined&) {
      if (!last) throw;
      request.with_state = false;
      loosen(backend_.supports(request));
    }
    Tensors results = backend_.run(request);
    progress_.advance(part.sizes.T);
    return results;
  }

  void resume(Case& part, const Tensors& before) const {
    part.sizes.resumed = !before.contains(kOpaqueState);
    if (!part.sizes.resumed) part.inputs.insert_or_assign(kOpaqueState, before.at(kOpaqueState));
    for (const auto& [final, initial] : states_) {
      part.inputs.erase(initial.name);
      if (!part.sizes.resumed) continue;
      if (!before.contains(final.name)) throw Declined("it returns no state to resume from");
      part.inputs.emplace(initial.name, before.at(final.name));
    }
  }

  // The authors' prefill returns the summed angle as it stores it. So the rounding that phase_error
  // allows once is carried into the next call, and adds up. In steps, that would be a fault.
  [[nodiscard]] bool has_narrow_angle(const Tensors& results) const {
    return std::ranges::any_of(states_, [&](const CarriedState& state) {
      const auto angle = results.find(state.final.name);
      return state.final.quantity == Quantity::state_angle && angle != results.end() &&
             info(angle->second.type()).bytes < sizeof(float);
    });
  }

  // No tokens, so no call: the state stays as it is.
  [[nodiscard]] Tensors passed_on(const Case& whole) const {
    Tensors results;
    for (const TensorSpec& spec : whole.layout()) {
      if (spec.is_result()) results.emplace(spec.name, Tensor(spec.type(contract()), spec.shape()));
    }
    for (const auto& [final, initial] : states_) {
      if (whole.sizes.resumed) results.at(final.name) = whole.inputs.at(initial.name);
    }
    return results;
  }

  Tensors in_pieces(const Case& whole) {
    const Index tokens = whole.sizes.T;
    if (tokens == 0) return passed_on(whole);
    std::optional<Tensor> out;
    Tensors results;
    Index done = 0, handovers = 0;
    for (const Piece& piece : schedule_) {
      const Index end =
          &piece == &schedule_.back() ? tokens : std::min(done + piece.tokens, tokens);
      while (done < end) {
        const Index next = piece.path == MC_STEP ? done + 1 : end;
        Case part = whole.tokens(done, next);
        if (done > 0) resume(part, results);
        results = call(part, piece.path, next == tokens);
        paste_tokens(out, results.at("out"), done, tokens);
        done = next;
        if (done < tokens && piece.path != MC_STEP && has_narrow_angle(results)) ++handovers;
      }
    }
    narrow_handovers_ = std::max(narrow_handovers_, handovers);
    results.at("out") = *out;
    return results;
  }

  void paste_tokens(std::optional<Tensor>& whole, const Tensor& part, Index first,
                    Index tokens) const {
    if (!whole) {
      Shape shape = part.shape();
      shape[token_axis_] = tokens;
      whole.emplace(part.type(), shape);
    }
    whole->paste(token_axis_, first, part.converted(whole->type()));
  }

  Tensors each_member() {
    std::vector<Tensors> members;
    members.reserve(problem_.sizes.members);
    for (Index i = 0; i < problem_.sizes.members; ++i)
      members.push_back(in_pieces(problem_.member(i)));

    Tensors results;
    const std::vector<Sequence> sequences = problem_.sequences();
    for (const TensorSpec& spec : problem_.layout()) {
      const auto has_it = [&](const Tensors& member) { return member.contains(spec.name); };
      if (!spec.is_result() || !std::ranges::all_of(members, has_it)) continue;
      Tensor whole(spec.type(contract()), spec.shape());
      const bool by_token = spec.role == Role::output;
      for (Index i = 0; i < std::ssize(members); ++i) {
        whole.paste(by_token ? token_axis_ : 0, by_token ? sequences[i].begin : i,
                    members[i].at(spec.name).converted(whole.type()));
      }
      results.emplace(spec.name, whole);
    }
    return results;
  }

  Backend& backend_;
  const Case& problem_;
  const Schedule& schedule_;
  Placement placement_;
  std::size_t token_axis_;
  Progress progress_;
  std::vector<CarriedState> states_;
  std::optional<Contract> contract_;
  Index narrow_handovers_ = 0;  // the most in one sequence
};

}  // namespace

Execution execute(Backend& backend, const Case& problem, const Schedule& schedule,
                  Placement placement) {
  return Executor(backend, problem, schedule, placement).run();
}

Execution execute(Backend& backend, const Case& problem, Path path, Placement placement) {
  return execute(backend, problem, {{path, problem.sizes.T}}, placement);
}

std::string to_string(const Schedule& schedule) {
  std::vector<std::string> parts;
  for (const Piece& piece : schedule) {
    parts.push_back(
        fmt::format("{} {}", name(piece.path),
                    &piece == &schedule.back() ? "the rest" : std::to_string(piece.tokens)));
  }
  return join(parts);
}

}  // namespace mambacheck
