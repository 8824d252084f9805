// Usage: checks NAME
// Each check panics if it fails. It must have a network namespace to itself.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"syscall"
	"time"
)

var checks = map[string]func(){
	"echo": echo, "server": server, "storm": storm, "profile": profile, "children": children,
	"multipath": multipath, "leave": leave, "busy": busy, "setuid": setuid, "faults": faults, "identity": identity, "reexec": reexec,
}

func main() { checks[os.Args[1]]() }

// Serves until its input ends.
func server() {
	fmt.Println(serve())
	io.ReadAll(os.Stdin)
}

func streams(address string, done func(round int) bool) {
	var all sync.WaitGroup
	connections := []*net.TCPConn{}
	for i := 0; i < 8; i++ {
		connections = append(connections, warm(dial(address)))
	}
	for _, c := range connections {
		all.Add(1)
		go func(c *net.TCPConn) {
			defer all.Done()
			for round := 0; !done(round); round++ {
				exchange(c, 1<<(round%15))
			}
			must(c.Write([]byte("end")))
			succeed(c.CloseWrite())
			check(string(must(io.ReadAll(c))) == "end", "wrong end of stream")
			succeed(c.Close())
		}(c)
	}
	all.Wait()
}

func echo() {
	child := exec.Command(os.Args[0], "server")
	child.Stderr = os.Stderr
	input, output := must(child.StdinPipe()), must(child.StdoutPipe())
	succeed(child.Start())
	var address string
	must(fmt.Fscan(output, &address))
	streams(address, func(round int) bool { return round == 200 })
	input.Close()
	succeed(child.Wait())
}

// Exits amid exchanges, none of which may fail.
func busy() {
	connections := make([]net.Conn, 32)
	for i := range connections {
		connections[i] = warm(dial(os.Args[2]))
	}
	for _, c := range connections {
		go func(c net.Conn) {
			for {
				exchange(c, 64)
			}
		}(c)
	}
	time.Sleep(20 * time.Millisecond)
}

func leave() {
	address := serve()
	for i := 0; i < 3; i++ {
		output, err := exec.Command(os.Args[0], "busy", address).CombinedOutput()
		check(err == nil && len(output) == 0, err, string(output))
	}
}

// The listener is made by hand, since older releases have no setting for it.
func multipath() {
	const protocol = 262
	fd := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, protocol))
	succeed(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	succeed(syscall.Listen(fd, 1))
	warm(dial(serveOn(must(net.FileListener(os.NewFile(uintptr(fd), "listener"))))))
}

// Streams amid profiling signals, collections, children and threads that end.
func storm() {
	succeed(pprof.StartCPUProfile(io.Discard))
	calm := make(chan bool)
	var once sync.Once
	disturb := func() {
		for i := 0; i < 60; i++ {
			runtime.GC()
			go func() {
				runtime.LockOSThread()
				syscall.Getppid()
			}()
			if i%6 == 0 {
				succeed(exec.Command("/bin/true").Run())
			}
		}
		close(calm)
	}
	address := serve()
	streams(address, func(int) bool {
		once.Do(func() { go disturb() })
		select {
		case <-calm:
			return true
		default:
			return false
		}
	})
	warm(dial(address))
}

// Writes the profile of a loop that is nearly all system calls on rings to stdout.
func profile() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	near := dial(listener.Addr().String())
	far := must(listener.Accept())
	warm(dial(serve()))
	succeed(pprof.StartCPUProfile(os.Stdout))
	buffer := make([]byte, 12000)
	for used := (syscall.Rusage{}); used.Utime.Nano()+used.Stime.Nano() < 5e8; {
		for i := 0; i < 1000; i++ {
			must(near.Write(buffer))
			must(io.ReadFull(far, buffer))
		}
		succeed(syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	}
	pprof.StopCPUProfile()
}

// A child writes between two writes of ours. Go vforks, but forks for a new user namespace.
func children() {
	address := serve()
	for _, flags := range []uintptr{0, syscall.CLONE_NEWUSER} {
		c := warm(dial(address))
		must(c.Write([]byte("a")))
		file := must(c.File())
		child := exec.Command("/bin/echo", "-n", "b")
		child.Stdout, child.Env = file, []string{}
		child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: flags}
		succeed(child.Run())
		file.Close()
		must(c.Write([]byte("c")))
		expect(c, []byte("abc"))
	}
	// The thread that has started a child is still served, whatever became of the child.
	runtime.LockOSThread()
	c := warm(dial(address))
	for _, program := range []string{"/bin/true", "/missing"} {
		exec.Command(program).Run()
		warm(c)
	}
	// Such a thread can also end.
	for i := 0; i < 50; i++ {
		done := make(chan bool)
		go func() {
			runtime.LockOSThread()
			for tries := 0; tries < 2; tries++ {
				check(exec.Command("/missing").Run() != nil, "no error")
			}
			close(done)
		}()
		<-done
	}
	warm(c)
}

func setuid() {
	const nobody = 65534
	address := serve()
	c := warm(dial(address))
	stop := make(chan bool)
	go func() {
		for {
			select {
			case <-stop:
				return
			default:
				exchange(c, 1000)
			}
		}
	}()
	// Each change is a chance for the library's thread to start with the old group.
	for group := nobody - 10; group <= nobody; group++ {
		succeed(syscall.Setgid(group))
		everyThreadHas(fmt.Sprintf("Gid:\t%d\t", group))
		time.Sleep(5 * time.Millisecond)
	}
	succeed(syscall.Setuid(nobody))
	stop <- true
	warm(dial(address))
	everyThreadHas(fmt.Sprintf("Uid:\t%d\t", nobody))
}

func everyThreadHas(line string) {
	for _, path := range must(filepath.Glob("/proc/self/task/*/status")) {
		status, err := os.ReadFile(path)
		check(err != nil || strings.Contains(string(status), line), "no", line, "in", string(status))
	}
}

// A bad buffer gives EFAULT, and a nil pointer still panics.
func faults() {
	c := warm(dial(serve()))
	page := must(syscall.Mmap(-1, 0, 4096, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE))
	succeed(must(c.SyscallConn()).Control(func(fd uintptr) {
		_, err := syscall.Write(int(fd), page[:100])
		check(err == syscall.EFAULT, "a bad buffer gave", err)
	}))
	exchange(c, 100)
	defer func() { check(recover() != nil, "no panic") }()
	var none *int
	*none = 1
}

// Prints what the program can learn about itself.
func identity() {
	fmt.Printf("%q\n", os.Args)
	fmt.Println(must(os.Executable()), must(os.Readlink(fmt.Sprintf("/proc/%d/exe", os.Getpid()))))
	fmt.Println(must(os.Stat("/proc/self/exe")).Size(), len(must(os.ReadFile("/proc/self/exe"))))
	fmt.Printf("%q\n", must(os.ReadFile("/proc/self/cmdline")))
	fmt.Printf("%q\n", os.Getenv("SMCCTL_GO_PROGRAM"))
	fmt.Printf("%q\n", must(os.ReadFile("/proc/self/comm")))
}

// Runs itself as a child, and then in its own place.
func reexec() {
	warm(dial(serve()))
	if len(os.Args) > 2 {
		return
	}
	for _, path := range []string{"/proc/self/exe", must(os.Executable())} {
		output, err := exec.Command(path, "reexec", "child").CombinedOutput()
		check(err == nil, err, string(output))
	}
	succeed(syscall.Exec("/proc/self/exe", []string{"again", "reexec", "last"}, os.Environ()))
}
