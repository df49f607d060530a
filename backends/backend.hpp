// One interface for every implementation: our kernels, other people's plugins, and mutants.
#pragma once

#include <memory>
#include <stdexcept>

#include "core/case.hpp"

namespace mambacheck {

// The implementation cannot do this, and said so. It is a skip, not a finding.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The reason that an implementation without gradients gives. It is then not asked again.
inline constexpr const char* kNoBackward = "it has no backward pass";

// The implementation took a valid call, and reported an error or broke a guard.
struct BackendFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// How tensors lie in the memory that an implementation is given.
enum class Placement : std::uint8_t {
  compact,
  padded,       // rows are aligned slices of wider ones
  scattered,    // axes in reverse order, with gaps, from an address aligned only to one element
  in_place,     // compact, and each final state is written over the input state
  odd_strides,  // compact, but an axis of length 1 has a stride that means nothing
  broadcast,    // inputs that are the same in every row of the batch have stride 0 there
  fenced,       // compact, aligned to 16 bytes, and just before a page that may not be touched
  far_tokens,   // the last token lies more than 2^32 elements from the first
  far_rows,     // so does the last row of the batch, and the last sequence's state
};

// What an implementation with a state of its own design returns, and gets back as an input.
inline constexpr const char* kOpaqueState = "opaque_state";

// One call. On the step path, the case has one token.
struct Request {
  const Case& problem;
  Path path;
  bool with_state = true;  // asks for the final state too
  Placement placement = Placement::compact;
};

class Backend {
 public:
  virtual ~Backend() = default;
  [[nodiscard]] virtual std::string describe() const = 0;
  // The sizes that it is built for, as in a case id, if it says so.
  [[nodiscard]] virtual std::string usual_sizes() const { return {}; }
  // Another that any thread may call while this one is busy. Null if there can be none.
  [[nodiscard]] virtual std::unique_ptr<Backend> copy() const { return nullptr; }
  // The contract under which it would run this. Throws Declined.
  virtual Contract supports(const Request& request) = 0;
  // Throws BackendFailure.
  virtual Tensors run(const Request& request) = 0;
};

}  // namespace mambacheck
