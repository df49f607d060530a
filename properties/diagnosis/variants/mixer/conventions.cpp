#include <fmt/core.h>

#include "properties/diagnosis/variants/mixer.hpp"

namespace mambacheck::diagnosis::mixer {
namespace {

// A file that forgets to state its groups is read as having one. A state's shape would have told.
bool groups_are_open(const Subject& subject) {
  const Case& problem = subject.problem;
  return problem.sizes.output_norm && !problem.sizes.resumed &&
         !subject.results.contains("final_states");
}

void offer_group_counts(Conventions& all, const Sizes& s) {
  constexpr Index kMostGroups = 64;
  Convention convention{"the number of groups", slot_of<GroupCount>(), {{0, ""}}};
  for (Index G = 1; G <= std::min(s.H, kMostGroups); ++G) {
    if (G == s.G || s.H % G != 0 || s.G * s.N % G != 0) continue;
    convention.options.push_back(
        {static_cast<std::uint8_t>(G), fmt::format("G is {0} (--groups {0})", G)});
  }
  all.push_back(std::move(convention));
}

void offer_projections(Conventions& all, bool diagonal) {
  offer(all, "the rows of in_proj", Rows::usual,
        {{Rows::swapped, diagonal ? "in_proj gives z, then x" : "in_proj gives x, z, B, C, dt"},
         {Rows::gate_after_keys, "in_proj gives x, B, C, z, dt", !diagonal}});
  offer(all, "the rows of x_proj", Selection::usual,
        {{Selection::step_last, "x_proj gives B, C, dt", diagonal}});
  offer(all, "the norms after x_proj", SelectionNorm::none,
        {{SelectionNorm::rms, "dt, B and C each go through an RMS norm, as in FalconMamba",
          diagonal}});
  offer_residual(all);
}

void offer_convolution(Conventions& all, const Sizes& s, bool diagonal) {
  offer(all, "the convolution's taps", Taps::usual,
        {{Taps::reversed, "the convolution's taps are in reverse order", s.K > 1},
         {Taps::last_alone, "the convolution sees only the current token", s.K > 1}});
  offer(all, "the convolution's bias", ConvBias::usual,
        {{ConvBias::none, "the convolution has no bias", !s.unbiased}});
  offer(all, "the convolution's padding", Padding::zeros,
        {{Padding::first_token, "the convolution is padded with the first token, not zeros",
          s.K > 1 && !s.resumed}});
  offer(all, "the convolution's activation", Activation::silu,
        {{Activation::none, "no silu follows the convolution"},
         {Activation::x_alone, "silu follows the convolution for x, but not B and C", !diagonal}});
  offer(all, "the convolution's state", ConvState::oldest_first,
        {{ConvState::newest_first, "the convolution's state has its newest input first", s.K > 2}});
}

void offer_norm(Conventions& all, const Case& problem, bool grouped) {
  const Sizes& s = problem.sizes;
  offer(all, "the output norm", Norm::after_gate,
        {{Norm::before_gate, "the norm comes before the gate"},
         {Norm::absent, "no output norm"},
         {Norm::centred, "the output norm subtracts the mean"}});
  offer(all, "the output norm's channels", NormSpan::group,
        {{NormSpan::all, "the norm runs over all channels, not each group's", grouped},
         {NormSpan::head, "the norm runs over each head's channels", s.H > s.G}});
  offer_eps(all, slot_of<NormEps>(), "the output norm", problem.eps);
}

}  // namespace

Conventions conventions(const Subject& subject) {
  const Case& problem = subject.problem;
  const Sizes& s = problem.sizes;
  const bool layer = problem.op == MC_LAYER, diagonal = problem.profile->has(kDiagonalDecay);
  const bool open = groups_are_open(subject), grouped = s.G > 1 || open;
  Conventions all;
  if (layer) offer_projections(all, diagonal);
  if (layer) offer_convolution(all, s, diagonal);
  if (open) offer_group_counts(all, s);
  offer(all, "B and C", KeyRoles::usual, {{KeyRoles::swapped, "B and C are swapped"}});
  offer(all, "the groups", Groups::blocks,
        {{Groups::cyclic, diagonal ? "channel c uses group c % G" : "head h uses group h % G",
          grouped && s.G < s.H},
         {Groups::first, "group 0 serves all", grouped}});

  offer_step(all);
  offer(all, "the softplus", Softplus::applied, {{Softplus::none, "dt has no softplus"}});
  offer(all, "the decay rate", Rate::usual,
        {{Rate::minus_exp, "A is taken for A_log, so the rate is -exp(A)", !layer},
         {Rate::minus_softplus, "A = -softplus(A_log)", layer},
         {Rate::plus_exp, layer ? "A = +exp(A_log)" : "A has the other sign"},
         {Rate::negated, "A = -A_log", layer},
         {Rate::first_entry, "A[c,0] serves all of a channel's state", diagonal && s.N > 1}});
  offer(all, "the write", Write::euler,
        {{Write::hold, "B is weighted by (exp(dt A) - 1) / A, the zero-order hold, and not by dt"},
         {Write::without_dt, "B is not weighted by dt"}});
  offer(all, "the carried state", Dropped::nothing,
        {{Dropped::h, "the scan's state is lost"},
         {Dropped::conv, "the convolution's state is lost", layer && s.K > 1},
         {Dropped::both, "both states are lost", layer && s.K > 1}})
      .at_edges = true;

  offer(all, "the skip", Skip::usual,
        {{Skip::none, "no skip term", s.skip},
         {Skip::ungated, "D x is added after the gate", s.skip && s.gate},
         {Skip::first_channel, "a head's first D serves all its channels", s.channel_skip}});
  if (s.gate) offer_gate(all);
  if (s.output_norm) offer_norm(all, problem, grouped);
  offer(all, "the state's axes", StateOrder::usual,
        {{StateOrder::transposed, "a head's state is [N,P]", !diagonal && s.N == s.P && s.N > 1}});
  std::erase_if(all, [](const Convention& convention) { return convention.options.size() == 1; });
  return all;
}

}  // namespace mambacheck::diagnosis::mixer
