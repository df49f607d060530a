// Whole messages over a stream socket.
#pragma once

#include <functional>

#include "backends/worker/message.hpp"

namespace mambacheck::worker {

struct Closed : std::runtime_error {
  Closed() : std::runtime_error("the other side has gone") {}
};

class Channel {
 public:
  static constexpr double kTickSeconds = 0.05;

  // Owns the socket. If there is a `tick`, it is called after each tick of waiting, and may throw.
  explicit Channel(int socket, std::function<void()> tick = {});
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // Both throw Closed.
  void send(const Writer& message);
  // Valid until the next one. Also throws ProtocolError.
  Reader receive();

 private:
  // How many bytes a call of the system moved.
  std::size_t moved(std::ptrdiff_t result) const;

  int socket_;
  std::function<void()> tick_;
  std::string buffer_;
};

}  // namespace mambacheck::worker
