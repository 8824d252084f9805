#ifndef SMCSOCK_SMC_PROCESS_SUMMARY_H_
#define SMCSOCK_SMC_PROCESS_SUMMARY_H_

namespace smcsock {

// Says on stderr what was accelerated, and why the rest was not. Silent if the
// process has had no connection.
void PrintSummary();

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROCESS_SUMMARY_H_
