#include "properties/diagnosis/variants/mamba3/operands.hpp"

#include <numbers>
#include <numeric>

#include "core/profiles/mamba3.hpp"
#include "reference/layers.hpp"

namespace mambacheck::diagnosis::mamba3 {
namespace {

using reference::kFunctionTerms;
using reference::mapped;
using Layers = reference::Layers<double>;
using Math = reference::Math<double>;

constexpr double kLeastRate = 1e-4;

Sources scan_sources(const Subject& subject, Engine engine) {
  const Sizes& s = subject.problem.sizes;
  const auto& in = subject.inputs;
  const auto cast = [&](Vector values) {
    engine.arithmetic.cast(values);
    return values;
  };
  if (is_dense(subject.problem)) {
    return {cast(in.at("x")), {},           cast(in.at("B")),   cast(in.at("C")),
            in.at("dt"),      in.at("adt"), cast(in.at("lam")), cast(in.at("theta"))};
  }
  const auto by_token = [&](const char* name) { return swap_axes(in.at(name), s.H, s.T); };
  return {cast(in.at("V")),       s.gate ? cast(in.at("Z")) : Vector(),
          cast(in.at("K")),       cast(in.at("Q")),
          by_token("DT"),         by_token("ADT"),
          cast(by_token("Trap")), cast(in.at("Angles"))};
}

Sources layer_sources(const Subject& subject, Engine engine) {
  const Sizes& s = subject.problem.sizes;
  const Vector& matrix = subject.inputs.at("in_proj.weight");
  const Vector all = Layers(engine.arithmetic).linear(subject.inputs.at("input"), matrix, s.d);
  std::map<Quantity, Vector> part;
  for (const Block& block : mamba3_projection(s)) {
    const reference::Rows<double> columns{
        all.data() + block.first, 0, std::ssize(matrix) / s.d, 0, 0, 1};
    part[block.quantity] = columns.gather({0, 0, s.b * s.T}, 0, 1, block.count);
  }
  using enum Quantity;
  engine.arithmetic.store(part[angle_logit]);
  return {part[value], part[gate],        part[key],       part[query],
          part[step],  part[decay_logit], part[mix_logit], part[angle_logit]};
}

Sources dense_layer_sources(const Subject& subject, const Choice& choice, Engine engine) {
  const Index d = subject.problem.sizes.d;
  const Layers layers(engine.arithmetic);
  Vector nu = subject.inputs.at("input");
  engine.arithmetic.cast(nu);
  if (!choice.is(InputNorm::absent)) {
    normalise(nu, {d}, choice.is(InputNorm::centred) ? NormKind::centred : NormKind::rms,
              eps_of<InputEps>(choice, subject.problem.eps), engine);
    layers.multiply(nu, subject.inputs.at("norm.weight"));
  }
  const auto project = [&](const std::string& name) {
    Vector result = layers.linear(nu, subject.inputs.at(name + "_proj.weight"), d);
    if (name != "dt") layers.add(result, subject.inputs.at(name + "_proj.bias"), d);
    return result;
  };
  return {project("x"), project("in"),  project("B"),    project("C"), project("dt"),
          {},           project("lam"), project("theta")};
}

// -A, from a or A_log.
double rate_of(Rate kind, double a) {
  switch (kind) {
    case Rate::heavy_tail:
      return reference::heavy_tail(a);
    case Rate::softplus:
    case Rate::softplus_of_log:
      return reference::softplus(a);
    case Rate::exp:
    case Rate::exp_of_log:
      return Math::exp(a);
    case Rate::sigmoid:
      return reference::sigmoid(a);
    case Rate::elu:
      return a < 0 ? Math::exp(a) : 1 + a;
    default:
      return -kLeastRate;
  }
}

Vector layer_decays(const Vector& logits, const Vector& dt, const Subject& subject,
                    const Choice& choice, Engine engine) {
  const auto kind = choice.get<Rate>();
  const bool by_token =
      kind != Rate::exp_of_log && kind != Rate::softplus_of_log && kind != Rate::clamped_first;
  Vector rates = kind == Rate::clamped_first ? Vector(1)
                 : by_token                  ? logits
                                             : subject.inputs.at("A_log");
  for (double& a : rates) a = rate_of(kind, a);
  if (kind == Rate::heavy_tail) engine.arithmetic.store(rates);
  engine.arithmetic.store(rates, kFunctionTerms);
  if (kind == Rate::softplus) engine.arithmetic.after_softplus(rates);

  Vector adt(dt.size());
  for (std::size_t i = 0; i < adt.size(); ++i) {
    double rate = rates[i % rates.size()];
    if (by_token && choice.is(RateFloor::usual)) rate = std::max(rate, kLeastRate);
    adt[i] = -rate * (choice.is(Decay::dt_left_out) ? 1 : dt[i]);
  }
  engine.arithmetic.store(adt);
  return adt;
}

Vector activated_angles(Vector angles, const Choice& choice, Engine engine) {
  using enum Angle;
  const auto kind = choice.get<Angle>();
  if (kind == linear) return angles;
  if (kind == pi_sigmoid || kind == two_pi_sigmoid) {
    angles = mapped(std::move(angles), [](double a) { return reference::sigmoid(a); });
  } else if (kind != pi) {
    angles = mapped(std::move(angles), [](double a) { return Math::tanh(a); });
  }
  const double half_turns = kind == two_pi_tanh || kind == two_pi_sigmoid ? 2 : 1;
  for (double& angle : angles) angle *= kind == tanh ? 1 : half_turns * std::numbers::pi;
  engine.arithmetic.accumulate(angles, kFunctionTerms);
  if (kind != pi) engine.arithmetic.after_tanh(angles);
  return angles;
}

// B or C, from its source to [H,R,N].
class Keys {
 public:
  Keys(const Subject& subject, const Choice& choice, Engine engine)
      : subject_(subject),
        s_(subject.problem.sizes),
        layer_(subject.problem.op == MC_LAYER),
        choice_(choice),
        engine_(engine),
        layers_(engine.arithmetic) {}

