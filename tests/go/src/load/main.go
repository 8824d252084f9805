// Usage: load serve PORT | load echo|http PORT CONNECTIONS SECONDS
// The server echoes on PORT and speaks HTTP on the next. A client checks every byte, and prints
// its exchanges per second.
package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

const warmUp = 300 * time.Millisecond

var (
	message = bytes.Repeat([]byte("01234567"), 8)
	page    = bytes.Repeat([]byte("0123456789"), 10)
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func argument(index int) int { return must(strconv.Atoi(os.Args[index])) }

func address(offset int) string { return fmt.Sprint("127.0.0.1:", argument(2)+offset) }

func serve() {
	answer := func(w http.ResponseWriter, _ *http.Request) { w.Write(page) }
	go http.Serve(must(net.Listen("tcp", address(1))), http.HandlerFunc(answer))
	for listener := must(net.Listen("tcp", address(0))); ; {
		c := must(listener.Accept())
		go io.Copy(struct{ io.Writer }{c}, struct{ io.Reader }{c})
	}
}

// Returns a function that makes one exchange, and tells whether the answer was right.
func connect() func() bool {
	if os.Args[1] == "http" {
		client, url := &http.Client{Transport: &http.Transport{}}, "http://"+address(1)
		return func() bool {
			response := must(client.Get(url))
			defer response.Body.Close()
			return bytes.Equal(must(io.ReadAll(response.Body)), page)
		}
	}
	c, got := must(net.Dial("tcp", address(0))), make([]byte, len(message))
	return func() bool {
		must(c.Write(message))
		must(io.ReadFull(c, got))
		return bytes.Equal(got, message)
	}
}

func main() {
	if os.Args[1] == "serve" {
		serve()
	}
	var count atomic.Int64
	for i := 0; i < argument(3); i++ {
		go func(exchange func() bool) {
			for exchange() {
				count.Add(1)
			}
			log.Fatal("wrong bytes")
		}(connect())
	}
	time.Sleep(warmUp)
	first, start := count.Load(), time.Now()
	time.Sleep(time.Duration(argument(4)) * time.Second)
	fmt.Println(float64(count.Load()-first) / time.Since(start).Seconds())
}
