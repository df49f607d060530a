#include "properties/diagnosis/variants.hpp"

#include "properties/diagnosis/variants/mamba3.hpp"
#include "reference/evaluate.hpp"

namespace mambacheck::diagnosis {

const Variants* variants_of(const Profile& profile) {
  static const std::map<std::string_view, Variants> by_profile = {
      {"mamba3-dense", {mamba3::conventions, mamba3::bind}},
      {"mamba3", {mamba3::conventions, mamba3::bind}},
      {"mamba3-2.3.2", {mamba3::conventions, mamba3::bind}},
  };
  const auto found = by_profile.find(profile.name);
  return found == by_profile.end() ? nullptr : &found->second;
}

reference::Arithmetic<double>& exact_arithmetic() {
  static reference::Exact<double> exact([](const reference::Recurrence<double>& recurrence) {
    Progress progress("variant", recurrence.T);
    return reference::Rung<double>::solve(recurrence, reference::FormName::complex, progress);
  });
  return exact;
}

}  // namespace mambacheck::diagnosis
