// The hardware rungs' functions against MPFR, and the activations against their plain definitions.
#include <gtest/gtest.h>

#include "properties/random.hpp"
#include "reference/numbers/activations.hpp"
#include "reference/numbers/multiprecision.hpp"

namespace mambacheck::reference {
namespace {

using Big = Multiprecision;

template <class Real>
class Numbers : public testing::Test {
 protected:
  // So many bits that the plain definitions lose nothing, even at an argument of 600.
  void SetUp() override { Math<Big>::set_bits(2048); }

  // For arguments of either sign, relative to the result, or to `floor` if that is larger.
  template <class Ours, class Exact>
  static void expect_close(Decades range, Ours ours, Exact exact, double floor = 0) {
    const double roundoff = std::is_same_v<Real, double> ? 0x1p-53 : 0x1p-104;
    for (Index i = 0; i < 400; ++i) {
      const Random draw = Random(7)[i];
      const double x = draw.sign() * draw.magnitude(range);
      const DoubleDouble got = ours(Real(x));
      const Big truth = exact(Big(x));
      const auto error = static_cast<double>(Big(abs(Big(got.hi) + got.lo - truth)));
      ASSERT_LE(error, 6 * roundoff * std::max(std::abs(static_cast<double>(truth)), floor))
          << "at " << x;
    }
  }
};

using Rungs = testing::Types<double, DoubleDouble>;
TYPED_TEST_SUITE(Numbers, Rungs);

constexpr Decades kUpTo600 = {-12, 2.78};

TYPED_TEST(Numbers, Exp) {
  this->expect_close(kUpTo600, Math<TypeParam>::exp, [](const Big& x) -> Big { return exp(x); });
  EXPECT_EQ(static_cast<double>(Math<TypeParam>::exp(-1e300)), 0);
}

TYPED_TEST(Numbers, Tanh) {
  this->expect_close({-30, 4}, Math<TypeParam>::tanh, [](const Big& x) -> Big { return tanh(x); });
}

TYPED_TEST(Numbers, SquareRoot) {
  this->expect_close(
      {-100, 100}, [](TypeParam x) { return Math<TypeParam>::sqrt(Math<TypeParam>::abs(x)); },
      [](const Big& x) -> Big { return sqrt(abs(x)); });
}

TYPED_TEST(Numbers, SineAndCosineOfLargeAngles) {
  const auto part = [](bool sine) {
    return [=](TypeParam x) {
      TypeParam s, c;
      Math<TypeParam>::sincos(x, s, c);
      return sine ? s : c;
    };
  };
  this->expect_close(
      {-3, 14}, part(true), [](const Big& x) -> Big { return sin(x); }, 1);
  this->expect_close(
      {-3, 14}, part(false), [](const Big& x) -> Big { return cos(x); }, 1);
  this->expect_close({-3, 9}, Math<TypeParam>::wrap, Math<Big>::wrap, 1);
}

TYPED_TEST(Numbers, ActivationsKeepTheirRelativeAccuracy) {
  this->expect_close(kUpTo600, sigmoid<TypeParam>,
                     [](const Big& x) -> Big { return 1 / (1 + exp(-x)); });
  this->expect_close(kUpTo600, silu<TypeParam>,
                     [](const Big& x) -> Big { return x / (1 + exp(-x)); });
  this->expect_close(kUpTo600, softplus<TypeParam>,
                     [](const Big& x) -> Big { return log(1 + exp(x)); });
  this->expect_close({-12, 12}, heavy_tail<TypeParam>,
                     [](const Big& x) { return x < 0 ? Big(1 / (1 - x)) : Big(1 + x); });
}

TYPED_TEST(Numbers, ActivationsSaturate) {
  const TypeParam huge = 1e300;
  EXPECT_EQ(static_cast<double>(softplus(huge)), 1e300);
  EXPECT_EQ(static_cast<double>(silu(huge)), 1e300);
  EXPECT_EQ(static_cast<double>(softplus(-huge)), 0);
  EXPECT_EQ(static_cast<double>(silu(-huge)), 0);
}

}  // namespace
}  // namespace mambacheck::reference
