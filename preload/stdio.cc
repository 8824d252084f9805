// The calls that hand a descriptor to code in libc, which reads, writes and
// closes it without coming through the wrappers.

#include <aio.h>

#include <cstdarg>
#include <cstdio>

#include "base/private_fd.h"
#include "base/reason.h"
#include "preload/wrap.h"
#include "smc/process/descriptors.h"
#include "smc/syscalls/lookup.h"

namespace smcsock::preload {
namespace {

void Pin(int fd, Reason reason) {
  if (syscalls::Find(fd) != nullptr) descriptors::Pin(fd, reason);
}

void PinForWriting(int fd, Reason reason) {
  if (syscalls::Find(fd) != nullptr) descriptors::PinForWriting(fd, reason);
}

template <typename Real>
auto CloseStream(FILE* stream, Real real) {
  int fd = -1;
  if (stream != nullptr && !syscalls::Bypassed()) {
    const KeepErrno keep;
    fd = fileno(stream);
  }
  const PrivateFd::StandardClose standard(fd);
  decltype(real()) result{};
  descriptors::Close(fd, [&] {
    result = real();
    return 0;
  });
  return result;
}

}  // namespace

SMCSOCK_WRAP(FILE*, fdopen, (int fd, const char* mode)) {
  Pin(fd, Reason::kStdio);
  return SMCSOCK_NEXT(fdopen)(fd, mode);
}

SMCSOCK_WRAP(int, fclose, (FILE * stream)) {
  return CloseStream(stream, [stream] { return SMCSOCK_NEXT(fclose)(stream); });
}

SMCSOCK_WRAP(FILE*, freopen,
             (const char* path, const char* mode, FILE* stream)) {
  return CloseStream(stream,
                     [=] { return SMCSOCK_NEXT(freopen)(path, mode, stream); });
}
SMCSOCK_ALIAS(freopen64, freopen);

SMCSOCK_WRAP(int, vdprintf, (int fd, const char* format, va_list list)) {
  PinForWriting(fd, Reason::kStdio);
  return SMCSOCK_NEXT(vdprintf)(fd, format, list);
}

SMCSOCK_WRAP(int, __vdprintf_chk,
             (int fd, int flag, const char* format, va_list list)) {
  PinForWriting(fd, Reason::kStdio);
  return SMCSOCK_NEXT(__vdprintf_chk)(fd, flag, format, list);
}

SMCSOCK_WRAP(int, dprintf, (int fd, const char* format, ...)) {
  va_list list;
  va_start(list, format);
  const int count = Wrap_vdprintf(fd, format, list);
  va_end(list);
  return count;
}

SMCSOCK_WRAP(int, __dprintf_chk, (int fd, int flag, const char* format, ...)) {
  va_list list;
  va_start(list, format);
  const int count = Wrap___vdprintf_chk(fd, flag, format, list);
  va_end(list);
  return count;
}

SMCSOCK_WRAP(void, backtrace_symbols_fd,
             (void* const* frames, int count, int fd)) {
  PinForWriting(fd, Reason::kStdio);
  SMCSOCK_NEXT(backtrace_symbols_fd)(frames, count, fd);
}

SMCSOCK_WRAP(int, aio_read, (aiocb * request)) {
  Pin(request->aio_fildes, Reason::kRareCall);
  return SMCSOCK_NEXT(aio_read)(request);
}
SMCSOCK_ALIAS(aio_read64, aio_read);

SMCSOCK_WRAP(int, aio_write, (aiocb * request)) {
  PinForWriting(request->aio_fildes, Reason::kRareCall);
  return SMCSOCK_NEXT(aio_write)(request);
}
SMCSOCK_ALIAS(aio_write64, aio_write);

SMCSOCK_WRAP(int, lio_listio,
             (int mode, aiocb* const* requests, int count, sigevent* event)) {
  for (int i = 0; i < count; ++i) {
    if (requests[i] != nullptr) Pin(requests[i]->aio_fildes, Reason::kRareCall);
  }
  return SMCSOCK_NEXT(lio_listio)(mode, requests, count, event);
}
SMCSOCK_ALIAS(lio_listio64, lio_listio);

}  // namespace smcsock::preload
