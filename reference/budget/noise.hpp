// An arithmetic that errs as a correct kernel may: at each rounding point, by a uniform draw within
// the contract's roundoff. The draws are fixed by the number of the run.
#pragma once

#include "core/contract.hpp"
#include "reference/arithmetic.hpp"

namespace mambacheck::reference {

// Real rounding errors are a function of the value. That matters once values repeat: their errors
// then add up, where independent ones would average out.
enum class Draws : std::uint8_t { independent, by_value };

class Noise final : public Arithmetic<double> {
 public:
  Noise(const Contract& contract, Draws draws, Index run);

  // The noise of f64 would drown in the rounding of the run itself, so all terms are magnified.
  static double magnification(const Contract& contract) {
    return contract.precision == MC_F64 ? 0x1p10 : 1;
  }

  Solution<double> solve(const Recurrence<double>& recurrence) override;
  Solution<double> solve_diagonal(const DiagonalRecurrence<double>& recurrence) override;
  void cast(Values values) override;
  void store(Values values, Index terms = 0) override;
  void store_repeated(Values values) override { narrow_operand(values); }
  void store_pairs(Values values, Index pairs, Index width, Index terms) override;
  void accumulate(Values values, Index terms) override;
  void after_silu(Values gates, std::span<const double> arguments) override;
  void after_softplus(Values steps) override;
  void after_sigmoid(Values lam) override;
  void after_tanh(Values times_pi) override;

  // An operand of a product that is rounded only if it has too many digits.
  void narrow_operand(Values values);
  // Rows as in store_pairs(), by a relative error.
  void scale_pairs(Values values, Index pairs, Index width, double relative, double turned_extra,
                   double absolute);
  // values += draw * (relative * |value| + absolute)
  void perturb(Values values, double relative, double absolute);
  // values += draw * unit * |size|
  void shift(Values values, std::span<const double> sizes, double unit);
  // The same, where the unit is the underflow and no size is above `largest`. Mostly that is too
  // little to change a bit of any value, and then the sizes are not asked for.
  void shift_by_underflow(Values values, double largest,
                          const std::function<std::vector<double>()>& sizes);
  // As shift(), for the terms of a running sum: those below its rounding are lost.
  void add_to_sum(Values terms, std::span<const double> sizes, double unit);
  // One draw that holds for a whole head.
  double systematic_draw();
  // What an exponential adds to a log-decay. Hardware's errs to one side, by up to half a roundoff
  // on average, and alike for every token and head. At 0 it is exact.
  [[nodiscard]] double exponential_bias(double adt) const {
    return adt < 0 ? exponential_bias_ : 0;
  }
  // The size of so many errors of size 1, in a row.
  [[nodiscard]] double sum_of(Index errors) const {
    return draws_ == Draws::by_value ? errors : std::sqrt(errors);
  }

  // The terms of the contract, magnified.
  struct Units {
    double operand, accumulator, narrow, underflow, wide_underflow;
    double phase_error, angle_error, phase, state;
  };
  [[nodiscard]] const Units& units() const { return u_; }
  [[nodiscard]] const Contract& contract() const { return contract_; }

 private:
  std::uint64_t next_key();
  // To the values from `begin` on.
  template <class Amplitude>
  void add(Values values, double flush_below, Amplitude amplitude, std::uint64_t key,
           std::size_t begin = 0) const;
  void perturb_if_wider(Values values, double roundoff);

  Contract contract_;
  Units u_;
  Draws draws_;
  std::uint64_t seed_, calls_ = 0;
  double exponential_bias_;
  std::vector<double> sizes_;  // scratch
};

}  // namespace mambacheck::reference
