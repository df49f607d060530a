#include "backends/worker/channel.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace mambacheck::worker {
namespace {

constexpr Index kMagic = 0x6b6361626d616d;  // starts each message, before its length
constexpr std::size_t kHeaderBytes = 2 * sizeof(Index);
constexpr std::size_t kFirstBufferBytes = 1 << 16;
constexpr int kSocketBytes = 1 << 22;  // so that a state usually crosses in one piece

}  // namespace

Channel::Channel(int socket, std::function<void()> tick) : socket_(socket), tick_(std::move(tick)) {
  fcntl(socket_, F_SETFD, FD_CLOEXEC);
  setsockopt(socket_, SOL_SOCKET, SO_SNDBUF, &kSocketBytes, sizeof kSocketBytes);
  if (!tick_) return;
  const timeval wait = {0, static_cast<suseconds_t>(kTickSeconds * 1e6)};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket_, SOL_SOCKET, option, &wait, sizeof wait);
}

Channel::~Channel() { close(socket_); }

std::size_t Channel::moved(std::ptrdiff_t result) const {
  if (result > 0) return result;
  if (result == 0 || (errno != EAGAIN && errno != EINTR)) throw Closed();
  if (errno == EAGAIN && tick_) tick_();
  return 0;
}

void Channel::send(const Writer& message) {
  std::array<Index, 2> header = {kMagic, std::ssize(message.bytes())};
  std::array<iovec, 2> parts = {
      {{header.data(), kHeaderBytes},
       {const_cast<char*>(message.bytes().data()), message.bytes().size()}}};
  while (parts[0].iov_len + parts[1].iov_len > 0) {
    msghdr all{};
    all.msg_iov = parts.data();
    all.msg_iovlen = parts.size();
    std::size_t sent = moved(sendmsg(socket_, &all, MSG_NOSIGNAL));
    for (iovec& part : parts) {
      const std::size_t done = std::min(sent, part.iov_len);
      part = {static_cast<char*>(part.iov_base) + done, part.iov_len - done};
      sent -= done;
    }
  }
}

Reader Channel::receive() {
  std::size_t have = 0;
  // The buffer grows with what arrives, so a false length costs no memory.
  const auto fill = [&](std::size_t wanted) {
    while (have < wanted) {
      if (have == buffer_.size()) buffer_.resize(std::max(2 * have, kFirstBufferBytes));
      have += moved(recv(socket_, &buffer_[have], buffer_.size() - have, 0));
    }
  };
  fill(kHeaderBytes);
  Reader header(buffer_);
  const Index magic = header.number(), length = header.number();
  if (magic != kMagic || length < 0) throw ProtocolError("bytes that are no message");
  fill(kHeaderBytes + length);
  // The two sides take turns.
  if (have > kHeaderBytes + length) throw ProtocolError("bytes after a message");
  return Reader(std::string_view(buffer_).substr(kHeaderBytes, length));
}

}  // namespace mambacheck::worker
