#include <span>

#include "properties/diagnosis/variants/mamba3.hpp"

namespace mambacheck::diagnosis::mamba3 {
namespace {

// In the order of a report.
class Catalogue {
 public:
  explicit Catalogue(const Subject& subject)
      : subject_(subject),
        s_(subject.problem.sizes),
        dense_(is_dense(subject.problem)),
        layer_(subject.problem.op == MC_LAYER) {}

  Conventions all() && {
    if (layer_) projections();
    decay();
    grouped("rotation", &Catalogue::rotation);
    taps();
    if (layer_) grouped("keys", &Catalogue::key_norm);
    grouped("keys", &Catalogue::keys);
    grouped("read-out", &Catalogue::read_out);
    states();
    return std::move(all_);
  }

 private:
  void grouped(std::string_view group, void (Catalogue::*add)()) {
    const std::size_t before = all_.size();
    (this->*add)();
    for (Convention& convention : std::span(all_).subspan(before)) convention.group = group;
  }

  void projections() {
    offer(all_, "the input norm", InputNorm::rms,
          {{InputNorm::absent, "no input norm", dense_},
           {InputNorm::centred, "the input norm subtracts the mean", dense_}});
    if (dense_) offer_eps(all_, slot_of<InputEps>(), "the input norm", subject_.problem.eps);
    offer(all_, "the order of in_proj's rows", Rows::usual,
          {{Rows::x_first, "in_proj gives x before z", !dense_},
           {Rows::a_before_dt, "in_proj gives a before dt", !dense_},
           {Rows::trap_before_a, "in_proj gives trap before a", !dense_}});
    offer_step(all_);
  }

  void decay() {
    if (layer_) {
      using enum Rate;
      const bool older = subject_.problem.profile->name == "mamba3-2.3.2";
      const bool has_log = dense_ || subject_.has_extra("A_log", {s_.H});
      offer(all_, "the activation of A",
            dense_  ? exp_of_log
            : older ? softplus
                    : heavy_tail,
            {{heavy_tail, "A = -(1 + a) or -1/(1 - a), as in the profile mamba3", !dense_},
             {softplus, "A = -softplus(a), as in the profile mamba3-2.3.2", !dense_},
             {clamped_first, "A is the constant +1e-4 (a clamp before the minus sign)"},
             {exp_of_log, "A = -exp(A_log)", has_log},
             {softplus_of_log, "A = -softplus(A_log)", has_log},
             {exp, "A = -exp(a)", !dense_},
             {sigmoid, "A = -sigmoid(a)", !dense_},
             {elu, "A = -(elu(a) + 1)", !dense_}});
      offer(all_, "the floor of A", RateFloor::usual,
            {{RateFloor::none, "A has no floor of 1e-4", !dense_}});
    }
    offer(all_, "the decay", Decay::usual,
          {{Decay::dt_left_out, "alpha = exp(A), without dt", layer_},
           {Decay::dt_twice, "the log-decay is multiplied by dt again", !layer_},
           {Decay::late, "each token decays by the alpha of the one before"},
           {Decay::none, "no decay"}})
        .unusual = true;
  }

  void rotation() {
    if (s_.S == 0) return;
    using enum Angle;
    offer(all_, "the angle's activation", dense_ ? linear : pi_tanh,
          {{linear, "angle without pi*tanh"},
           {pi_tanh, "angle through pi*tanh"},
           {tanh, "angle through tanh, without pi"},
           {pi, "angle times pi, without tanh"},
           {two_pi_tanh, "angle through 2 pi*tanh"},
           {pi_sigmoid, "angle through pi*sigmoid"},
           {two_pi_sigmoid, "angle through 2 pi*sigmoid"}});
    offer(all_, "the angle's scale", AngleScale::dt,
          {{AngleScale::none, "angle not multiplied by dt"},
           {AngleScale::dt_and_frequency, "angle k times RoPE's 10000^(-k/S)", s_.S > 1}});
    offer(all_, "the rotation's sign", Turn::usual,
          {{Turn::reversed, "rotation the other way"}, {Turn::none, "no rotation"}});
    offer(all_, "the sum of the angles", AngleSum::inclusive,
          {{AngleSum::exclusive, "the summed angle leaves out the token's own"},
           {AngleSum::none, "angles are not summed over tokens"}});
    offer(all_, "what is rotated", Turned::both,
          {{Turned::keys, "B is rotated, but not C"},
           {Turned::queries, "C is rotated, but not B"},
           {Turned::opposite, "B and C are rotated in opposite ways"}});
    const bool partial = s_.S < s_.N / 2;
    offer(all_, "the pairing", s_.mimo ? Pairs::halves : Pairs::adjacent,
          {{Pairs::adjacent, "adjacent pairs (2k, 2k+1)", s_.N > 3},
           {Pairs::halves, "split pairs (k, k + N/2)", s_.N > 3},
           {Pairs::halves_of_share, "split pairs (k, k + S), within the rotated channels",
            s_.S > 1 && (partial || dense_)}});
    offer(all_, "the rotated share", Share::first,
          {{Share::half, "only the first S/2 pairs are rotated", s_.S > 1},
           {Share::last, "the last S pairs are rotated, not the first", partial},
           {Share::tiled, "all pairs are rotated, pair k by angle k mod S", partial},
           {Share::stretched, "all pairs are rotated, neighbours by the same angle",
            partial && s_.S > 1}});
  }

