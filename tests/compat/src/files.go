// Usage: files server PORT | client PORT FILE ROUNDS
// The server serves the working directory.
package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path"
	"strconv"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	address := "127.0.0.1:" + os.Args[2]
	if os.Args[1] == "server" {
		log.Fatal(http.ListenAndServe(address, http.FileServer(http.Dir("."))))
	}
	for left := must(strconv.Atoi(os.Args[4])); left > 0; left-- {
		response := must(http.Get("http://" + address + "/" + path.Base(os.Args[3])))
		fmt.Printf("%x\n", sha256.Sum256(must(io.ReadAll(response.Body))))
		response.Body.Close()
	}
}
