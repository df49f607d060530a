#include "tests/unit/support.hpp"

#include <algorithm>
#include <cstdlib>

#include "backends/plugin.hpp"
#include "core/hash.hpp"
#include "fuzz/generators.hpp"
#include "properties/generate.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {

Case case_of(std::string_view id) { return generate(parse_recipe(id)); }

Backend* built_in(const std::string& name, std::string& why_not) {
  static std::map<std::string, std::unique_ptr<Backend>> loaded;
  try {
    if (!loaded.contains(name)) loaded.emplace(name, load_backend(name));
    return loaded.at(name).get();
  } catch (const Declined& declined) {
    why_not = declined.what();
    return nullptr;
  }
}

void expect_no_failure(Op op, Path path, int cases,
                       const std::function<Outcome(const Recipe&)>& outcome_of, Traits needs) {
  setenv("RC_PARAMS", "seed=1", 0);
  rc::detail::TestParams parameters = rc::detail::configuration().testParams;
  parameters.seed =
      combine(parameters.seed, testing::UnitTest::GetInstance()->current_test_info()->name());
  parameters.maxSuccess = cases;

  int passed = 0;
  const auto result = rc::detail::checkTestable(
      [&] {
        const Recipe recipe = *any_recipe(op, path, 200, needs);
        const Outcome outcome = outcome_of(recipe);
        if (outcome.verdict() == Verdict::fail) RC_FAIL(render_outcome(id(recipe), outcome));
        if (outcome.verdict() == Verdict::pass) ++passed;
      },
      rc::detail::TestMetadata{}, parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  ASSERT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
  EXPECT_GT(passed, cases / 3) << "too many cases were skipped or inconclusive to mean much";
}

std::string test_name(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return text;
}

}  // namespace mambacheck
