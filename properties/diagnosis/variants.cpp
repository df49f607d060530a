#include "properties/diagnosis/variants.hpp"

#include "properties/diagnosis/variants/mamba3.hpp"
#include "properties/diagnosis/variants/mixer.hpp"
#include "reference/evaluate.hpp"

namespace mambacheck::diagnosis {

const Variants* variants_of(const Profile& profile) {
  static const std::map<std::string_view, Variants> by_profile = {
      {"mamba3-dense", {mamba3::conventions, mamba3::bind}},
      {"mamba3", {mamba3::conventions, mamba3::bind}},
      {"mamba3-2.3.2", {mamba3::conventions, mamba3::bind}},
      {"mamba2", {mixer::conventions, mixer::bind}},
      {"mamba1", {mixer::conventions, mixer::bind}},
  };
  const auto found = by_profile.find(profile.name);
  return found == by_profile.end() ? nullptr : &found->second;
}

reference::Arithmetic<double>& exact_arithmetic() {
  constexpr auto kSolve = [](const auto& recurrence) {
    Progress progress("variant", recurrence.T);
    return reference::Rung<double>::solve(recurrence, reference::FormName::complex, progress);
  };
  static reference::Exact<double> exact(kSolve, kSolve);
  return exact;
}

}  // namespace mambacheck::diagnosis