  Vector make(const Vector& source, bool is_key, Vector& late_bias) const {
    Vector keys = choice_.is(KeyOrder::rgn)   ? swap_axes(source, s_.R, s_.G, s_.N)
                  : choice_.is(KeyOrder::gnr) ? swap_axes(source, s_.N, s_.R)
                                              : source;
    const bool biased = layer_ || !is_dense(subject_.problem);
    const Bias when = biased ? choice_.get<Bias>() : Bias::none;
    const Vector bias = biased ? bias_of(is_key != (when == Bias::swapped)) : Vector();
    // Each head has its own bias, so the groups are spread just before it is added.
    Index groups = s_.G;
    const auto spread = [&](bool add_bias) {
      keys = for_heads(std::move(keys)), groups = s_.H;
      if (add_bias) layers_.add(keys, bias);
    };
    if (when == Bias::before_norm) spread(true);
    if (layer_) norm(keys, groups);
    if (when == Bias::before_weight) spread(true);
    if (layer_) weigh(keys, is_key);
    if (when != Bias::before_norm && when != Bias::before_weight)
      spread(when == Bias::usual || when == Bias::swapped);
    if (when == Bias::after_turn) {
      late_bias = bias;
      engine_.arithmetic.store(late_bias);
    }
    return keys;
  }

 private:
  [[nodiscard]] Vector bias_of(bool key) const {
    const Vector& stored =
        subject_.inputs.at(layer_ ? (key ? "B_bias" : "C_bias") : (key ? "K_bias" : "Q_bias"));
    if (choice_.is(BiasOrder::hnr)) return swap_axes(stored, s_.N, s_.R);
    return choice_.is(BiasOrder::rhn) ? swap_axes(stored, s_.R, s_.H, s_.N) : stored;
  }

  [[nodiscard]] Vector for_heads(Vector keys) const {
    const auto mapping = choice_.get<Groups>();
    if (s_.G == s_.H && mapping == Groups::blocks) return keys;
    const Index run = s_.R * s_.N;
    Vector result;
    result.reserve(keys.size() / s_.G * s_.H);
    for (auto token = keys.begin(); token != keys.end(); token += s_.G * run) {
      for (Index h = 0; h < s_.H; ++h) {
        const Index group = mapping == Groups::blocks   ? h / (s_.H / s_.G)
                            : mapping == Groups::cyclic ? h % s_.G
                                                        : 0;
        result.insert(result.end(), token + group * run, token + (group + 1) * run);
      }
    }
    return result;
  }

  void norm(Vector& keys, Index groups) const {
    if (choice_.is(KeyNorm::absent) || choice_.is(KeyNorm::weight_alone)) return;
    const NormAxes axes = choice_.is(KeyAxes::n)       ? NormAxes{s_.N}
                          : choice_.is(KeyAxes::rank)  ? NormAxes{s_.R * s_.N}
                          : choice_.is(KeyAxes::group) ? NormAxes{s_.N, s_.R, groups}
                                                       : NormAxes{groups * s_.R * s_.N};
    const NormKind kind = choice_.is(KeyNorm::centred)       ? NormKind::centred
                          : choice_.is(KeyNorm::l2)          ? NormKind::l2
                          : choice_.is(KeyNorm::eps_outside) ? NormKind::eps_outside
                                                             : NormKind::rms;
    normalise(keys, axes, kind, eps_of<KeyEps>(choice_, subject_.problem.eps), engine_);
  }

