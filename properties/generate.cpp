#include "properties/generate.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "reference/memory.hpp"

namespace mambacheck {
namespace {

using reference::Math;

constexpr Index kElementsATask = 1 << 16;

// Unlike std::log, it gives the same bits with every C library.
double natural_log(double x) {
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  return (exponent - 1) * std::numbers::ln2 + Math<double>::log1p(2 * fraction - 1);
}

double power_of_ten(double exponent) { return Math<double>::exp(std::numbers::ln10 * exponent); }

double softplus_argument(double step) { return step + natural_log(1 - Math<double>::exp(-step)); }

std::optional<std::size_t> head_axis(const TensorSpec& spec) {
  for (const char* label : {"H", "E", "G"}) {
    if (const auto axis = spec.axis(label)) return axis;
  }
  return std::nullopt;
}

// Where an element is. Its draw is the same for all tokens in a constant regime.
struct Element {
  Index flat, row, token, head, channel;
  Random draw;
};

class Generator {
 public:
  Generator(const Recipe& recipe, const Regime& regime)
      : recipe_(recipe), s_(recipe.sizes), regime_(regime), random_(recipe.seed) {}

  [[nodiscard]] std::vector<double> values(const TensorSpec& spec) const {
    if (spec.quantity == Quantity::offsets) return offsets();
    const Shape shape = spec.shape();
    const auto row = spec.axis("b"), token = spec.axis("T"), head = head_axis(spec);
    const auto channel = token == shape.size() - 1 ? spec.axis("N") : shape.size() - 1;
    const Index token_stride = token ? element_count({shape.begin() + *token + 1, shape.end()}) : 0;
    const Random source = random_[spec.name];

    std::vector<double> all(element_count(shape));
    const Index count = std::ssize(all);
    parallel_for((count + kElementsATask - 1) / kElementsATask, [&](Index task) {
      const Index first = task * kElementsATask;
      Shape at(shape.size());
      for (Index axis = std::ssize(shape), rest = first; axis-- > 0; rest /= shape[axis])
        at[axis] = rest % shape[axis];
      const auto along = [&](std::optional<std::size_t> axis) { return axis ? at[*axis] : 0; };
      for (Index flat = first; flat < std::min(first + kElementsATask, count); ++flat) {
        const Index key = regime_.constant ? flat - along(token) * token_stride : flat;
        all[flat] = element(
            spec, {flat, along(row), along(token), along(head), along(channel), source[key]});
        for (std::size_t axis = shape.size(); axis-- > 0 && ++at[axis] == shape[axis];)
          at[axis] = 0;
      }
    });
    return all;
  }

 private:
  [[nodiscard]] double element(const TensorSpec& spec, const Element& e) const {
    using enum Quantity;
    const Random& draw = e.draw;
    switch (spec.quantity) {
      case value:
        return regime_.value_scale * signal(e) / (has_long_step(e) ? long_step() : 1);
      case key:
        return regime_.key_scale * key_or_query(e);
      case query:
        return key_or_query(e);
      case key_bias:
      case query_bias:
        return regime_.keys == Regime::Keys::one_pair   ? 0
               : regime_.keys == Regime::Keys::positive ? draw.uniform(0.1, 0.5)
                                                        : 0.3 + 0.5 * draw.bell();
      case gate:
        return regime_.logit_scale * draw.bell() + 0.5;
      case step:
        return step_size(e);
      case log_decay:
        return decay(e);
      case mix_logit:
        return logit(draw);
      case mix:
        return 1 / (1 + Math<double>::exp(-logit(draw)));
      case angle_logit:
        return turn(e);
      case angle:
        return std::numbers::pi * turn(e);
      case step_logit:
        return step_argument(e) - (s_.unbiased ? 0 : scan_step_bias(e.head));
      case rate:
        return fixed_rate(draw);
      case skip:
        if (!s_.skip) return 0;
        [[fallthrough]];
      case rank_factor:
        return regime_.initialised ? 1 : draw.sign() * draw.uniform(0.4, 1.6);
      case conv_weight:
        return draw.sign() * draw.uniform(0.4, 1.6) / std::sqrt(s_.K);
      case upstream:
        return regime_.values == Regime::Values::positive ? draw.uniform(1, 2) : draw.bell();
      case state_conv:
        return draw.bell();
      case state_angle:
        return draw.uniform(0, 2 * std::numbers::pi);
      case state:
      case state_write:
      case state_key:
      case state_value:
        return draw.bell();
      // A layer has no bias on a, so its first input channel stands in for one.
      case layer_input:
        return regime_.input_scale *
               (e.channel == 0 && regime_.decay_offset != 0 ? 1 : draw.bell());
      case norm_weight:
        return draw.magnitude({-0.4, 0.4});
      case step_bias:
        return recipe_.op == MC_SCAN ? scan_step_bias(e.head) : layer_step_bias(e);
      case log_rate:
        return regime_.initialised ? natural_log(e.channel + 1)
                                   : draw.logarithm(regime_.decay_range);
      case weight:
      case bias:
        return projection(spec, e);
      default:
        throw std::logic_error("no generator for " + spec.name);
    }
  }

