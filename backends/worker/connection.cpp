#include "backends/worker/connection.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.hpp"

namespace mambacheck::worker {
namespace {

constexpr double kExitSeconds = 2;
// A short timeout is meant for calls, not for importing a framework.
constexpr double kStartSeconds = 60;

void require_ok(Reader& reply) {
  const Status status = reply.choice(Status::invalid);
  if (status == Status::ok) return;
  const std::string why(reply.text());
  if (status == Status::declined) throw Declined(why.empty() ? "no reason given" : why);
  if (status == Status::invalid) throw InputError("{}", why);
  if (why.empty()) throw ProtocolError("a failure with no reason");
  if (status == Status::failed) throw BackendFailure(why);
  throw Lost(why);
}

}  // namespace

Connection::Connection(const std::vector<std::string>& command, double timeout)
    : timeout_(timeout) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw InputError("cannot make a socket: {}", std::strerror(errno));
  channel_.emplace(ends[0], [this] { tick(); });
  const Channel far_end(ends[1]);
  process_ = std::make_unique<Process>(command, ends[1]);
}

Connection::Connection(int socket) { channel_.emplace(socket); }

// A sound worker ends by itself, so that its profilers and sanitizers can report.
Connection::~Connection() {
  channel_.reset();
  if (process_ && sound_) process_->fate(kExitSeconds);
}

// Ticks are counted, rather than a clock read, so that time spent suspended is no hang.
void Connection::tick() {
  if (process_->fate()) throw Closed();  // a child of its own may be holding the socket open
  waited_ += Channel::kTickSeconds;
  if (timeout_ > 0 && waited_ >= limit_) {
    throw Lost(
        fmt::format("it hung: no answer in {:g} s; if it is only slow, raise --timeout", limit_),
        true);
  }
}

void Connection::exchange(const Writer* message, const std::function<void(Reader&)>& read) {
  waited_ = 0;
  limit_ = message != nullptr ? timeout_ : std::max(timeout_, kStartSeconds);
  try {
    if (message != nullptr) channel_->send(*message);
    Reader reply = channel_->receive();
    require_ok(reply);
    read(reply);
  } catch (const Lost&) {
    sound_ = false;
    throw;
  } catch (const ProtocolError& error) {
    sound_ = false;
    throw Lost(fmt::format("its process sent {}; has it overwritten memory, or used descriptor {}?",
                           error.what(), kWorkerDescriptor));
  } catch (const Closed&) {
    sound_ = false;
    if (!process_) throw InputError("the process that has the implementation has gone");
    throw Lost(fmt::format("it {}", process_->fate(kExitSeconds).value_or("closed its socket")));
  }
}

}  // namespace mambacheck::worker
