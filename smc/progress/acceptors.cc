#include "smc/progress/acceptors.h"

#include <map>

namespace smcsock::acceptors {
namespace {

constinit std::map<FourTuple, Socket*>* sockets = nullptr;

}  // namespace

void List(Socket& socket, const FourTuple& tuple) {
  if (sockets == nullptr) sockets = new std::map<FourTuple, Socket*>;
  (*sockets)[tuple] = &socket;
  socket.listed_as = tuple;
}

void Unlist(Socket& socket) {
  // A later connection may have taken over the tuple.
  if (socket.listed_as && Find(*socket.listed_as) == &socket)
    sockets->erase(*socket.listed_as);
  socket.listed_as.reset();
}

Socket* Find(const FourTuple& tuple) {
  if (sockets == nullptr) return nullptr;
  const auto found = sockets->find(tuple);
  return found != sockets->end() ? found->second : nullptr;
}

void ResetAfterFork() { sockets = nullptr; }

}  // namespace smcsock::acceptors
