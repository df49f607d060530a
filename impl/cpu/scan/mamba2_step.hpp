#pragma once

#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/scan.hpp"
#include "cpu/scan/workers.hpp"

namespace mambacheck::impl::cpu {

// A worker for the Mamba-2 calls to which DirectStep applies. It forms the operands of all of a
// task's heads at once: head by head, that takes as long as moving their states.
template <class Real>
class Mamba2StepWorker {
 public:
  Mamba2StepWorker(const ScanCall& scan, Index longest);
  void run(const Task& task);

 private:
  void prepare_weights(const Task& task);
  void finish(const Task& task, Matrix<Real> x);

  const ScanCall& scan_;
  Buffer<double> steps_, rates_, biases_;  // [1,H]
  Buffer<Real> decays_;                    // [1,H]
  Buffer<Real> x_, y_, factors_;           // [H,P]; the last holds D, and then z
  Buffer<Real> B_, C_, weighted_x_;        // one row each
};

}  // namespace mambacheck::impl::cpu
