// A step that rewrites the state only once in kCycle tokens. In between, the true state is
//     decay * stored + sum_i weights[i] * write_i + own * (the write in the K and V states).
// Each of a head's first rows of pending writes holds a key and a value; the last holds a Ledger.
#include "common/bind.hpp"
#include "cuda/scan.hpp"
#include "cuda/step/state_tile.cuh"

namespace mambacheck::impl::cuda {
namespace step {
namespace {

constexpr int kMostWrites = kCycle - 1;

// All zeros say that nothing is pending.
struct alignas(16) Ledger {
  unsigned stored_count;
  float stored_decay, own;
  float weights[kMostWrites];

  __device__ int count() const { return min(stored_count, unsigned{kMostWrites}); }
  __device__ float decay() const { return stored_count == 0 ? 1 : stored_decay; }
};

__device__ Ledger& ledger_of(const View& writes, Size sequence, Size h) {
  return *reinterpret_cast<Ledger*>(address<float>(writes, sequence, h, kMostWrites));
}

// A head's pending writes, in shared memory.
template <class T>
class Backlog {
 public:
  static Size bytes(const Scan& s) {
    return sizeof(Summary) + kMostWrites * (s.N + s.P) * sizeof(float);
  }

  __device__ Backlog(const Head<T, 1>& head, const View& writes)
      : head_(head),
        ledger_(ledger_of(writes, head.at.row, head.at.h)),
        stored_(address<float>(writes, head.at.row, head.at.h)),
        summary_(*reinterpret_cast<Summary*>(head.state + head.P * head.N)),
        rows_(reinterpret_cast<float*>(&summary_ + 1)),
        width_(head.N + head.P) {}

  __device__ void prefetch() const {
    if (threadIdx.x == 0) asm volatile("prefetch.global.L2 [%0];" ::"l"(&ledger_));
  }

  // By the second warp alone, which has to wait for the count but usually has no angles to sum.
  __device__ void start_copies() const {
    if (threadIdx.x / kWarp != 1) return;
    const int first = 4 * lane_id();
    if (first * sizeof(float) < sizeof(Ledger)) {
      start_copy<16>(reinterpret_cast<float*>(&summary_.ledger) + first,
                     reinterpret_cast<float*>(&ledger_) + first, true);
    }
    const int length = ledger_.count() * width_;
    for (int i = first; i < length; i += 4 * kWarp) start_copy<16>(rows_ + i, stored_ + i, true);
  }

  __device__ int count() const { return summary_.ledger.count(); }
  __device__ bool full() const { return count() == kMostWrites; }

  // These three are as of this token.
  __device__ float decay() const { return summary_.ledger.decay() * head_.token.decay; }
  __device__ float weight(int i) const { return summary_.ledger.weights[i] * head_.token.decay; }
  __device__ float old_weight() const {
    return summary_.ledger.own * head_.token.decay + head_.token.taps.previous;
  }

  __device__ void fold_into(StateTile<T, 1>& tile) const {
    for (int i = 0; i < count(); ++i)
      tile.add_write(key(i), [&](int p) { return value(i, p) * weight(i); });
    tile.add_taps(old_weight());
  }

  __device__ void clear() const {
    if (threadIdx.x == 0) ledger_ = {};
  }

  // The weighted product of the query with each pending key, then the old key, then the new one.
  __device__ void score() const {
    const auto& token = head_.token;
    const int n = 4 * lane_id();
    for (int i = threadIdx.x / kWarp; i < count() + 2; i += kThreads / kWarp) {
      const float* row = i < count() ? key(i) : i == count() ? token.old_key[0] : token.key[0];
      const float sum =
          lane_sum(n < head_.N ? add_dot(0, run_at(row + n), run_at(token.query[0] + n)) : 0);
      if (n == 0)
        summary_.scores[i] = sum * (i < count()    ? weight(i)
                                    : i == count() ? old_weight()
                                                   : token.taps.own);
    }
  }

