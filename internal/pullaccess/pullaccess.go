// Package pullaccess gives package topology more of a spout.Puller than its API has.
package pullaccess

import (
	"context"
	"time"
)

// Of turns a *spout.Puller into a [Puller]. The root package sets it, and so
// cannot be imported here for its types.
var Of func(puller any) any

// ReadsWhole reports whether a spout.Sharing gives all of a topic to every process. The root package sets it too.
var ReadsWhole func(sharing any, topic string) bool

// Puller moves deliveries, of type D, many at a time.
type Puller[D any] interface {
	// NextMany waits for at least one delivery and appends up to most. It returns
	// none once Run has returned. Only one goroutine may call it.
	NextMany(to []D, most int) []D
	// AckMany acks each delivery and takes it back for reuse, so it must be the
	// first and last call on each. Their records and contexts may be kept.
	AckMany(deliveries []D)
	// EndedBy is ctx.Err() != nil, but for a delivery's context it takes the time from the caller.
	EndedBy(ctx context.Context, now time.Time) bool
	// Feeds says, before Run, that handling records writes to consumed topics, in
	// chains of up to depth. A Run with UntilEnd then reads those to their end too.
	Feeds(topics []string, depth int)
	// Recovered makes an error, logged with its stack, of what recover returned.
	Recovered(value any) error
}
