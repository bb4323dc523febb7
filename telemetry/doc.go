// Package telemetry makes a consumer observable: metrics for Prometheus and
// OpenTelemetry, health checks, and traces that continue from a record's headers.
//
// [NewHandler] and [Listen] serve all but the traces with no further set-up.
// [NewMetrics] joins a registry or meter provider that you already have, and
// [NewTracer] wraps a handler in spans.
//
// Metrics are read from [spout.Consumer.Status] when they are collected, so they
// add nothing to the handling of a record.
package telemetry

import "github.com/spout/spout"

// scope names this package to OpenTelemetry.
const scope = "github.com/spout/spout/telemetry"

// Consumer is what is observed: a [*spout.Consumer], a [*spout.Puller], or a
// *topology.Topology, which has metrics for each step too.
type Consumer interface {
	Status() spout.Status
	Alive() error
	Ready() error
}