  void weigh(Vector& keys, bool key) const {
    if (choice_.is(KeyNorm::absent) || choice_.is(KeyWeight::none)) return;
    Vector weight = subject_.inputs.at(key ? "B_norm.weight" : "C_norm.weight");
    for (double& value : weight) value += choice_.is(KeyWeight::plus_one) ? 1 : 0;
    layers_.multiply(keys, std::move(weight));
  }

  const Subject& subject_;
  const Sizes& s_;
  bool layer_;
  const Choice& choice_;
  Engine engine_;
  Layers layers_;
};

}  // namespace

const Sources& SourceCache::get(const Choice& choice) {
  const std::pair key(choice.get<InputNorm>(), choice.get<InputEps>());
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
  }
  // Not under the lock: a thread that waits for its share of a projection may start another model.
  Sources sources = subject_.problem.op == MC_SCAN ? scan_sources(subject_, engine_)
                    : is_dense(subject_.problem)   ? dense_layer_sources(subject_, choice, engine_)
                                                   : layer_sources(subject_, engine_);
  const std::scoped_lock lock(mutex_);
  return known_.try_emplace(key, std::move(sources)).first->second;
}

Vector rank_factor(const Subject& subject, const char* in_scan, const char* in_layer,
                   const Choice& choice) {
  const Sizes& s = subject.problem.sizes;
  const Vector& stored = subject.inputs.at(subject.problem.op == MC_SCAN ? in_scan : in_layer);
  return choice.is(ValueOrder::other) ? swap_axes(stored, s.P, s.R) : stored;
}

Vector values_for_ranks(const Vector& v, const Subject& subject, const Choice& choice,
                        Engine engine) {
  const Sizes& s = subject.problem.sizes;
  Vector x = repeat_runs(v, s.P, s.R);
  if (!s.mimo || choice.is(Values::plain)) return x;
  Layers(engine.arithmetic).multiply(x, rank_factor(subject, "MIMO_V", "mimo_x", choice));
  if (choice.is(Values::scaled)) return x;
  Vector sums;
  for (auto row = x.begin(); row != x.end(); row += s.P)
    sums.push_back(std::accumulate(row, row + s.P, 0.0));
  engine.arithmetic.store(sums, s.P);
  return repeat_runs(sums, 1, s.P);
}

Operands operands_of(const Sources& in, const Subject& subject, const Choice& choice,
                     Engine engine) {
  const Sizes& s = subject.problem.sizes;
  const bool dense = is_dense(subject.problem), layer = subject.problem.op == MC_LAYER;
  const auto order = choice.get<Rows>();
  Operands o;
  o.z = order == Rows::x_first ? in.x : in.z;
  if (dense) {
    o.x = layer != choice.is(ValueOrder::other) ? swap_axes(in.x, s.P, s.R) : in.x;
  } else {
    o.v = order == Rows::x_first ? in.z : in.x;
    o.x = values_for_ranks(o.v, subject, choice, engine);
  }

  const Keys keys(subject, choice, engine);
  const bool swapped = choice.is(KeyRoles::swapped);
  o.B = keys.make(swapped ? in.C : in.B, true, o.late_B);
  o.C = keys.make(swapped ? in.B : in.C, false, o.late_C);

  o.mix = order == Rows::trap_before_a ? in.decay : in.mix;
  o.angle = activated_angles(in.angle, choice, engine);
  if (layer) {
    o.dt = step_sizes(order == Rows::a_before_dt ? in.decay : in.dt,
                      subject.inputs.at(dense ? "dt_proj.bias" : "dt_bias"), choice, engine);
    const Vector& logits = order == Rows::a_before_dt     ? in.dt
                           : order == Rows::trap_before_a ? in.mix
                                                          : in.decay;
    o.adt = layer_decays(logits, o.dt, subject, choice, engine);
  } else {
    o.dt = in.dt, o.adt = in.decay;
    if (choice.is(Decay::dt_twice))
      std::ranges::transform(o.adt, o.dt, o.adt.begin(), std::multiplies{});
  }
  if (choice.is(Decay::none)) std::ranges::fill(o.adt, 0.0);
  return o;
}

}  // namespace mambacheck::diagnosis::mamba3
