// Usage: proxy PORT ORIGIN_PORT
// Between two TCP connections, io.Copy splices.
package main

import (
	"io"
	"log"
	"net"
	"os"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func relay(to, from net.Conn) {
	io.Copy(to, from)
	to.Close()
}

func main() {
	for listener := must(net.Listen("tcp", "127.0.0.1:"+os.Args[1])); ; {
		client := must(listener.Accept())
		origin := must(net.Dial("tcp", "127.0.0.1:"+os.Args[2]))
		go relay(client, origin)
		go relay(origin, client)
	}
}
