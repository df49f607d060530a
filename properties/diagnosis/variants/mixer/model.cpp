#include <memory>

#include "properties/diagnosis/variants/mixer/stages.hpp"
#include "reference/profiles/mamba1.hpp"
#include "reference/profiles/mamba2.hpp"

namespace mambacheck::diagnosis::mixer {
namespace {

using Math = reference::Math<double>;

class MixerModel {
 public:
  MixerModel(const Subject& subject, Engine engine)
      : subject_(subject),
        s_(subject.problem.sizes),
        engine_(engine),
        layer_(subject.problem.op == MC_LAYER),
        diagonal_(subject.problem.profile->has(kDiagonalDecay)),
        inner_(s_.H * s_.P),
        mixer_(subject.problem, subject.inputs, engine.arithmetic),
        layers_(engine.arithmetic) {
    if (layer_) {
      projected_ = mixer_.projected_input();
    } else {
      given_ = diagonal_ ? reference::Mamba1Scan<double>::operands(s_, mixer_)
                         : reference::Mamba2Scan<double>::operands(mixer_);
    }
  }

  Fields operator()(const Choice& choice) const {
    Fields results;
    Operands in = !layer_     ? given_
                  : diagonal_ ? mamba1_operands(choice, results)
                              : mamba2_operands(choice, results);
    prepare(in, choice);
    const Index groups =
        choice.is(GroupCount{}) ? s_.G : static_cast<Index>(choice.get<GroupCount>());
    Vector y = read_out(scan(in, groups, subject_, choice, engine_, results), in, groups, choice);
    if (layer_) {
      if (diagonal_) engine_.arithmetic.cast(y);
      y = project_out(std::move(y), inner_, subject_, choice, engine_);
    } else if (diagonal_) {
      y = swap_axes(y, s_.T, s_.H);
    }
    results["out"] = std::move(y);
    return results;
  }

 private:
  [[nodiscard]] Vector activated(Vector values, bool is_x, const Choice& choice) const {
    if (choice.is(Activation::none) || (choice.is(Activation::x_alone) && !is_x)) return values;
    return mixer_.activated(values);
  }

  [[nodiscard]] Operands mamba1_operands(const Choice& choice, Fields& results) const {
    const bool swapped = choice.is(Rows::swapped);
    Operands in;
    in.z = mixer_.columns(projected_, swapped ? 0 : inner_, inner_);
    in.x = activated(convolution(mixer_.columns(projected_, swapped ? inner_ : 0, inner_), subject_,
                                 choice, engine_, results),
                     true, choice);
    const Vector selected = layers_.linear(in.x, subject_.inputs.at("x_proj.weight"), inner_);
    const auto part = [&](Index first, Index count) {
      Vector values = mixer_.columns(selected, first, count);
      if (choice.is(SelectionNorm::rms)) normalise(values, {count}, NormKind::rms, 1e-6, engine_);
      return values;
    };
    const Index keys = choice.is(Selection::step_last) ? 0 : s_.step_rank;
    in.B = part(keys, s_.N), in.C = part(keys + s_.N, s_.N);
    in.step = layers_.linear(part(keys == 0 ? 2 * s_.N : 0, s_.step_rank),
                             subject_.inputs.at("dt_proj.weight"), s_.step_rank);
    in.step_bias = subject_.inputs.at("dt_proj.bias");
    return in;
  }

  [[nodiscard]] Operands mamba2_operands(const Choice& choice, Fields& results) const {
    const Index keys = s_.G * s_.N, channels = inner_ + 2 * keys;
    Operands in;
    Vector xBC =
        mixer_.columns(projected_, choice.is(Rows::gate_after_keys) ? 0 : inner_, channels);
    in.z = mixer_.columns(projected_, choice.is(Rows::gate_after_keys) ? channels : 0, inner_);
    if (choice.is(Rows::swapped)) {
      reference::set_submatrix(xBC, channels, 0, 0, in.z, inner_);
      in.z = mixer_.columns(projected_, inner_, inner_);
    }
    xBC = convolution(std::move(xBC), subject_, choice, engine_, results);
    in.x = activated(mixer_.columns(xBC, 0, inner_), true, choice);
    in.B = activated(mixer_.columns(xBC, inner_, keys), false, choice);
    in.C = activated(mixer_.columns(xBC, inner_ + keys, keys), false, choice);
    in.step = mixer_.columns(projected_, inner_ + channels, s_.H);
    in.step_bias = subject_.inputs.at("dt_bias");
    return in;
  }

