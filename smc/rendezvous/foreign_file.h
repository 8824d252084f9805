// Gets rid of a file that a peer has passed instead of memory or a socket.
//
// Linux cannot show a passed descriptor without installing it, and closing one
// on a FUSE mount waits for that mount's server, whatever signal comes. So a
// thread that does nothing else makes the call.

#ifndef SMCSOCK_SMC_RENDEZVOUS_FOREIGN_FILE_H_
#define SMCSOCK_SMC_RENDEZVOUS_FOREIGN_FILE_H_

namespace smcsock::foreign_file {

// Call these under PrivateFd::opening_mutex(), with every signal blocked.

// False while too many of those threads wait. Accept no descriptor then.
bool MayReceive();
// If `fd` is such a file, puts a duplicate of `socket` in its place and returns
// true.
bool Replace(int fd, int socket);

}  // namespace smcsock::foreign_file

#endif  // SMCSOCK_SMC_RENDEZVOUS_FOREIGN_FILE_H_
