// A request as a message, and back. Each side remembers the last call, so that a step sends only
// its token: not the weights again, nor the state that it has just been given.
#pragma once

#include "backends/backend.hpp"
#include "backends/worker/message.hpp"

namespace mambacheck::worker {

// All of a request but its tensors' values.
std::string signature_of(const Request& request);

class CallEncoder {
 public:
  Writer encode(Verb verb, const Request& request, const std::string& signature);
  // Throws BackendFailure if they are not what the request asks for.
  Tensors results(Reader& reply, const Request& request);

 private:
  std::string signature_;
  Layout layout_;
  Tensors inputs_, results_;  // holding them keeps their addresses from being reused
};

class CallDecoder {
 public:
  // Valid until the next one.
  std::pair<Verb, Request> decode(Reader& message);
  void write_results(Tensors results, Writer& reply);

 private:
  Case problem_{};
  Request request_{problem_, MC_PARALLEL};
  Tensors results_;
};

}  // namespace mambacheck::worker
