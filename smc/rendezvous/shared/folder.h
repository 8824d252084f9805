// The files in the shared folder: one Unix socket for each offer. Others write
// there too, so a name is never trusted and a link is never followed.

#ifndef SMCSOCK_SMC_RENDEZVOUS_SHARED_FOLDER_H_
#define SMCSOCK_SMC_RENDEZVOUS_SHARED_FOLDER_H_

#include <cstdint>

#include "base/private_fd.h"
#include "base/reason.h"
#include "smc/rendezvous/shared/proof.h"
#include "smc/socket/syn/segment.h"

namespace smcsock::shared {

// It only finds an offer. Two connections may have the same, and take turns.
enum class OfferName : uint16_t {};
inline OfferName NameOf(const syn::Fields& syn) {
  return OfferName{static_cast<uint16_t>(syn.sequence >> 16)};
}

// A listening socket in the folder, whose file goes with it. For one thread.
class OfferFile {
 public:
  OfferFile() = default;
  ~OfferFile();
  OfferFile(const OfferFile&) = delete;
  OfferFile& operator=(const OfferFile&) = delete;

  [[nodiscard]] Reason Create(OfferName name);
  int listener() const { return listener_.get(); }
  FileId id() const { return id_; }

 private:
  PrivateFd listener_;
  FileId id_;
  int slot_ = -1;
};

// Removes this process's files, since it is about to end or be replaced.
void WithdrawOffers();
void ForgetOffersAfterFork();

struct Sighting {
  Reason reason = Reason::kNone;
  // Tells the file from an earlier one of that name, even with the same inode.
  uint64_t serial = 0;
};
// Needs no descriptor.
Sighting LookForOffer(OfferName name);

struct Dialed {
  Sighting sighting;
  PrivateFd socket;
  PrivateFd file;  // Keeps its inode's number from being used again.
  FileId id;
};
Dialed DialOffer(OfferName name);

}  // namespace smcsock::shared

#endif  // SMCSOCK_SMC_RENDEZVOUS_SHARED_FOLDER_H_
