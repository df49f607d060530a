// From a case's tensors to what the recurrence takes, for all tokens and heads at once.
#pragma once

#include <mutex>

#include "properties/diagnosis/variants/mamba3.hpp"

namespace mambacheck::diagnosis::mamba3 {

// A scan's inputs, or a layer's projections, each [b*T, its width]. What a case lacks is empty.
struct Sources {
  Vector x, z, B, C, dt, decay, mix, angle;
};

// Keeps the sources, which few conventions change.
class SourceCache {
 public:
  SourceCache(const Subject& subject, Engine engine) : subject_(subject), engine_(engine) {}
  const Sources& get(const Choice& choice);

 private:
  const Subject& subject_;
  Engine engine_;
  std::mutex mutex_;
  std::map<std::pair<InputNorm, InputEps>, Sources> known_;
};

// Each has b*T tokens as its first axis.
struct Operands {
  Vector v, z;                 // [H,P], but a dense layer's z is [H,R,P]
  Vector x;                    // [H,R,P]
  Vector B, C;                 // [H,R,N]
  Vector late_B, late_C;       // biases [H,R,N] that are added after the rotation, if any
  Vector dt, adt, mix, angle;  // [H], and the angle [H,S] or [S], after its activation
};

Operands operands_of(const Sources& in, const Subject& subject, const Choice& choice,
                     Engine engine);

// One of the factors [H,R,P], by its name in a scan and in a layer.
Vector rank_factor(const Subject& subject, const char* in_scan, const char* in_layer,
                   const Choice& choice);
// From V [..., H,P] to x [..., H,R,P].
Vector values_for_ranks(const Vector& v, const Subject& subject, const Choice& choice,
                        Engine engine);

}  // namespace mambacheck::diagnosis::mamba3