  [[nodiscard]] double signal(const Element& e) const {
    if (regime_.values == Regime::Values::random) return e.draw.bell();
    if (regime_.values == Regime::Values::positive) return e.draw.uniform(1, 2);
    return e.token == impulse_token(s_, e.row, e.head, e.channel)
               ? e.draw.sign() * e.draw.uniform(1, 2)
               : 0;
  }

  [[nodiscard]] double key_or_query(const Element& e) const {
    if (regime_.keys == Regime::Keys::random) return e.draw.bell();
    const Index pair =
        random_["pair"][e.head].below(std::max<Index>(s_.S > 0 ? s_.S : s_.N / 2, 1));
    const bool inside =
        e.channel == pair_channel(s_, pair, 0) || e.channel == pair_channel(s_, pair, 1);
    return regime_.keys == Regime::Keys::positive || inside ? e.draw.uniform(0.5, 2) : 0;
  }

  [[nodiscard]] double step_size(const Element& e) const {
    if (regime_.pauses && e.token % 5 == 3) return 0;
    return random_["dt"][e.row][regime_.constant ? 0 : e.token][e.head].magnitude(regime_.step);
  }

  [[nodiscard]] bool has_spike(const Element& e) const {
    return regime_.spike != 0 && e.token % 97 == 29;
  }

  // With a fixed A, only a long step makes a spike. Its token's x is smaller by as much.
  [[nodiscard]] bool has_long_step(const Element& e) const {
    return has_spike(e) && recipe_.profile->has(kFixedRates);
  }

  [[nodiscard]] double long_step() const {
    return recipe_.precision == MC_F16 ? 0x1p9
                                       : -regime_.spike / power_of_ten(regime_.decay_range.high);
  }

  // Where the naive softplus gives 0, dt meets the limits meant for initial values, the linear
  // branch starts, and exp overflows in f32 and in f64.
  static double edge(Index head, const Random& draw) {
    constexpr std::array kEdges = {-6.9, 89.0, -2.25, 20.0, -17.0, 710.0};
    return kEdges.at(head % kEdges.size()) + draw.uniform(-1.5, 1.5);
  }

  [[nodiscard]] double step_argument(const Element& e) const {
    if (has_long_step(e)) return long_step();
    return regime_.step_edges ? edge(e.head, e.draw) : softplus_argument(step_size(e));
  }

  [[nodiscard]] double scan_step_bias(Index head) const {
    const Random draw = random_["dt bias"][head];
    return draw.sign() * draw.uniform(0.5, 2);
  }

  [[nodiscard]] double layer_step_bias(const Element& e) const {
    if (regime_.step_edges) return edge(e.head, e.draw);
    if (!regime_.initialised) return inverse_softplus(e.draw);
    const auto [low, high] = regime_.step;
    return softplus_argument(power_of_ten(low + (high - low) * (e.head + 0.5) / s_.H));
  }

  // A range for each token's decay is met at the longest step.
  [[nodiscard]] double fixed_rate(const Random& draw) const {
    if (regime_.decay == Regime::Decay::none) return 0;
    return -draw.magnitude(regime_.decay_range) /
           (regime_.decay == Regime::Decay::rate ? 1 : power_of_ten(regime_.step.high));
  }

  [[nodiscard]] double decay(const Element& e) const {
    if (has_spike(e)) return regime_.spike;
    if (regime_.decay == Regime::Decay::none) return 0;
    return -e.draw.magnitude(regime_.decay_range) *
           (regime_.decay == Regime::Decay::rate ? step_size(e) : 1);
  }

  [[nodiscard]] double logit(const Random& draw) const {
    constexpr double kCertain = 800;  // lam is 0 or 1 even in f64
    switch (regime_.mix) {
      case Regime::Mix::zero_or_one:
        return kCertain * draw.sign();
      case Regime::Mix::one:
        return kCertain;
      case Regime::Mix::zero:
        return -kCertain;
      default:
        return 1.5 * regime_.logit_scale * draw.bell();
    }
  }

