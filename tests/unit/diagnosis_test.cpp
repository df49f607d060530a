#include <gtest/gtest.h>

#include <algorithm>

#include "core/text.hpp"
#include "properties/diagnosis/diagnose.hpp"
#include "properties/diagnosis/variants.hpp"
#include "properties/generate.hpp"
#include "properties/judge.hpp"
#include "reference/budget/perturbation.hpp"

namespace mambacheck::diagnosis {
namespace {

using reference::Fields;

Tensors stored(const Case& problem, const Fields<double>& fields) {
  Tensors results;
  for (const TensorSpec& spec : problem.layout()) {
    if (!spec.is_result()) continue;
    results.emplace(spec.name, Tensor(spec.type(default_contract(problem.precision)), spec.shape(),
                                      fields.at(spec.name)));
  }
  return results;
}

Subject subject_of(const Case& problem) {
  return {
      problem,
      {},
      stored(problem, reference::Rung<double>::evaluate(problem, reference::FormName::complex))};
}

// Of every profile that has variants.
std::vector<Recipe> recipes(std::initializer_list<const char*> all_sizes) {
  std::vector<Recipe> all;
  for (const Profile& profile : profiles()) {
    for (const Op op : kOps) {
      if (variants_of(profile) == nullptr || (op == MC_SCAN && !profile.has_own_scan)) continue;
      for (const char* sizes : all_sizes)
        all.push_back(
            {&profile, op, MC_PARALLEL, MC_F32, profile.fit(op, parse_sizes(sizes)), "typical", 5});
    }
  }
  return all;
}

std::vector<Recipe> varied_recipes() {
  return recipes({"b2,T9,H4,G2,N12,P5,S3,d10,gate,skip", "T7,H2,N7,P3,S1,d6,shared,resumed",
                  "T70,H4,G2,N8,P3,S2,R3,d9,gate,skip,outnorm,resumed,n5"});
}

double largest_gap(const std::vector<double>& a, const std::vector<double>& b) {
  double gap = 0, size = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!(std::abs(a[i] - b.at(i)) <= gap)) gap = std::abs(a[i] - b[i]);
    size = std::max(size, std::abs(a[i]));
  }
  return gap == 0 ? 0 : gap / size;
}

TEST(Variants, TheProfilesOwnChoiceIsTheReferenceWithItsBudget) {
  for (const Recipe& recipe : varied_recipes()) {
    SCOPED_TRACE(id(recipe));
    const Subject subject = subject_of(generate(recipe));
    const Variants& variants = *variants_of(*recipe.profile);
    const Choice own = own_choice(variants.conventions(subject));
    const Contract contract = default_contract(MC_BF16);
    const reference::Truth truth = reference::compute_truth(subject.problem, {53});
    const Tensors results =
        stored(subject.problem, variants.bind(subject, {exact_arithmetic()})(own));
    const auto spreads = reference::perturbation_spreads(
        [&](auto& noise) { return variants.bind(subject, {noise})(own); }, subject.layout, contract,
        truth, false);
    const auto expected =
        reference::expect(subject.problem, contract, truth, reference::Budgets::all);

    for (const reference::ExpectedTensor& tensor : expected.tensors) {
      SCOPED_TRACE(tensor.spec.name);
      const reference::Limits limits(tensor, contract, DType::f32);
      double log_ratio = 0, count = 0;
      for (Index i = 0; i < std::ssize(tensor.truth); ++i) {
        ASSERT_LE(std::abs(limits.error(i, results.at(tensor.spec.name).at(i))),
                  1e-7 * limits.magnitude(i) + 1e-14);
        if (tensor.sigma[i] == 0) continue;
        log_ratio += std::log(spreads.at(tensor.spec.name).sigma[i] / tensor.sigma[i]), ++count;
      }
      if (count > 0) {
        EXPECT_NEAR(log_ratio / count, 0, 0.2);
      }
    }
  }
}

TEST(Variants, ASketchIsTheModelsOutForEveryOption) {
  for (const Recipe& recipe : varied_recipes()) {
    const Subject subject = subject_of(generate(recipe)).excerpt(2, 7);
    const Variants& variants = *variants_of(*recipe.profile);
    const Conventions conventions = variants.conventions(subject);
    const Model full = variants.bind(subject, {exact_arithmetic()});
    const Model sketch = variants.bind(subject, {exact_arithmetic(), true});
    for (const Convention& convention : conventions) {
      for (const Option& option : convention.options) {
        Choice choice = own_choice(conventions);
        choice.edges = {3, Edges::Repeat::multiples};
        choice = convention.with(choice, option);
        EXPECT_LT(largest_gap(full(choice).at("out"), sketch(choice).at("out")), 1e-9)
            << id(recipe) << ": " << convention.text(choice);
      }
    }
  }
}

// This shows that each option has an effect and can be found. That its words are right is for the
// command-line tests, whose ports are independent.
TEST(Diagnosis, FindsEachOptionOnItsOwn) {
  for (const Recipe& recipe : recipes({"b2,T8,H4,G2,N8,P3,S2,R2,d10,gate,skip,outnorm"})) {
    if (!recipe.profile->has_own_scan) continue;
    const Subject subject = subject_of(generate(recipe));
    const Variants& variants = *variants_of(*recipe.profile);
    const Conventions conventions = variants.conventions(subject);
    const Model model = variants.bind(subject, {exact_arithmetic()});
    const auto expectation = reference::expect(subject.problem, default_contract(MC_F32), {53});
    for (const Convention& convention : conventions) {
      for (const Option& option : std::span(convention.options).subspan(1)) {
        Choice choice = convention.with(own_choice(conventions), option);
        if (convention.at_edges) choice.edges = {5};
        const std::string text = convention.text(choice);
        const Tensors results = stored(subject.problem, model(choice));
        if (Outcome{.findings = judge(expectation, results)}.verdict() != Verdict::fail) {
          // Limits and eps act only on values that this case does not have.
          const auto mentions = [&](const char* word) {
            return text.find(word) != std::string::npos;
          };
          EXPECT_TRUE(
              std::ranges::any_of(std::array{"eps", "floor", "at least", "clamped"}, mentions))
              << id(recipe) << ": " << text;
          continue;
        }
        const Diagnosis found = Diagnoser().diagnose(subject.problem, expectation, results);
        EXPECT_TRUE(found.matches && found.differences.size() == 1 &&
                    (found.differences[0].text == text ||
                     std::ranges::count(found.differences[0].or_equally, text) > 0))
            << id(recipe) << ": " << text << "\n"
            << join(lines_of(found), "\n");
      }
    }
  }
}

}  // namespace
}  // namespace mambacheck::diagnosis
