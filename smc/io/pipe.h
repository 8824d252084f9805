// The pipe at the other end of a splice.

#ifndef SMCSOCK_SMC_IO_PIPE_H_
#define SMCSOCK_SMC_IO_PIPE_H_

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/mapping.h"

namespace smcsock {

// Room for the bytes that are between a pipe and a socket. It is too large for
// a stack, and mapping it for each call would cost more than the call.
class PipeBuffer {
 public:
  static constexpr size_t kSize = 64 << 10;

  PipeBuffer() = default;
  ~PipeBuffer() { Release(); }
  PipeBuffer(const PipeBuffer&) = delete;
  PipeBuffer& operator=(const PipeBuffer&) = delete;

  // Empty if there is no memory.
  MutableBytes bytes();
  void Release();

 private:
  int slot_ = -1;
  Mapping mapping_;  // If every slot is in use.
};

// What a splice sends: bytes that are in a pipe. Those that have been taken out
// cannot be put back, so they must be sent.
class PipePart {
 public:
  // `pipe` is open for reading only.
  PipePart(int pipe, size_t size, MutableBytes buffer)
      : pipe_(pipe), in_pipe_(size), buffer_(buffer) {}

  size_t remaining() const { return in_pipe_ + taken_.size(); }
  Bytes taken() const { return taken_; }
  // Takes a buffer's worth out, without waiting, unless some are out already.
  // The part ends if another reader has had them.
  void Take();
  // Moves bytes straight from the pipe, while none are taken. Returns how many.
  int64_t CopyOut(MutableBytes to);
  // Adds to what is taken some bytes that CopyOut has moved in vain.
  void Keep(Bytes bytes);
  // Uses up what has been taken.
  void Skip(size_t size) { taken_ = taken_.subspan(size); }

 private:
  int pipe_;
  size_t in_pipe_;
  MutableBytes buffer_;
  Bytes taken_;
};

// These two wait as splice does with these `flags`, and return a count or
// -errno. They are cancellation points.

// How many bytes there are to read; 0 at the end.
int64_t AwaitPipeBytes(int pipe, unsigned flags);
// How many bytes a write is sure to take. It may stop counting at `wanted`.
// `capacity` is what F_GETPIPE_SZ has just given.
int64_t AwaitPipeRoom(int pipe, int64_t capacity, size_t wanted,
                      unsigned flags);

// For bytes that AwaitPipeRoom has promised room for. It waits only if another
// writer has taken that room, and gives up only if the pipe has lost its
// reader.
void WriteAllToPipe(int pipe, Bytes bytes);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_PIPE_H_
