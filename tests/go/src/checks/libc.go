//go:build libc

package main

// This links a C library in, also where no other package needs one.

import "C"