  [[nodiscard]] double turn(const Element& e) const {
    if (regime_.turns == Regime::Turns::none) return 0;
    const Random direction =
        regime_.turns == Regime::Turns::one_way ? random_["way"][e.head][e.channel] : e.draw;
    return direction.sign() * e.draw.magnitude(regime_.angle);
  }

  // Roughly: softplus is exp below 0, and the identity above.
  [[nodiscard]] double inverse_softplus(const Random& draw) const {
    const double logarithm = draw.logarithm(regime_.step);
    return logarithm < 0 ? logarithm : Math<double>::exp(logarithm);
  }

  [[nodiscard]] double projection(const TensorSpec& spec, const Element& e) const {
    using enum Quantity;
    const Index columns = spec.quantity == weight ? spec.axes[1].size : 1, row = e.flat / columns;
    const auto block =
        std::ranges::find_if(spec.blocks, [=](const Block& b) { return row < b.first + b.count; });
    double scale = spec.quantity == weight ? 1 / std::sqrt(columns) : 0.5;
    switch (block == spec.blocks.end() ? output : block->quantity) {
      case decay_logit:
        if (e.channel == 0 && regime_.decay_offset != 0) return regime_.decay_offset;
        [[fallthrough]];
      case gate:
      case mix_logit:
        scale *= regime_.logit_scale;
        break;
      case key:
      case query:
        scale *= regime_.key_scale;
        break;
      case value:
        // With no norm on them, x, B and C all grow with these rows, and their product must fit
        // f16.
        scale *= recipe_.profile->has(kConvolution) ? std::min(regime_.value_scale, 2.0)
                                                    : regime_.value_scale;
        break;
      case angle:
      case angle_logit:
        scale *= power_of_ten(std::min(regime_.angle.high, 0.5)) / 2;
        break;
      default:
        break;
    }
    return scale * e.draw.bell();
  }

  // Boundaries beside and on a chunk's edge, with an empty member and a one-token one if there is
  // room.
  [[nodiscard]] std::vector<double> offsets() const {
    const std::array<Index, 6> edges = {63, 64, 64, 65, 128, 129};
    std::vector<double> all = {0};
    for (Index i = 0; i + 1 < s_.members; ++i) {
      const bool on_edge = i > 0 && i <= std::ssize(edges) && edges.at(i - 1) <= s_.T;
      all.push_back(on_edge ? edges.at(i - 1) : random_["offsets"][i].below(s_.T + 1));
    }
    constexpr Index kMembersForEmptyEnds = 9;
    if (s_.members >= kMembersForEmptyEnds) all[1] = 0, all.back() = s_.T;
    all.push_back(s_.T);
    std::ranges::sort(all);
    return all;
  }

  const Recipe& recipe_;
  const Sizes& s_;
  const Regime& regime_;
  Random random_;
};

}  // namespace

Index impulse_token(const Sizes& sizes, Index row, Index head, Index channel) {
  const Index T = sizes.T;
  const std::array<Index, 12> tokens = {0, 63, 64, T - 1, 15, 1, T - 2, 127, 16, 31, 255, T / 3};
  const Index token = tokens.at(((row * sizes.H + head) * sizes.P + channel) % tokens.size());
  return (token + T) % T;
}

Index pair_channel(const Sizes& sizes, Index pair, Index half) {
  return sizes.mimo ? pair + half * (sizes.N / 2) : 2 * pair + half;
}

Case generate(const Recipe& recipe) { return generate(recipe, parse_regime(recipe.regime)); }

Case generate(const Recipe& recipe, const Regime& regime) {
  if (!(recipe.op == MC_SCAN ? regime.for_scans : regime.for_layers)) {
    throw InputError("the regime '{}' is not one for a {}", regime.name, name(recipe.op));
  }
  Case problem{recipe.profile,
               recipe.op,
               recipe.precision,
               recipe.sizes,
               recipe.profile->default_eps(recipe.precision),
               {}};
  // Every real layer with a D has it always, so without the option it is there, and 0.
  if (recipe.op == MC_LAYER) problem.sizes.skip = true;
  problem.sizes.skip = recipe.profile->fit(recipe.op, problem.sizes).skip;
  reference::require_memory(16 * reference::input_count(problem), "the case");
  const Contract contract = default_contract(recipe.precision);
  const Generator generator(recipe, regime);
  for (const TensorSpec& spec : problem.layout()) {
    if (!spec.is_result())
      problem.inputs.emplace(spec.name,
                             Tensor(spec.type(contract), spec.shape(), generator.values(spec)));
  }
  return problem;
}

}  // namespace mambacheck
