package cli

import (
	"github.com/spout/spout/internal/cli/root"
)

// commands lists every top-level command. Help sorts them by name.
var commands = []root.Constructor{
	// One line for each command, such as topics.New.
}
