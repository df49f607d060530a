// The model, and its last part: from y to "out".
#include "properties/diagnosis/variants/mamba3/scan.hpp"
#include "reference/layers.hpp"

namespace mambacheck::diagnosis::mamba3 {
namespace {

using Layers = reference::Layers<double>;

// The skip, the norm, the gate and the sum over ranks, from [H,R,P] to [H,P].
class ReadOut {
 public:
  ReadOut(const Operands& operands, const Subject& subject, const Choice& choice, Engine engine)
      : o_(operands),
        subject_(subject),
        s_(subject.problem.sizes),
        choice_(choice),
        engine_(engine),
        layers_(engine.arithmetic) {}

  [[nodiscard]] Vector run(Vector y) const {
    const Skip skip = s_.skip ? choice_.get<Skip>() : Skip::none;
    const OutputNorm place = s_.output_norm ? choice_.get<OutputNorm>() : OutputNorm::absent;
    if (skip == Skip::usual) add_skip(y, o_.x);
    if (skip == Skip::v) add_skip(y, repeat_runs(o_.v, s_.P, s_.R));
    engine_.arithmetic.store(y);

    if (place == OutputNorm::after_sum) {
      y = sum_ranks(std::move(y));
      if (skip == Skip::once) add_skip(y, o_.v);
      norm(y, 1);
      gate(y, o_.z, choice_, engine_);
      if (skip == Skip::once_ungated) add_skip(y, o_.v);
      if (skip == Skip::ungated) add_skip(y, sum_ranks(o_.x));
      return y;
    }
    if (place == OutputNorm::before_gate) norm(y, s_.R);
    if (s_.gate) gate_ranks(y);
    if (place == OutputNorm::after_gate) norm(y, s_.R);
    if (skip == Skip::ungated) add_skip(y, o_.x);
    y = sum_ranks(std::move(y));
    if (skip == Skip::once || skip == Skip::once_ungated) {
      Vector v = o_.v;
      if (skip == Skip::once && s_.gate) gate(v, o_.z, choice_, engine_);
      add_skip(y, std::move(v));
    }
    return y;
  }

 private:
  void add_skip(Vector& y, Vector values) const {
    const Index width = std::ssize(values) / std::ssize(o_.dt);
    layers_.multiply(values, repeat_runs(subject_.inputs.at("D"), 1, width));
    for (std::size_t i = 0; i < y.size(); ++i) y[i] += values[i];
  }

  void norm(Vector& y, Index ranks) const {
    engine_.arithmetic.store(y);
    normalise(y, {s_.P, ranks, choice_.is(OutputAxes::head) ? 1 : s_.H}, NormKind::rms,
              eps_of<OutputEps>(choice_, subject_.problem.eps), engine_);
    layers_.multiply(y, repeat_runs(subject_.inputs.at("norm.weight"), s_.P, ranks));
  }

  void gate_ranks(Vector& y) const {
    Vector arguments = repeat_runs(o_.z, s_.P, s_.R);
    if (s_.mimo && !choice_.is(GateRank::none)) {
      layers_.multiply(choice_.is(GateRank::inside) ? arguments : y,
                       rank_factor(subject_, "MIMO_Z", "mimo_z", choice_));
    }
    gate(y, arguments, choice_, engine_);
  }

  [[nodiscard]] Vector sum_ranks(Vector y) const {
    if (!s_.mimo) return y;
    engine_.arithmetic.store(y);
    if (!choice_.is(RankSum::plain))
      layers_.multiply(y, rank_factor(subject_, "MIMO_Out", "mimo_o", choice_));
    const double share = choice_.is(RankSum::mean) ? 1.0 / s_.R : 1;
    Vector sum(y.size() / s_.R);
    for (Index rank = 0; rank < s_.R; ++rank) {
      for (Index row = 0; row < std::ssize(o_.dt); ++row) {
        for (Index p = 0; p < s_.P; ++p)
          sum[row * s_.P + p] += share * y[(row * s_.R + rank) * s_.P + p];
      }
      if (rank > 0) engine_.arithmetic.store(sum);
    }
    return sum;
  }

  const Operands& o_;
  const Subject& subject_;
  const Sizes& s_;
  const Choice& choice_;
  Engine engine_;
  Layers layers_;
};

reference::Fields<double> evaluate(const Sources& sources, const Subject& subject,
                                   const Choice& choice, Engine engine) {
  const Sizes& s = subject.problem.sizes;
  const bool layer = subject.problem.op == MC_LAYER;
  reference::Fields<double> results;
  for (const TensorSpec& spec : engine.sketch ? Layout() : subject.problem.layout()) {
    if (spec.role == Role::final_state) results[spec.name].resize(element_count(spec.shape()));
  }
  const Operands operands = operands_of(sources, subject, choice, engine);
  Vector y = scan(operands, subject, choice, engine, results);
  if (choice.is(Scale::root_of_n)) Layers(engine.arithmetic).multiply(y, {1 / std::sqrt(s.N)});

  if (!is_dense(subject.problem)) {
    y = ReadOut(operands, subject, choice, engine).run(std::move(y));
  } else {
    if (choice.is(OutputOrder::other)) y = swap_axes(y, s.R, s.P);
    if (layer) {
      engine.arithmetic.store(y);
      gate(y, operands.z, choice, engine);
      engine.arithmetic.store(y);
    }
  }
  const Index depth = std::ssize(y) / (s.b * s.T);
  results["out"] = layer ? project_out(std::move(y), depth, subject, choice, engine) : std::move(y);
  return results;
}

}  // namespace

Model bind(const Subject& subject, Engine engine) {
  return [&subject, engine,
          cache = std::make_shared<SourceCache>(subject, engine)](const Choice& choice) {
    return evaluate(cache->get(choice), subject, choice, engine);
  };
}

}  // namespace mambacheck::diagnosis::mamba3
