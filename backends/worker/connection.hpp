// One worker, from its greeting to its end.
#pragma once

#include <memory>

#include "backends/backend.hpp"
#include "backends/worker/channel.hpp"
#include "backends/worker/process.hpp"

namespace mambacheck::worker {

// The worker cannot be used again.
struct Lost : BackendFailure {
  explicit Lost(const std::string& how, bool hung = false) : BackendFailure(how), hung(hung) {}
  bool hung;
};

class Connection {
 public:
  // Starts a worker, which has so many seconds for each reply. 0 is no limit.
  Connection(const std::vector<std::string>& command, double timeout);
  // To a worker that started us.
  explicit Connection(int socket);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Sends the message if there is one, and lets `read` have the reply, past its status. Throws
  // Declined, BackendFailure or InputError as the worker says, or Lost.
  void exchange(const Writer* message, const std::function<void(Reader&)>& read);

 private:
  void tick();

  std::unique_ptr<Process> process_;
  std::optional<Channel> channel_;
  double timeout_ = 0;
  double limit_ = 0, waited_ = 0;  // for this reply
  bool sound_ = true;
};

}  // namespace mambacheck::worker
