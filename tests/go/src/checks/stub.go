//go:build stub

package main

// Makes the system call in a way that the audit does not know.
func rawWrite(fd uintptr, data *byte, size int)

func init() {
	checks["stub"] = func() {
		c := warm(dial(serve()))
		must(c.Write([]byte("a")))
		succeed(must(c.SyscallConn()).Control(func(fd uintptr) { rawWrite(fd, &[]byte("b")[0], 1) }))
		must(c.Write([]byte("c")))
		expect(c, []byte("abc"))
	}
}
