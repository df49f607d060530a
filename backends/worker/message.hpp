// What the suite and a worker say to each other. docs/workers.md lists the messages, and
// python/mambacheck/_channel.py is the other implementation of their encoding.
#pragma once

#include <stdexcept>

#include "core/tensor.hpp"

namespace mambacheck::worker {

inline constexpr Index kProtocolVersion = 1;
inline constexpr int kWorkerDescriptor = 3;  // of the socket, in a worker that the suite starts

enum class Verb : std::uint8_t { supports, run };

enum class Status : std::uint8_t {
  ok,
  declined,
  failed,
  broken,   // failed, and the process is not fit for another call
  invalid,  // the user's mistake: this is no implementation
};

// Where an input of a call comes from.
enum class Source : std::uint8_t { last_input, last_result, attached };

// The other side said something that it should not have.
struct ProtocolError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Writer {
 public:
  template <class Number>  // or an enumeration
  Writer& number(Number value) {
    const auto wide = static_cast<Index>(value);
    return append(std::as_bytes(std::span(&wide, 1)));
  }
  Writer& text(std::string_view value);
  Writer& form(const Tensor& value);  // its type and shape
  Writer& tensor(const Tensor& value);

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  Writer& append(std::span<const std::byte> more);

  std::string bytes_;
};

// Trusts nothing. Each function throws ProtocolError.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  Index number();
  template <class Enumeration>
  Enumeration choice(Enumeration last) {
    const Index value = number();
    if (value < 0 || value > static_cast<Index>(last)) throw ProtocolError("an unknown code");
    return static_cast<Enumeration>(value);
  }
  std::string_view text();
  Tensor tensor();

 private:
  std::string_view take(Index count);

  std::string_view rest_;
};

}  // namespace mambacheck::worker