  // What those writes add to y.
  __device__ float read_out(int p) const {
    const auto& channel = head_.channel(0, p);
    float sum =
        summary_.scores[count()] * channel.old_value + summary_.scores[count() + 1] * channel.value;
    for (int i = 0; i < count(); ++i) sum += summary_.scores[i] * value(i, p);
    return sum;
  }

  // The write that is leaving the K and V states joins the others.
  __device__ void append() const {
    for (int i = threadIdx.x; i < width_; i += kThreads) {
      stored_[count() * width_ + i] =
          i < head_.N ? head_.token.old_key[0][i] : head_.channel(0, i - head_.N).old_value;
    }
    const int i = threadIdx.x;
    if (i <= count()) ledger_.weights[i] = i < count() ? weight(i) : old_weight();
    if (i == 0)
      ledger_.stored_count = count() + 1, ledger_.stored_decay = decay(),
      ledger_.own = head_.token.taps.own;
  }

 private:
  struct alignas(kSector) Summary {
    Ledger ledger;
    float scores[kMostWrites + 1];
  };

  __device__ const float* key(int i) const { return rows_ + i * width_; }
  __device__ float value(int i, int p) const { return key(i)[head_.N + p]; }

  const Head<T, 1>& head_;
  Ledger& ledger_;  // in device memory
  float* stored_;   // the writes there
  Summary& summary_;
  float* rows_;
  int width_;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 5)
    deferred_kernel(const __grid_constant__ Scan s, const View writes) {
  extern __shared__ float4 memory[];
  const Head<T, 1> head(s, memory);
  const Backlog<T> backlog(head, writes);
  backlog.prefetch();
  head.start_copies();
  backlog.start_copies();
  head.prepare();
  const bool folds = backlog.full();
  if (!folds) backlog.score();
  StateTile<T, 1>::for_each(head, backlog.decay(), [&](auto& tile) {
    if (folds) {
      backlog.fold_into(tile);
      tile.put_back();
    }
    tile.read_out();
  });
  __syncthreads();
  if (folds) {
    head.store_state();
    backlog.clear();
  } else {
    backlog.append();
  }
  head.finish([&](int p) { return folds ? 0 : backlog.read_out(p); });
}

}  // namespace
}  // namespace step

void run_deferred_step(const Scan& s, const View& writes, Context& context) {
  using namespace step;
  const auto [kernel, bytes] = with_type(context.operand, [&]<class T>(T) {
    return std::pair{&deferred_kernel<T>, Head<T, 1>::bytes(s) + Backlog<T>::bytes(s)};
  });
  if (!has_usual_form(s, context.operand) || bytes > context.device.shared_bytes) {
    throw Refusal(MC_UNSUPPORTED,
                  "writes stay pending only with the usual sizes, types and strides");
  }
  launch(kernel, {s.n * s.H, kThreads, bytes}, context, s, writes);
}

View fold_pending(const Scan& s, const View& writes, Context& context) {
  float* folded = context.scratch<float>(s.n * s.H * s.P * s.N);
  for_each(s.n * s.H * s.P * s.N, context, [=] __device__(Index index) {
    float& result = folded[index.rest];
    const Size n = index.take(s.N), p = index.take(s.P), h = index.take(s.H), sequence = index.rest;
    const step::Ledger& ledger = step::ledger_of(writes, sequence, h);
    float sum = ledger.decay() * load(s.initial.h, sequence, h, p, n);
    for (int i = 0; i < ledger.count(); ++i) {
      const float* row = address<float>(writes, sequence, h, i);
      sum += row[n] * (row[s.N + p] * ledger.weights[i]);
    }
    result = sum + load(s.initial.k, sequence, h, 0, n) *
                       (incoming_value(s, sequence, h, 0, p) * ledger.own);
  });
  return {folded, Type::f32, {s.H * s.P * s.N, s.P * s.N, s.N, 1}};
}

}  // namespace mambacheck::impl::cuda
