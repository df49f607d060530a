// A head's decays and angles, as a kernel that takes them from running sums may have them.
#pragma once

#include "reference/budget/noise.hpp"

namespace mambacheck::reference {

struct NoisyDecays {
  std::vector<double> adt;                       // [T]
  std::vector<double> key_factor, query_factor;  // [T], the errors at either end of a path
};

struct NoisyAngles {
  std::vector<double> turn;                     // [T,S], the sum of phi up to each token
  std::vector<double> final_turn, frame_error;  // [S]
};

NoisyDecays noisy_decays(const Recurrence<double>& r, Noise& noise);
NoisyAngles noisy_angles(const Recurrence<double>& r, Noise& noise);

}  // namespace mambacheck::reference
