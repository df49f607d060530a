// What was found. Renderers work from these records alone.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/recipe.hpp"
#include "reports/diagnosis.hpp"
#include "reports/error_map.hpp"

namespace mambacheck {

enum class Verdict : std::uint8_t { pass, fail, inconclusive, skipped };

// One statistic over its limit. Above 1 fails.
struct Score {
  std::string check;
  double ratio = 0;
  std::string place = {};   // such as "out[b=0, T=63, H=1, P=5]"
  std::string detail = {};  // the numbers behind the ratio
};

// A tensor or a part of it with more than this share swamped is not judged at all.
inline constexpr double kNearlyAll = 0.9;

// The comparison of one tensor.
struct Finding {
  std::string tensor;
  std::vector<Score> scores;  // first that of the worst element, then those of any statistics
  // The share of elements whose limit is larger than their own size.
  double swamped = 0;
  std::string doubt = {};            // why the comparison proves little, if it does
  std::string context = {};          // which run this was, where a property makes several
  bool may_be_swamped = false;       // unless it is the main finding, its doubt is not its case's
  std::optional<ErrorMap> map = {};  // if it fails, and the tensor has tokens

  [[nodiscard]] const Score& worst() const;
  [[nodiscard]] Verdict verdict() const;
};

struct Outcome {
  std::vector<Finding> findings = {};  // the main one first
  std::string skipped = {};            // why nothing was compared
  std::string error = {};              // how the implementation failed, if it gave no results
  std::string contract = {};           // the terms that differ from the defaults
  std::vector<std::string> notes = {};
  std::optional<Diagnosis> diagnosis = {};  // of a failure

  [[nodiscard]] Verdict verdict() const;
  // The first that fails, or else the one with the highest ratio. Null if there are none.
  [[nodiscard]] const Finding* decisive() const;
  // The main finding if it is in doubt, or another that is nearly all swamped. Null otherwise.
  [[nodiscard]] const Finding* doubtful() const;
  void add(const std::vector<Finding>& more, const std::string& context = {});
};

struct CaseRecord {
  std::string property;
  Recipe recipe;
  Outcome outcome;

  [[nodiscard]] std::string id() const;
};

class Tally {
 public:
  void add(Verdict verdict) { ++counts_.at(static_cast<std::size_t>(verdict)); }
  [[nodiscard]] int operator[](Verdict verdict) const {
    return counts_.at(static_cast<std::size_t>(verdict));
  }

 private:
  std::array<int, 4> counts_ = {};
};

}  // namespace mambacheck
