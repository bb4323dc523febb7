package telemetry_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/telemetry"
)

// collector receives OTLP over HTTP.
type collector struct {
	t  *testing.T
	mu sync.Mutex
	// spans are by their id in hexadecimal.
	spans   map[string]*tracepb.Span
	metrics []byte
}

func (c *collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil || r.Header.Get("X-Token") != "letmein" {
		c.t.Errorf("%s came with %v: %v", r.URL, r.Header, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.URL.Path == "/v1/metrics" {
		c.metrics = body
		return
	}
	// It has the wire format of an export request, whose package would bring gRPC along.
	var data tracepb.TracesData
	if err := proto.Unmarshal(body, &data); err != nil || !bytes.Contains(body, []byte("billing-consumer")) {
		c.t.Errorf("%s got %q: %v", r.URL, body, err)
	}
	for _, resource := range data.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				c.spans[fmt.Sprintf("%x", span.SpanId)] = span
			}
		}
	}
}

func TestOneTraceRunsFromProducerThroughARetryToTheEndpoint(t *testing.T) {
	t.Parallel()
	cluster := harness.Shared(t)
	topic, dead := cluster.Topic(t, 1), cluster.Topic(t, 1)
	ctx, publish := sdktrace.NewTracerProvider().Tracer("shop").Start(t.Context(), "send", trace.WithSpanKind(trace.SpanKindProducer))
	headers := telemetry.NewTracer("", telemetry.TracerOptions{}).Inject(ctx, nil)
	cluster.Produce(t, topic, &kgo.Record{Key: []byte("k"), Value: []byte("flaky"), Headers: headers}, &kgo.Record{Key: []byte("k"), Value: []byte("invalid"), Headers: headers})
	publish.End()
	producer := publish.SpanContext()

	answers := []struct {
		status int
		reason string
	}{{http.StatusInternalServerError, "HTTP 500"}, {http.StatusOK, ""}, {http.StatusUnprocessableEntity, "HTTP 422"}}
	received := &collector{t: t, spans: map[string]*tracepb.Span{}}
	var callers []trace.SpanContext
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		received.mu.Lock()
		defer received.mu.Unlock()
		w.WriteHeader(answers[min(len(callers), len(answers)-1)].status)
		callers = append(callers, trace.SpanContextFromContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))))
	}))
	defer endpoint.Close()
	otlp := httptest.NewServer(received)
	defer otlp.Close()

	drain(t, otlp.URL, "x-token=letmein", "--topic", topic, "--dlq", dead, "--http", endpoint.URL)
	received.mu.Lock()
	defer received.mu.Unlock()
	if len(callers) != len(answers) || len(received.spans) != len(answers) {
		t.Fatalf("there are %d requests and %d spans, want %d of each", len(callers), len(received.spans), len(answers))
	}
	for i, caller := range callers {
		span := received.spans[caller.SpanID().String()]
		if span == nil || caller.TraceID() != producer.TraceID() {
			t.Fatalf("request %d came from %v, which is no exported span of the trace %v", i, caller, producer.TraceID())
		}
		delete(received.spans, caller.SpanID().String())
		if trace.TraceID(span.TraceId) != producer.TraceID() || trace.SpanID(span.ParentSpanId) != producer.SpanID() {
			t.Errorf("the span of request %d is not a child of the producer's: %v", i, span)
		}
		failed := span.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR
		if want := answers[i].reason; failed != (want != "") || !strings.Contains(span.GetStatus().GetMessage(), want) {
			t.Errorf("the span of request %d has the status %v, want %q", i, span.Status, want)
		}
	}
	for _, name := range []string{"spout.records", "spout.handler.duration"} {
		if !bytes.Contains(received.metrics, []byte(name)) {
			t.Errorf("the collector did not get the metric %s", name)
		}
	}

	letters := cluster.Client(t, kgo.ConsumeTopics(dead)).PollFetches(harness.Context(t)).Records()
	if len(letters) != 1 {
		t.Fatalf("there are %d dead letters", len(letters))
	}
	fields := propagation.MapCarrier{}
	for _, h := range letters[0].Headers {
		fields[h.Key] = string(h.Value)
	}
	if got := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(t.Context(), fields)); got.TraceID() != producer.TraceID() {
		t.Errorf("the dead letter is not in the producer's trace: %v", fields)
	}
}

func TestABatchIsOneSpanThatLinksToItsProducers(t *testing.T) {
	t.Parallel()
	cluster := harness.Shared(t)
	topic := cluster.Topic(t, 1)
	ctx, publish := sdktrace.NewTracerProvider().Tracer("shop").Start(t.Context(), "send")
	headers := telemetry.NewTracer("", telemetry.TracerOptions{}).Inject(ctx, nil)
	cluster.Produce(t, topic, &kgo.Record{Value: []byte("1"), Headers: headers}, &kgo.Record{Value: []byte("2"), Headers: headers})
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch struct{ Records []struct{ ID string } }
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil || len(batch.Records) != 2 {
			t.Errorf("the batch is %v: %v", batch, err)
			return
		}
		fmt.Fprintf(w, `{"results": [{"id": %q, "status": "ack"}, {"id": %q, "status": "ack"}]}`, batch.Records[0].ID, batch.Records[1].ID)
	}))
	defer endpoint.Close()
	received := &collector{t: t, spans: map[string]*tracepb.Span{}}
	otlp := httptest.NewServer(received)
	defer otlp.Close()

	drain(t, otlp.URL, "x-token=letmein", "--topic", topic, "--http", endpoint.URL, "--batch", "2", "--batch-wait", "1m", "--timeout", "0")
	received.mu.Lock()
	defer received.mu.Unlock()
	if len(received.spans) != 1 {
		t.Fatalf("the spans are %v", received.spans)
	}
	for _, span := range received.spans {
		if len(span.Links) != 2 || trace.SpanID(span.Links[1].SpanId) != publish.SpanContext().SpanID() {
			t.Errorf("the span is %v", span)
		}
	}
}

func TestACollectorThatHangsCostsOnlyAWarningWithoutItsToken(t *testing.T) {
	t.Parallel()
	cluster := harness.Shared(t)
	topic := cluster.Topic(t, 1)
	cluster.Produce(t, topic, &kgo.Record{Value: []byte("v")})
	endpoint := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer endpoint.Close()
	otlp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	t.Cleanup(otlp.Close)

	log := drain(t, otlp.URL, "Authorization: Bearer hunter2", "--topic", topic, "--http", endpoint.URL)
	if !strings.Contains(log, "telemetry is being lost") || !strings.Contains(log, "check the OTEL_* variables") || strings.Contains(log, "hunter2") {
		t.Errorf("the log is:\n%s", log)
	}
}

// drain runs a new group to the end with a collector, and returns its log. The test fails unless it exits 0.
func drain(t *testing.T, collectorURL, collectorHeaders string, flags ...string) string {
	t.Helper()
	args := []string{"run", "--brokers", harness.Shared(t).Bootstrap(), "--group", harness.Name(t), "--until-end"}
	cmd := exec.Command(harness.Binary(t), append(args, flags...)...)
	cmd.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collectorURL, "OTEL_EXPORTER_OTLP_HEADERS=" + collectorHeaders, "OTEL_SERVICE_NAME=billing-consumer"}
	process := harness.StartProcess(t, cmd)
	process.Output(t)
	return process.Stderr()
}
