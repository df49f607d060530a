#include "properties/diagnosis/variants/mixer/stages.hpp"

#include <cmath>

#include "reference/profiles/mamba1.hpp"
#include "reference/profiles/mamba2.hpp"

namespace mambacheck::diagnosis::mixer {
namespace {

using Diagonal = reference::DiagonalRecurrence<double>;

// A state that is lost at an edge starts a new sequence there. So the case becomes one packed row,
// whose members are those pieces.
class Pieces {
 public:
  Pieces(const Case& whole, const Choice& choice, Dropped state)
      : problem{whole.profile, whole.op, whole.precision, whole.sizes, whole.eps, {}} {
    const bool lost = choice.is(state) || choice.is(Dropped::both);
    resumes_ = !(lost && choice.edges.has(0));
    Vector offsets;
    for (const Sequence& sequence : whole.sequences()) {
      firsts_.push_back(std::ssize(offsets));
      const Index start = sequence.row * whole.sizes.T + sequence.begin;
      offsets.push_back(start);
      for (Index t = 1; lost && t < sequence.length(); ++t) {
        if (choice.edges.has(t)) offsets.push_back(start + t);
      }
    }
    Sizes& s = problem.sizes;
    s.T *= s.b, s.b = 1, s.members = std::ssize(offsets);
    firsts_.push_back(s.members);
    offsets.push_back(s.T);
    problem.inputs.try_emplace("cu_seqlens", DType::i64, Shape{s.members + 1}, offsets);
  }

  // From a state for each sequence to one for each piece, and back.
  [[nodiscard]] Vector initial(const Vector& states) const {
    const Index sequences = std::ssize(firsts_) - 1, size = std::ssize(states) / sequences;
    Vector all(problem.sizes.members * size);
    for (Index i = 0; resumes_ && i < sequences; ++i)
      std::copy_n(states.begin() + i * size, size, all.begin() + firsts_[i] * size);
    return all;
  }

  [[nodiscard]] Vector final(const Vector& states) const {
    const Index size = std::ssize(states) / problem.sizes.members;
    Vector all;
    for (const Index next : std::span(firsts_).subspan(1))
      all.insert(all.end(), states.begin() + (next - 1) * size, states.begin() + next * size);
    return all;
  }

  Case problem;

