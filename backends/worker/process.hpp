// A child process that does not outlive this one, however this one ends.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace mambacheck::worker {

class Process {
 public:
  // The child gets `socket` as kWorkerDescriptor, no standard input, and our standard error for
  // both of its outputs. It dies with the calling thread. Throws InputError if it cannot start.
  Process(const std::vector<std::string>& command, int socket);
  ~Process();  // kills it
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Such as "crashed with SIGSEGV (Segmentation fault)", if it ends within so many seconds.
  std::optional<std::string> fate(double seconds = 0);

 private:
  pid_t id_;
  std::optional<std::string> fate_;
};

}  // namespace mambacheck::worker
