#include "fuzz/usual_criteria.hpp"

#include <algorithm>
#include <bitset>
#include <cmath>

#include "backends/execute.hpp"
#include "core/parallel.hpp"
#include "core/progress.hpp"
#include "properties/generate.hpp"

namespace mambacheck {
namespace {

using Values = std::vector<double>;
using Truths = std::vector<reference::DoubleDouble>;

// As in the authors' tests: relative errors, where the truth is not near zero.
bool percentile_accepts(const Values& got, const Truths& truth) {
  Index counted = 0, over = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double size = std::abs(truth[i].hi);
    if (size < 1e-2) continue;
    ++counted;
    if (!(std::abs(got[i] - truth[i].hi) < 0.1 * size)) ++over;
  }
  return over <= 0.05 * counted;
}

bool allclose_accepts(const Values& got, const Truths& truth) {
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!(std::abs(got[i] - truth[i].hi) <= 1e-2 + 1e-2 * std::abs(truth[i].hi))) return false;
  }
  return true;
}

bool nmse_accepts(const Values& got, const Truths& truth) {
  double error = 0, size = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    error += (got[i] - truth[i].hi) * (got[i] - truth[i].hi);
    size += truth[i].hi * truth[i].hi;
  }
  return error <= 1e-7 * size;
}

constexpr std::array<std::pair<const char*, bool (*)(const Values&, const Truths&)>, 3> kCriteria =
    {{
        {"95th percentile below 0.1", percentile_accepts},
        {"allclose at 1e-2", allclose_accepts},
        {"normalised MSE below 1e-7", nmse_accepts},
    }};

using Rejections = std::bitset<kCriteria.size()>;

struct Solved {
  Case problem;
  reference::Truth truth;
};

Rejections rejections(Backend& backend, const std::vector<Solved>& cases) {
  Rejections rejected;
  for (const auto& [problem, truth] : cases) {
    if (rejected.all()) break;
    try {
      const Tensors results = execute(backend, problem, MC_PARALLEL).results;
      for (const TensorSpec& spec : problem.layout()) {
        if (!spec.is_result() || spec.quantity == Quantity::state_angle) continue;
        const Values got = results.at(spec.name).values();
        for (std::size_t c = 0; c < kCriteria.size(); ++c)
          rejected[c] = rejected[c] || !kCriteria[c].second(got, truth.at(spec.name));
      }
    } catch (const BackendFailure&) {  // a guard of ours, which such a test does not have
    } catch (const Declined&) {
    }
  }
  return rejected;
}

}  // namespace

std::vector<CriterionRecord> try_usual_criteria(const std::vector<const Mutant*>& chosen,
                                                Selection selection) {
  selection.properties = {&parse_property("reference")};
  selection.paths = {MC_PARALLEL};
  std::map<Precision, std::map<std::pair<std::string_view, Op>, std::vector<Solved>>> cases;
  for (const auto& [property, recipe] : plan(selection)) {
    if (recipe.regime != "typical") continue;
    const Case problem = generate(recipe);
    cases[recipe.precision][{recipe.profile->name, recipe.op}].push_back(
        {problem, compute_truth(problem, reference::Method{reference::kDoubleBits})});
  }

  std::vector<CriterionRecord> records;
  Progress progress("usual criteria", std::ssize(cases));
  const auto correct = algorithms();
  for (const auto& item : cases) {
    // A mutant is caught if it is in each of its targets; a correct kernel fails if it does in any.
    std::vector<Rejections> caught(chosen.size(), Rejections().set()), alarms(correct.size());
    std::vector<char> tried(chosen.size());
    parallel_for(std::ssize(chosen) + std::ssize(correct), [&](Index job) {
      for (const auto& [target, solved] : item.second) {
        if (const Index kernel = job - std::ssize(chosen); kernel >= 0) {
          EmulatedBackend backend(correct[kernel]);
          alarms[kernel] |= rejections(backend, solved);
        } else if (chosen[job]->is_fault_in({target.first, target.second}, item.first)) {
          tried[job] = 1;
          if (caught[job].any()) caught[job] &= rejections(*chosen[job]->backend(), solved);
        }
      }
    });
    for (std::size_t c = 0; c < kCriteria.size(); ++c) {
      CriterionRecord& record =
          records.emplace_back(CriterionRecord{kCriteria[c].first, item.first});
      for (std::size_t m = 0; m < chosen.size(); ++m)
        record.killed += tried[m] != 0 && caught[m][c] ? 1 : 0;
      for (const Rejections& rejected : alarms) record.false_alarms += rejected[c] ? 1 : 0;
      record.correct_kernels = std::ssize(correct);
    }
    progress.advance();
  }
  return records;
}

}  // namespace mambacheck
