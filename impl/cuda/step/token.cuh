// Gathers a token's operands in shared memory, and updates the small states, while the large one is
// on its way. Half of the block takes the pairs of N, and half the channels of P. Each makes all
// its loads before its first store, so that they are in flight together.
#pragma once

#include "cuda/device/token.cuh"
#include "cuda/step/backlog.cuh"
#include "cuda/step/head.cuh"

namespace mambacheck::impl::cuda::step {

constexpr int kHalf = kThreads / 2;

// With kDefers, the token's write joins the pending ones unless they are full.
template <class T, int kRanks, bool kDefers>
class TokenReader {
 public:
  __device__ explicit TokenReader(const Head& head) : head_(head), job_(head.job) {}

  __device__ int writes() const { return (job_.initial.k ? 2 : 1) * ranks() + count_; }
  __device__ bool folds() const { return !kDefers || count_ == job_.pending.capacity; }

  // Ends with a barrier, after which the state has arrived too.
  __device__ void gather() {
    Weights weights{};
    const int i = threadIdx.x % kHalf;
    if (threadIdx.x < kHalf) {
      for (int j = i; 2 * j < job_.N; j += kHalf) {
        gather_pair(j);
        if (kDefers || kRanks > 1) break;  // their N is small, as a loop would cost registers
      }
    } else {
// It ends at channel i, even beyond P, since the ledger needs the first lanes.
#pragma unroll 1
      for (int p = (job_.P - 1) / kHalf * kHalf + i; p >= 0; p -= kHalf)
        weights = gather_channel(p);
      if (i == 0) head_.decay() = weights.of_state, head_.pending_count() = count_;
    }
    finish_copies();
    __syncthreads();
    if (kDefers) count_ = head_.pending_count();
    if (kDefers && threadIdx.x >= kHalf) update_ledger(i, weights);
  }

 private:
  static constexpr int kPending = kDefers ? kMostPending : 1;

  struct Weights {
    float of_state;  // the decay since it was stored
    float of_lane;   // of the write that this thread has in the ledger
  };

  __device__ int ranks() const { return kRanks == 1 ? 1 : job_.R; }
  __device__ Ledger& ledger() const { return *head_.in<Ledger>(job_.pending.ledger); }

  template <class Element>
  __device__ Element& of_write(Element* first, int i) const {
    return *reinterpret_cast<Element*>(reinterpret_cast<std::byte*>(first) +
                                       i * job_.pending.keys.rank_bytes);
  }

  // Ranks from R on repeat the last, since a branch would make each load wait for the one before.
  template <class Visit>
  __device__ void each_rank(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kRanks; ++i) visit(i, min(i, ranks() - 1));
  }