  [[nodiscard]] Vector rates(const Choice& choice) const {
    const auto rate = choice.get<Rate>();
    Vector A = layer_ ? mixer_.rates() : given_.A;
    const Vector& stored = subject_.inputs.at(layer_ ? "A_log" : "A");
    for (Index i = 0; i < std::ssize(A); ++i) {
      if (rate == Rate::minus_exp) A[i] = -Math::exp(stored[i]);
      if (rate == Rate::minus_softplus) A[i] = -reference::softplus(stored[i]);
      if (rate == Rate::plus_exp) A[i] = -A[i];
      if (rate == Rate::negated) A[i] = -stored[i];
      if (rate == Rate::first_entry) A[i] = A[i - i % s_.N];
    }
    return A;
  }

  void prepare(Operands& in, const Choice& choice) const {
    if (choice.is(KeyRoles::swapped)) std::swap(in.B, in.C);
    in.A = rates(choice);
    if (layer_ && s_.skip) in.D = subject_.inputs.at("D");
    if (choice.is(Softplus::applied) && choice.is(Step::usual)) return mixer_.prepare(in);
    mixer_.take_in(in);
    in.step_bias.resize(s_.H);
    if (choice.is(Softplus::applied)) {
      in.step = step_sizes(std::move(in.step), in.step_bias, choice, engine_);
    } else if (!choice.is(Step::no_bias)) {
      layers_.add(in.step, in.step_bias);
    }
  }

  void add_skip(Vector& y, const Operands& in, const Choice& choice) const {
    if (!s_.skip) return;
    Vector skips = mixer_.for_each_channel(in.D), terms = in.x;
    for (Index i = 0; choice.is(Skip::first_channel) && i < inner_; ++i)
      skips[i] = skips[i - i % s_.P];
    layers_.multiply(terms, skips);
    for (std::size_t i = 0; i < y.size(); ++i) y[i] += terms[i];
    engine_.arithmetic.store(y);
  }

  void norm(Vector& y, Index groups, const Choice& choice) const {
    const Index width = choice.is(NormSpan::all)    ? inner_
                        : choice.is(NormSpan::head) ? s_.P
                                                    : inner_ / groups;
    engine_.arithmetic.store(y);
    normalise(y, {width}, choice.is(Norm::centred) ? NormKind::centred : NormKind::rms,
              eps_of<NormEps>(choice, subject_.problem.eps), engine_);
    layers_.multiply(y, subject_.inputs.at("norm.weight"));
  }

  [[nodiscard]] Vector read_out(Vector y, const Operands& in, Index groups,
                                const Choice& choice) const {
    const bool normed = s_.output_norm && !choice.is(Norm::absent);
    engine_.arithmetic.store(y);
    if (!choice.is(Skip::none) && !choice.is(Skip::ungated)) add_skip(y, in, choice);
    if (normed && choice.is(Norm::before_gate)) norm(y, groups, choice);
    if (s_.gate) gate(y, in.z, choice, engine_);
    if (choice.is(Skip::ungated)) add_skip(y, in, choice);
    if (normed && !choice.is(Norm::before_gate)) norm(y, groups, choice);
    return y;
  }

  const Subject& subject_;
  const Sizes& s_;
  Engine engine_;
  bool layer_, diagonal_;
  Index inner_;
  reference::Mixer<double> mixer_;
  reference::Layers<double> layers_;
  Vector projected_;  // of a layer
  Operands given_;    // to a scan
};

}  // namespace

Model bind(const Subject& subject, Engine engine) {
  return [model = std::make_shared<const MixerModel>(subject, engine)](const Choice& choice) {
    return (*model)(choice);
  };
}

}  // namespace mambacheck::diagnosis::mixer
