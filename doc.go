// Package spout makes a Kafka consumer fast and safe.
//
// You write one function. Spout runs it on many records at once, keeps each key
// in order, retries what fails, and loses nothing across crashes and rebalances.
// It is a plain consumer group: what has finished above the committed offset is
// kept in the commit's metadata, so there is no other store to run.
//
// [New] takes a [Handler] for one record at a time, [NewBatch] takes a function
// for many, and [NewPuller] hands out deliveries to settle from any goroutine.
// A handler that returns nil has finished its record; an error retries it, and
// [Permanent], [RetryAfter] and [Unavailable] say how.
//
// Package spouttest runs a consumer against an embedded broker in a test.
package spout
