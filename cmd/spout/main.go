// Command spout runs, inspects and repairs Kafka consumers.
package main

import (
	"os"

	"github.com/spout/spout/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