  template <class Visit>
  __device__ void each_pending(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kPending; ++i) {
      if (i < count_) visit(i);
    }
  }

  __device__ void gather_pair(int j) {
    const Columns pair(j, job_.N, job_.split_pairs);
    const bool turns = j < job_.S;
    const auto optional = [&](const Rows& rows, int r) {
      return rows ? pair.of(head_.in<float>(rows, r)) : float2{};
    };
    float2 query[kRanks], key[kRanks], query_bias[kRanks], key_bias[kRanks], old_key[kRanks];
    each_rank([&](int i, int r) {
      query[i] = pair.of(job_.C.at<T>(head_.row, head_.group, r));
      key[i] = pair.of(job_.B.at<T>(head_.row, head_.group, r));
      query_bias[i] = optional(job_.C_bias, r), key_bias[i] = optional(job_.B_bias, r);
      old_key[i] = optional(job_.initial.k, r);
    });
    const StateRows& before = job_.initial;
    const T angle = turns ? head_.in<T>(job_.angle)[j] : T(0);
    const float dt = head_.read<T>(job_.dt, 0);
    const double wide =
        turns && before.angle && before.wide_angle ? head_.in<double>(before.angle)[j] : 0;
    const float narrow =
        turns && before.angle && !before.wide_angle ? head_.in<float>(before.angle)[j] : 0;

    if (kDefers) count_ = count_of(ledger(), job_.pending);
    RawPair<T>* const keys = job_.pending.keys.at<RawPair<T>>(head_.row, head_.group) + j;
    float* const phases = head_.in<float>(job_.pending.phases) + j;
    RawPair<T> pending[kPending] = {};
    float pending_phases[kPending] = {};
    each_pending([&](int i) { pending[i] = of_write(keys, i); });
    each_pending([&](int i) {
      if (turns) pending_phases[i] = of_write(phases, i);
    });

    float phase = 0;
    if (turns) phase = advance_phase(j, wide + narrow, static_cast<float>(angle), dt);
    const Rotation turn = rotation_by<T>(phase);
    each_rank([&](int i, int r) {
      const float2 turned = turn(key[i] + key_bias[i]);
      pair.put(turn(query[i] + query_bias[i]), head_.query(r));
      pair.put(turned, head_.key(r));
      pair.put(old_key[i], head_.key(ranks() + r));
      if (job_.final.k && folds()) pair.put(turned, head_.in<float>(job_.final.k, r));
    });
    each_pending([&](int i) {
      pair.put(rotation_by<T>(pending_phases[i])(from_raw<T>(pending[i]) + key_bias[0]),
               head_.key(2 + i));
    });
    if (folds()) return;
    if (turns) of_write(phases, count_) = phase;
    if (head_.h == head_.group * job_.heads_in_group) of_write(keys, count_) = to_raw<T>(key[0]);
  }

  // Gives the phase in turns. The contract lets 16-bit calls take tanh in f32.
  __device__ float advance_phase(int j, double radians, float logit, double dt) const {
    using Real = std::conditional_t<sizeof(T) == 4, double, float>;
    const double turns = to_turns(radians) + logit_turns(Real{logit}, dt);
    const StateRows& after = job_.final;
    if (after.angle && after.wide_angle) head_.in<double>(after.angle)[j] = to_radians(turns);
    if (after.angle && !after.wide_angle) head_.in<float>(after.angle)[j] = to_radians(turns);
    return wrapped(turns);
  }

  __device__ Weights gather_channel(int wanted) {
    const int p = min(wanted, job_.P - 1);
    const T x = head_.in<T>(job_.x)[p];
    const float z = head_.read<T>(job_.z, 0, p), old_x = head_.read<T>(job_.initial.v, 0, p);
    const float norm = head_.read<float>(job_.norm, 0, p, 1);
    float of_value[kRanks], of_gate[kRanks], of_output[kRanks];
    each_rank([&](int i, int r) {
      of_value[i] = head_.read<float>(job_.mimo_x, r, p, 1);
      of_gate[i] = head_.read<float>(job_.mimo_z, r, p, 1);
      of_output[i] = head_.read<float>(job_.mimo_out, r, p, 1);
    });
    const float skip = head_.read<T>(job_.D, p), dt = head_.read<T>(job_.dt, 0);
    const bool mamba2 = kRanks == 1 && !kDefers && job_.A.rows;
    const float rate = mamba2 ? head_.read<T>(job_.A, 0) : 0,
                dt_bias = mamba2 ? head_.read<T>(job_.dt_bias, 0) : 0;
    float adt = head_.read<float>(job_.adt, 0, 0);
    const float logit = head_.read<T>(job_.lam, 0, 0);
    const Ledger before = kDefers ? ledger() : Ledger{};
    const float of_lane = kDefers ? ledger().weights[min(wanted, kMostPending)] : 0;
    if (kDefers) count_ = count_of(before, job_.pending);
    T* const values = head_.in<T>(job_.pending.values) + p;
    T pending[kPending] = {};
    each_pending([&](int i) { pending[i] = of_write(values, i); });

    Taps taps = Taps::from_logit(logit, dt);
    if (mamba2) {
      const auto selected = Selector<>(dt_bias, rate, job_.A_is_log)(dt);
      adt = selected.adt, taps = {selected.step, 0};
    }
    const float decay = expf(adt);
    taps.previous *= decay;
    // The second tap goes to the latest write.
    const auto weight = [&](float stored, int i) {
      return stored * decay + (i == count_ ? taps.previous : 0);
    };
    const Weights weights{decay_of(before) * decay,
                          wanted > count_ ? taps.own : weight(of_lane, wanted)};
    if (wanted != p) return weights;

    each_rank([&](int i, int r) {
      const float value = static_cast<float>(x) * of_value[i], gate = z * of_gate[i];
      head_.value(r)[p] = value * taps.own;
      head_.value(ranks() + r)[p] = old_x * of_value[i] * weight(before.weights[0], 0);
      head_.y(r)[p] = skip * value;
      head_.gain(r)[p] = (job_.z ? gate * sigmoid(gate) : 1) * (of_output[i] * norm);
    });
    each_pending([&](int i) {
      head_.value(2 + i)[p] =
          static_cast<float>(pending[i]) * of_value[0] * weight(before.weights[1 + i], 1 + i);
    });
    if (!folds()) of_write(values, count_) = x;
    if (folds() && job_.final.v) head_.in<T>(job_.final.v)[p] = x;
    return weights;
  }

  __device__ void update_ledger(int i, const Weights& weights) const {
    if (i <= min(count_ + 1, kMostPending)) ledger().weights[i] = folds() ? 0 : weights.of_lane;
    if (i == 0) ledger().count = folds() ? 0 : count_ + 1, ledger().decay = weights.of_state;
  }

  const Head& head_;
  const Job& job_;
  int count_ = 0;  // of pending writes
};

}  // namespace mambacheck::impl::cuda::step
