package main

import (
	"bytes"
	"io"
	"log"
	"math/rand"
	"net"
	"os"
	"strconv"
	"strings"
	"time"
)

const patience = 60 * time.Second

var noise = make([]byte, 1<<20)

func init() { rand.New(rand.NewSource(1)).Read(noise) }

func must[T any](value T, err error) T {
	succeed(err)
	return value
}

func succeed(err error) { check(err == nil, err) }

func check(ok bool, complaint ...any) {
	if !ok {
		log.Panicln(complaint...)
	}
}

// Echoes on a port of its own, and returns the address.
func serve() string { return serveOn(must(net.Listen("tcp", "127.0.0.1:0"))) }

func serveOn(listener net.Listener) string {
	go func() {
		for {
			c := must(listener.Accept())
			go func() {
				defer c.Close()
				// The wrappers keep io.Copy to read and write.
				io.Copy(struct{ io.Writer }{c}, struct{ io.Reader }{c})
			}()
		}
	}()
	return listener.Addr().String()
}

func dial(address string) *net.TCPConn {
	c := must(net.Dial("tcp", address))
	succeed(c.SetDeadline(time.Now().Add(patience)))
	return c.(*net.TCPConn)
}

func expect(c net.Conn, wanted []byte) {
	got := make([]byte, len(wanted))
	must(io.ReadFull(c, got))
	check(bytes.Equal(got, wanted), "wrong bytes")
}

func exchange(c net.Conn, size int) {
	message := noise[rand.Intn(len(noise)-size):][:size]
	must(c.Write(message))
	expect(c, message)
}

func bytesOnLoopback() int {
	_, row, _ := strings.Cut(string(must(os.ReadFile("/proc/net/dev"))), " lo:")
	return must(strconv.Atoi(strings.Fields(row)[0]))
}

// Whether an exchange passes TCP by.
func onRings(c net.Conn) bool {
	const size = 4000
	before := bytesOnLoopback()
	exchange(c, size)
	return bytesOnLoopback()-before < size
}

// Returns once c is on rings. If the program is not to be served, it checks that c stays on TCP.
func warm(c *net.TCPConn) *net.TCPConn {
	if os.Getenv("EXPECT_TCP") != "" {
		for i := 0; i < 500; i++ {
			check(!onRings(c), "bytes have left TCP")
		}
		return c
	}
	for start := time.Now(); !onRings(c); {
		check(time.Since(start) < patience/2, "still on TCP")
	}
	return c
}
