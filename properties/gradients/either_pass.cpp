// Properties of the forward pass that hold of the backward one as they stand.
#include "properties/property.hpp"

namespace mambacheck {

// The sizes leave tails of chunks, whose padding must not bring in an overflow.
Property gradient_finite_property() {
  return {.name = "grad-finite",
          .run = finite_property().run,
          .sketches =
              {
                  {MC_SCAN, "T1,N8,P4,S2,gate,skip", "typical"},
                  {MC_SCAN, "T83,H2,N8,P4,S2,R2,gate,skip,resumed,gradstate", "typical"},
                  {MC_SCAN, "T283,N4,P2,S2", "typical"},
                  {MC_SCAN, "T20,N64,P64,S16,gate", "typical", kScalarDecay},
              },
          .backward = true};
}

Property gradient_layout_property() {
  return {.name = "grad-layout",
          .run = layout_property().run,
          .sketches =
              {
                  {MC_SCAN, "b2,T5,H2,N6,P3,S2,R2,gate,skip,resumed,gradstate", "typical"},
                  // Neither H nor T is a multiple of 4, so saved rows are not aligned.
                  {MC_SCAN, "T6,H2,N64,P32,S16,gate,skip,shared", "typical", kScalarDecay},
              },
          .backward = true};
}

}  // namespace mambacheck
