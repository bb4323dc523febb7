// Package limit bounds what one key or value may cost to decode. A few bytes can
// stand for a large structure, so its parts are counted before any is built.
package limit

import (
	"fmt"
	"runtime"
)

// The limits on one key or value.
const (
	// Bytes bounds both the input and the JSON that is made of it.
	Bytes   = 64 << 20
	Depth   = 500
	Values  = 1_000_000
	Objects = 100_000
)

// The errors for passing a limit.
var (
	ErrBytes   = fmt.Errorf("it is over the limit of %d MiB", Bytes>>20)
	ErrDepth   = fmt.Errorf("it is nested more than %d deep", Depth)
	ErrValues  = fmt.Errorf("it holds more than %d values", Values)
	ErrObjects = fmt.Errorf("it holds more than %d objects", Objects)
)

// Tally counts the parts of one key or value.
type Tally struct{ Values, Objects int }

// Check returns the error of a limit that the tally or depth has passed.
func (t *Tally) Check(depth int) error {
	switch {
	case depth > Depth:
		return ErrDepth
	case t.Values > Values:
		return ErrValues
	case t.Objects > Objects:
		return ErrObjects
	}
	return nil
}

var turns = make(chan struct{}, runtime.GOMAXPROCS(0))

// Turn makes large inputs wait for a processor, so that their working memory is
// not multiplied by the consumer's concurrency. Call done when the work is.
func Turn(size int) (done func()) {
	if size < 16<<10 {
		return func() {}
	}
	turns <- struct{}{}
	return func() { <-turns }
}
