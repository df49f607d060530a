// Why a case failed, as far as the known variants of its profile explain it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mambacheck {

struct Difference {
  std::string topic;                         // such as "taps"
  std::string text;                          // such as "A = -softplus(a)"
  std::vector<std::string> or_equally = {};  // what this case cannot tell from it
};

// Where the error that no difference explains begins.
struct Onset {
  std::string tensor;
  std::optional<std::int64_t> token = {};  // counted from the start of its sequence
  std::vector<std::int64_t> heads = {};    // that are over their limit there
  std::vector<std::string> clues = {};
};

struct Diagnosis {
  std::vector<Difference> differences = {};
  // With the differences, every result of the whole case was judged again, and none failed.
  bool matches = false;
  double ratio = 0;  // the worst of that judgement
  // Where the profile's own convention fits, but so would this one.
  std::vector<Difference> undecided = {};
  std::optional<Onset> onset = {};  // if it does not match
  std::string case_id = {};         // in a check, the case from which this was found
};

// Such as "Matches if: A = -softplus(a); angle without pi*tanh", and what else there is to say.
std::vector<std::string> lines_of(const Diagnosis& diagnosis);

}  // namespace mambacheck
