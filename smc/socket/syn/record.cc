#include "smc/socket/syn/record.h"

#include "smc/socket/fd_table.h"

namespace smcsock::syn {

LockedRecord::LockedRecord(Socket& socket) : lock_(socket.tx().mutex) {
  if (FdTable::Get(socket.fd()) != &socket) return;
  record_ = FindRecord(socket);
  if (record_ != nullptr) return;
  record_ = socket.syn_record;
  if (record_ == nullptr) record_ = new Record;
  if (record_->stamp.exchange(Record::Stamp::kUnwanted) ==
      Record::Stamp::kEchoing) {
    --echoing_sockets;
  }
  record_->last_drain = 0;
  record_->peer_place = Record::Place::kUnknown;
  record_->proven = 0;
  record_->plain = {};
  record_->generation = socket.generation();
  socket.syn_record.store(record_, std::memory_order_release);
}

}  // namespace smcsock::syn
