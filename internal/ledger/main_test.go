package ledger

import (
	"flag"
	"testing"
)

// TestMain makes the property tests repeatable. -rapid.seed=0 draws a fresh seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