 private:
  std::vector<Index> firsts_;  // each sequence's first piece, and then their count
  bool resumes_;
};

Vector each_reversed(Vector values, Index run) {
  for (auto first = values.begin(); first != values.end(); first += run)
    std::reverse(first, first + run);
  return values;
}

// What takes dt's place as the weight of a write.
double write_weight(double dt, double adt, Write write) {
  if (write == Write::without_dt) return 1;
  return write == Write::hold && adt != 0 ? dt * std::expm1(adt) / adt : dt;
}

Solution solve_unit(Recurrence r, bool resumed, const Choice& choice, Engine engine) {
  const Index entries = r.N * r.P;
  for (Index t = 0; t < r.T; ++t) r.dt[t] = write_weight(r.dt[t], r.adt[t], choice.get<Write>());
  if (!resumed) r.h.clear(), r.write.clear();
  Solution solution = solve(std::move(r), choice, engine);
  solution.h.resize(entries);
  return solution;
}

// Another weight may differ from entry to entry, so each is then solved on its own.
Solution solve_unit(const Diagonal& r, bool /*resumed*/, const Choice& choice, Engine engine) {
  if (choice.is(Write::euler)) return engine.arithmetic.solve_diagonal(r);
  using reference::submatrix;
  Solution all{Vector(r.x.size()), {}, {}};
  for (Index n = 0; n < r.N; ++n) {
    Diagonal one{r.T, 1, r.P, r.x, r.dt};
    one.B = submatrix(r.B, r.N, 0, r.T, n, 1), one.C = submatrix(r.C, r.N, 0, r.T, n, 1);
    one.A = submatrix(r.A, r.P, n, 1, 0, r.P), one.h = submatrix(r.h, r.P, n, 1, 0, r.P);
    for (Index i = 0; i < r.T * r.P; ++i) {
      const double dt = r.dt[i];
      if (dt != 0) one.x[i] *= write_weight(dt, dt * one.A[i % r.P], choice.get<Write>()) / dt;
    }
    const Solution part = engine.arithmetic.solve_diagonal(one);
    for (std::size_t i = 0; i < all.y.size(); ++i) all.y[i] += part.y[i];
    all.h.insert(all.h.end(), part.h.begin(), part.h.end());
  }
  return all;
}

template <class Scan>
Vector run(const Case& problem, const Fields& inputs, const Operands& in, const Choice& choice,
           Engine engine, Fields& states) {
  const Scan scan(problem, inputs, in, engine.arithmetic);
  Vector y(in.x.size());
  for (Index unit = 0; unit < scan.units(); ++unit) {
    const auto r = scan.lower(unit);
    scan.scatter(
        unit,
        r.T == 0 ? Solution{{}, r.h, {}} : solve_unit(r, problem.sizes.resumed, choice, engine), y,
        states);
  }
  return y;
}

// Cyclic groups are a group for each head, and the first group is the only one.
void regroup(Operands& in, Sizes& s, Groups groups) {
  if (groups == Groups::blocks) return;
  for (Vector* keys : {&in.B, &in.C}) {
    *keys = groups == Groups::cyclic ? repeat_runs(*keys, s.G * s.N, s.H / s.G)
                                     : reference::submatrix(*keys, s.G * s.N, 0, s.T, 0, s.N);
  }
  s.G = groups == Groups::cyclic ? s.H : 1;
}

}  // namespace

Vector convolution(Vector values, const Subject& subject, const Choice& choice, Engine engine,
                   Fields& results) {
  const Sizes& s = subject.problem.sizes;
  Pieces pieces(subject.problem, choice, Dropped::conv);
  Fields inputs;
  Vector& taps = inputs["conv1d.weight"] = subject.inputs.at("conv1d.weight");
  const Index channels = std::ssize(taps) / s.K, kept = s.K - 1;
  if (choice.is(Taps::reversed)) taps = each_reversed(std::move(taps), s.K);
  for (Index i = 0; choice.is(Taps::last_alone) && i < channels; ++i)
    std::fill_n(&taps[i * s.K], kept, 0);
  pieces.problem.sizes.unbiased = s.unbiased || choice.is(ConvBias::none);
  if (!s.unbiased) inputs["conv1d.bias"] = subject.inputs.at("conv1d.bias");

  const auto ordered = [&](const Vector& state) {
    return choice.is(ConvState::newest_first) ? each_reversed(state, kept) : state;
  };
  Fields states = {{"final_conv", Vector(pieces.problem.sizes.members * channels * kept)}};
  if (s.resumed) {
    inputs["initial_conv"] = pieces.initial(ordered(subject.inputs.at("initial_conv")));
  } else if (choice.is(Padding::first_token)) {
    pieces.problem.sizes.resumed = true;
    Vector firsts;
    for (const Sequence& piece : pieces.problem.sequences()) {
      for (Index c = 0; c < channels; ++c)
        firsts.push_back(piece.length() > 0 ? values[piece.begin * channels + c] : 0);
    }
    inputs["initial_conv"] = repeat_runs(firsts, 1, kept);
  }
  values = reference::Mixer<double>(pieces.problem, inputs, engine.arithmetic)
               .convolution(values, states);
  results["final_conv"] = ordered(pieces.final(states.at("final_conv")));
  return values;
}

Vector scan(Operands in, Index groups, const Subject& subject, const Choice& choice, Engine engine,
            Fields& results) {
  const bool diagonal = subject.problem.profile->has(kDiagonalDecay);
  const char* initial = diagonal ? "initial_state" : "initial_states";
  const char* final = diagonal ? "last_state" : "final_states";
  Pieces pieces(subject.problem, choice, Dropped::h);
  Sizes& s = pieces.problem.sizes;
  s.N = s.G * s.N / groups, s.G = groups;
  regroup(in, s, choice.get<Groups>());

  const auto ordered = [&](const Vector& state) {
    return choice.is(StateOrder::transposed) ? swap_axes(state, s.N, s.P) : state;
  };
  Fields inputs, states = {{final, Vector(s.members * s.H * s.P * s.N)}};
  if (s.resumed) inputs[initial] = pieces.initial(ordered(subject.inputs.at(initial)));
  Vector y = (diagonal ? run<reference::Mamba1Scan<double>>
                       : run<reference::Mamba2Scan<double>>)(pieces.problem, inputs, in, choice,
                                                             engine, states);
  if (!engine.sketch) results[final] = ordered(pieces.final(states.at(final)));
  return y;
}

}  // namespace mambacheck::diagnosis::mixer
