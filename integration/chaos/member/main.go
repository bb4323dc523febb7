// Command member is the spout program, and also prints its number of goroutines every second.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/spout/spout/internal/cli"
)

func main() {
	go func() {
		for range time.Tick(time.Second) {
			fmt.Println(runtime.NumGoroutine())
		}
	}()
	os.Exit(cli.Main(os.Args[1:], os.Stdin, io.Discard, os.Stderr))
}