  void taps() {
    const bool logit = layer_ || !dense_;
    offer(all_, "the activation of lam", Mix::usual,
          {{Mix::sigmoid_twice, "lam goes through a second sigmoid"},
           {Mix::no_sigmoid, "lam without its sigmoid", logit},
           {Mix::half, "lam is the constant 1/2"}});
    using enum Taps;
    offer(all_, "the taps", usual,
          {{undecayed, "taps gamma = lam dt, beta = (1 - lam) dt, without alpha"},
           {halved, "taps gamma = (1 - lam/2) dt, beta = (lam/2) dt alpha"},
           {halved_undecayed, "taps gamma = (1 - lam/2) dt, beta = (lam/2) dt, without alpha"},
           {swapped, "taps swapped: gamma = (1 - lam) dt, beta = lam dt alpha"},
           {swapped_undecayed, "taps swapped: gamma = (1 - lam) dt, beta = lam dt, without alpha"},
           {euler, "Euler's taps: gamma = dt, beta = 0"},
           {first_alone, "no second tap: gamma = lam dt, beta = 0"},
           {without_dt, "taps without dt: gamma = lam, beta = (1 - lam) alpha"}});
    offer(all_, "the token of beta", TapTime::current,
          {{TapTime::previous_dt, "beta takes dt from the token before"},
           {TapTime::previous_both, "beta takes dt and lam from the token before"}});
    offer(all_, "the second tap's rotation", SecondTap::turned,
          {{SecondTap::not_turned, "the second tap is not rotated", s_.S > 0}});
  }

  void key_norm() {
    using enum KeyNorm;
    offer(all_, "BCNorm's kind", rms,
          {{absent, "no BCNorm"},
           {weight_alone, "BCNorm applies its weight, but does not normalise"},
           {centred, "BCNorm subtracts the mean, as LayerNorm does"},
           {l2, "BCNorm is an L2 norm: a sum in place of the mean"},
           {eps_outside, "BCNorm adds eps outside the square root"}});
    offer(all_, "BCNorm's axes", KeyAxes::n,
          {{KeyAxes::rank, "BCNorm over N*R together", s_.R > 1},
           {KeyAxes::group, dense_ ? "BCNorm over H*N together" : "BCNorm over G*N together",
            s_.G > 1},
           {KeyAxes::all, "BCNorm over all of B, and all of C", s_.R > 1 && s_.G > 1}});
    offer(all_, "BCNorm's weight", KeyWeight::usual,
          {{KeyWeight::none, "BCNorm has no weight"},
           {KeyWeight::plus_one, "BCNorm multiplies by 1 + weight"}});
    offer_eps(all_, slot_of<KeyEps>(), "BCNorm", subject_.problem.eps);
  }

  void keys() {
    const bool ranks = s_.R > 1, groups = s_.G > 1;
    offer(all_, "the order of B's and C's axes", dense_ ? KeyOrder::grn : KeyOrder::rgn,
          {{KeyOrder::gnr,
            !groups  ? "B and C read as [N,R]"
            : dense_ ? "B and C read as [H,N,R]"
                     : "B and C read as [G,N,R]",
            ranks},
           {KeyOrder::grn, "B and C read as [G,R,N]", ranks && groups},
           {KeyOrder::rgn, "B and C read as [R,H,N]", ranks && groups}});
    offer(all_, "which is B and which is C", KeyRoles::usual,
          {{KeyRoles::swapped, "B and C are swapped", !(dense_ && layer_)}});
    offer(all_, "the group mapping", Groups::blocks,
          {{Groups::cyclic, "head h uses group h mod G", groups && s_.G < s_.H},
           {Groups::first, "every head uses group 0", groups}});
    if (dense_ && !layer_) return;
    using enum Bias;
    offer(all_, "the bias of B and C", usual,
          {{before_norm, "the bias of B and C is added before BCNorm", layer_},
           {before_weight, "the bias of B and C is added before BCNorm's weight", layer_},
           {after_turn, "the bias of B and C is added after the rotation", s_.S > 0},
           {none, "B and C have no bias"},
           {swapped, "B and C have each other's bias"}});
    offer(all_, "the order of the bias's axes", dense_ ? BiasOrder::hnr : BiasOrder::hrn,
          {{BiasOrder::hnr, "the bias of B and C read as [H,N,R]", ranks},
           {BiasOrder::hrn, "the bias of B and C read as [H,R,N]", ranks},
           {BiasOrder::rhn, "the bias of B and C read as [R,H,N]", ranks && s_.H > 1}});
  }

