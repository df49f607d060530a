#include "cpu/scan/mamba2_step.hpp"

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/sweep.hpp"
#include "cpu/runtime/transfer.hpp"

namespace mambacheck::impl::cpu {
namespace {

// A row for each of the task's heads, of a tensor [b,T,H,...].
Slice heads_of(const View& view, const Task& task, int column_axis) {
  return slice(view, {task.segment.batch, task.segment.begin, task.first_head}, 2, column_axis);
}

}  // namespace

template <class Real>
Mamba2StepWorker<Real>::Mamba2StepWorker(const ScanCall& scan, Index /*longest*/)
    : scan_(scan),
      steps_(1, scan.H),
      rates_(1, scan.H),
      biases_(1, scan.H),
      decays_(1, scan.H),
      x_(scan.H, scan.P),
      y_(scan.H, scan.P),
      factors_(scan.H, scan.P),
      B_(1, scan.N),
      C_(1, scan.N),
      weighted_x_(1, scan.P) {}

template <class Real>
void Mamba2StepWorker<Real>::prepare_weights(const Task& task) {
  const Index heads = task.end_head - task.first_head;
  const Selection& selection = scan_.selection;
  read(heads_of(scan_.dt, task, 2), steps_.column_range(0, heads));
  read(slice(selection.A, {task.first_head}, 0), rates_.column_range(0, heads));
  read(slice(selection.dt_bias, {task.first_head}, 0), biases_.column_range(0, heads));
  double *steps = steps_.data, *rates = rates_.data;
  const double* biases = biases_.data;
  Real* decays = decays_.data;
  if (selection.A_is_log)
    for_padded<double>(heads, [=](Index h) { rates[h] = -exponential(rates[h]); });
  for_padded<double>(heads, [=](Index h) { steps[h] = softplus(steps[h] + biases[h]); });
  for_padded<Real>(
      heads, [=](Index h) { decays[h] = exponential(static_cast<Real>(rates[h] * steps[h])); });
}

template <class Real>
void Mamba2StepWorker<Real>::finish(const Task& task, Matrix<Real> x) {
  const Matrix<Real> y = y_.row_range(0, x.rows), buffer = factors_.row_range(0, x.rows);
  if (present(scan_.D)) {
    const bool one_skip = scan_.D.stride[1] == 0;
    read(slice(scan_.D, {task.first_head}, 0, 1), buffer.column_range(0, one_skip ? 1 : scan_.P));
    for (Index h = 0; h < y.rows; ++h) {
      const Real *input = x[h], *skip = buffer[h], first = skip[0];
      Real* row = y[h];
      if (one_skip) {
        for_padded<Real>(y.columns, [=](Index p) { row[p] += first * input[p]; });
      } else {
        for_padded<Real>(y.columns, [=](Index p) { row[p] += skip[p] * input[p]; });
      }
    }
  }
  if (present(scan_.z)) {
    const Matrix<Real> z = view_or_read(heads_of(scan_.z, task, 3), buffer);
    for (Index h = 0; h < y.rows; ++h) {
      const Real* gate = z[h];
      Real* row = y[h];
      for_padded<Real>(y.columns, [=](Index p) { row[p] *= silu(gate[p]); });
    }
  }
  write(y, heads_of(scan_.out, task, 4));
}

template <class Real>
void Mamba2StepWorker<Real>::run(const Task& task) {
  const auto& [segment, first_head, end_head] = task;
  prepare_weights(task);
  const Matrix<Real> x =
      view_or_read(heads_of(scan_.x, task, 4), x_.row_range(0, end_head - first_head));
  const Index in_group = scan_.H / scan_.G;
  for (Index head = first_head, i = 0; head < end_head; ++head, ++i) {
    if (i == 0 || head % in_group == 0) {
      read(slice(scan_.B, {segment.batch, segment.begin, head / in_group}, 4), B_);
      read(slice(scan_.C, {segment.batch, segment.begin, head / in_group}, 4), C_);
    }
    scale_rows(x.row_range(i, 1), static_cast<Real>(steps_.data[i]), weighted_x_);
    sweep_transposed<Real>({decays_.data[i], B_, weighted_x_, C_.data},
                           callers_h<Real>(scan_, segment.initial, head),
                           callers_h<Real>(scan_, segment.final, head), y_[i]);
  }
  finish(task, x);
}

template class Mamba2StepWorker<float>;
template class Mamba2StepWorker<double>;

}  // namespace mambacheck::impl::cpu
