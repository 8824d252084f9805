package main

import (
	"io"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
	"unsafe"
)

func init() { checks["sandbox"] = sandbox }

// Has the kernel kill the process if any of its threads makes this call.
func forbid(number uint32) {
	const seccomp, setFilter, allThreads, noNewPrivileges = 317, 1, 1, 38
	const killProcess, allow = 0x80000000, 0x7fff0000
	filter := []syscall.SockFilter{
		{Code: syscall.BPF_LD | syscall.BPF_W | syscall.BPF_ABS},
		{Code: syscall.BPF_JMP | syscall.BPF_JEQ | syscall.BPF_K, K: number, Jf: 1},
		{Code: syscall.BPF_RET | syscall.BPF_K, K: killProcess},
		{Code: syscall.BPF_RET | syscall.BPF_K, K: allow},
	}
	program := syscall.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	syscall.Syscall6(syscall.SYS_PRCTL, noNewPrivileges, 1, 0, 0, 0, 0)
	_, _, err := syscall.Syscall(seccomp, setFilter, allThreads, uintptr(unsafe.Pointer(&program)))
	check(err == 0, err)
}

func sandbox() {
	c := warm(dial(serve()))
	must(c.Write([]byte("unread")))
	// glibc makes this call in each new thread.
	forbid(syscall.SYS_SET_ROBUST_LIST)
	expect(c, []byte("unread"))
	succeed(pprof.StartCPUProfile(io.Discard))
	for i := 0; i < 30; i++ {
		var ended sync.WaitGroup
		ended.Add(1)
		go func() {
			defer ended.Done()
			runtime.LockOSThread()
			exchange(c, 1000)
			exec.Command("/missing").Run()
			runtime.GC()
		}()
		ended.Wait()
	}
}