  void read_out() {
    const bool ranks = s_.R > 1, both = ranks && s_.P > 1;
    offer(all_, "the order of the values' axes", ValueOrder::usual,
          {{ValueOrder::other,
            !dense_  ? "the rank factors read as [H,P,R]"
            : layer_ ? "x read as [H,R,P]"
                     : "x read as [H,P,R]",
            both}});
    offer(all_, "the order of y's axes", OutputOrder::usual,
          {{OutputOrder::other, "y is laid out as [H,P,R]", dense_ && both}});
    offer(all_, "the ranks' values", Values::scaled,
          {{Values::plain, "x[r] = V, without its rank factor", s_.mimo},
           {Values::contracted, "x[r] is summed over P, so that the state is a vector", s_.mimo}});
    offer(all_, "the ranks' states", RankStates::shared,
          {{RankStates::separate, "each rank has a state of its own", ranks && !s_.resumed}});
    offer(all_, "the scale of y", Scale::none, {{Scale::root_of_n, "y is divided by sqrt(N)"}})
        .unusual = true;
    if (s_.skip) {
      offer(all_, "the skip", Skip::usual,
            {{Skip::none, "no skip"},
             {Skip::v, "the skip uses V in place of x[r]", s_.mimo},
             {Skip::ungated, "the skip is added after the gate", s_.gate},
             {Skip::once, "the skip D*V is added once, after the sum over ranks", s_.mimo},
             {Skip::once_ungated, "the skip D*V is added once, after the sum and the gate",
              s_.mimo && s_.gate}});
    }
    if (s_.gate || layer_) offer_gate(all_);
    offer(all_, "the gate's rank factor", GateRank::inside,
          {{GateRank::none, "the gate has no rank factor", s_.mimo && s_.gate},
           {GateRank::outside, "the gate's rank factor is outside silu", s_.mimo && s_.gate}});
    offer(all_, "the sum over ranks", RankSum::weighted,
          {{RankSum::plain, "ranks are summed without their output factor", s_.mimo},
           {RankSum::mean, "ranks are averaged, not summed", s_.mimo && ranks}});
    if (s_.output_norm) {
      offer(all_, "the output norm's place", OutputNorm::before_gate,
            {{OutputNorm::after_gate, "the output norm comes after the gate"},
             {OutputNorm::after_sum, "the output norm and the gate come after the sum over ranks",
              s_.mimo},
             {OutputNorm::absent, "no output norm"}});
      offer(all_, "the output norm's axes", OutputAxes::head,
            {{OutputAxes::all_heads, "the output norm is over all heads together", s_.H > 1}});
      offer_eps(all_, slot_of<OutputEps>(), "the output norm", subject_.problem.eps);
    }
    if (layer_) offer_residual(all_);
  }

  void states() {
    using enum Lost;
    const bool turns = s_.S > 0;
    offer(all_, "the state that is carried", nothing,
          {{all, "the whole state is dropped"},
           {tap, "the second tap (the last B and x) is dropped"},
           {angle, "the summed angle is dropped", turns},
           {h, "the state h is dropped"},
           {h_and_tap, "h and the second tap are dropped, but not the angle,", turns},
           {tap_and_angle, "all of the state but h is dropped", turns}})
        .at_edges = true;
    const bool visible = s_.resumed || subject_.results.size() > 1;
    offer(all_, "the states' frame", StateFrame::turned,
          {{StateFrame::plain, "the SSM and K states are not in the turned frame",
            visible && turns && !dense_}})
        .unusual = true;
    offer(all_, "the order of the state's axes", StateOrder::usual,
          {{StateOrder::transposed, dense_ ? "the states are [P,N]" : "the SSM state is [N,P]",
            visible && s_.N > 1 && s_.P > 1}});
  }

  const Subject& subject_;
  const Sizes& s_;
  bool dense_, layer_;
  Conventions all_;
};

}  // namespace

Conventions conventions(const Subject& subject) { return Catalogue(subject).all(); }

}  // namespace mambacheck::diagnosis::mamba3
