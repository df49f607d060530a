#include <cmath>
#include <set>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "properties/combinations.hpp"
#include "properties/plan.hpp"
#include "tests/unit/support.hpp"

namespace mambacheck {
namespace {

double from_bits(DType type, std::uint16_t bits) {
  return load(type, reinterpret_cast<const std::byte*>(&bits));
}

TEST(DType, KnownBitPatterns) {
  EXPECT_EQ(from_bits(DType::f16, 0x3c00), 1);
  EXPECT_EQ(from_bits(DType::f16, 0x7bff), 65504);
  EXPECT_EQ(from_bits(DType::f16, 0x8001), -0x1p-24);
  EXPECT_EQ(from_bits(DType::bf16, 0x4049), 3.140625);
  EXPECT_TRUE(std::isinf(from_bits(DType::bf16, 0x7f80)));
  EXPECT_TRUE(std::isnan(from_bits(DType::f16, 0xffff)));
}

TEST(DType, EveryShortFloatRoundsToNearestEven) {
  for (const DType type : {DType::f16, DType::bf16}) {
    for (std::uint16_t bits = 0; from_bits(type, bits) < largest_finite(type); ++bits) {
      const double low = from_bits(type, bits), high = from_bits(type, bits + 1),
                   tie = (low + high) / 2;
      ASSERT_EQ(round_to(type, -low), -low);
      ASSERT_EQ(round_to(type, std::nextafter(tie, 0)), low);
      ASSERT_EQ(round_to(type, std::nextafter(tie, high)), high);
      ASSERT_EQ(round_to(type, tie), bits % 2 == 0 ? low : high);
    }
  }
  EXPECT_EQ(round_to(DType::f16, 65519.9), 65504);
  EXPECT_TRUE(std::isinf(round_to(DType::f16, 65520)));
  EXPECT_TRUE(std::isinf(round_to(DType::bf16, 1e300)));
}

TEST(Tensor, PasteUndoesSlice) {
  const Tensor whole(DType::f32, {2, 3, 2},
                     std::vector<double>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  EXPECT_EQ(whole.slice(1, 1, 3).values(), (std::vector<double>{2, 3, 4, 5, 8, 9, 10, 11}));
  Tensor copy(DType::f32, whole.shape());
  copy.paste(1, 1, whole.slice(1, 1, 3));
  copy.paste(1, 0, whole.slice(1, 0, 1));
  EXPECT_EQ(copy.values(), whole.values());
}

TEST(Contract, ChangedTermsReadBack) {
  const char* terms = "phase_error=0,angle_error=2^-21,state_roundoff=0.003,sum_window=64";
  EXPECT_EQ(changed_terms(parse_contract(MC_BF16, terms)), terms);
  EXPECT_EQ(changed_terms(default_contract(MC_BF16)), "");
  for (const char* bad : {"phase=0", "phase_error", "phase_error=x", "phase_error=-1",
                          "operand_roundoff=2^-40", "sum_window=0.5"}) {
    EXPECT_THROW(parse_contract(MC_F32, bad), InputError) << bad;
  }
}

TEST(Recipe, EveryPlannedIdReadsBack) {
  for (const auto& [property, recipe] : plan({})) {
    const std::string text = CaseRecord{std::string(property->name), recipe, {}}.id();
    const PlannedCase again = parse_case(text);
    ASSERT_EQ(again.property, property) << text;
    ASSERT_EQ(id(again.recipe), id(recipe));
    ASSERT_EQ(again.recipe.sizes, recipe.sizes) << text;
  }
}

TEST(Combinations, HaveEveryPairOfLevelsInFewRows) {
  const std::vector<std::size_t> counts = {4, 5, 1, 3, 2, 2, 3};
  const auto rows = pairwise_cover(counts);
  EXPECT_LE(rows.size(), 26);  // of 720, where 20 is the least
  for (std::size_t a = 0; a < counts.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      std::set<std::pair<std::size_t, std::size_t>> seen;
      for (const auto& row : rows) seen.emplace(row[a], row[b]);
      EXPECT_EQ(seen.size(), counts[a] * counts[b]);
    }
  }
}

// Ids are pasted between machines, and golden cases name theirs.
TEST(Recipe, GivesTheSameBitsEverywhere) {
  EXPECT_EQ(
      checksum(
          case_of("mamba3/scan/step/bf16/T9,H2,N8,P4,S2,R2,gate,skip,resumed,n3/typical/5").inputs),
      13212280347713503318U);
  EXPECT_EQ(checksum(case_of("mamba3-dense/layer/step/f64/T9,H2,N8,P4/slow_decay/5").inputs),
            16649240697345423812U);
}

TEST(Parallel, RethrowsFromAWorker) {
  EXPECT_THROW(parallel_for(100,
                            [](Index i) {
                              if (i == 57) throw InputError("at {}", i);
                            }),
               InputError);
}

}  // namespace
}  // namespace mambacheck
