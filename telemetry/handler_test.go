package telemetry

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/spout/spout"
)

func get(handler http.Handler, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer
}

func expect(t *testing.T, handler http.Handler, path string, code int, text string) {
	t.Helper()
	if answer := get(handler, path); answer.Code != code || !strings.Contains(answer.Body.String(), text) {
		t.Errorf("%s answers %d %.200q, want %d and %q", path, answer.Code, answer.Body, code, text)
	}
}

func TestRoutes(t *testing.T) {
	consumer := busy()
	handler := NewHandler("g", consumer)
	expect(t, handler, "/healthz", 200, "ok")
	expect(t, handler, "/readyz", 200, "ok")
	expect(t, handler, "/metrics", 200, "go_goroutines")
	expect(t, handler, "/other", 404, "")
	var status spout.Status
	if err := json.Unmarshal(get(handler, "/status").Body.Bytes(), &status); err != nil || !reflect.DeepEqual(status, consumer.status) {
		t.Errorf("/status is %+v (%v), want %+v", status, err, consumer.status)
	}

	consumer.absent = errors.New("joining")
	expect(t, handler, "/healthz", 200, "ok")
	expect(t, handler, "/readyz", 503, "joining")
	expect(t, handler, "/metrics", 200, `spout_ready{group="g"} 0`)
	consumer.dead = errors.New("stuck")
	expect(t, handler, "/healthz", 503, "stuck")
}

// locked is a consumer whose lock is never released.
type locked struct {
	fixed
	release context.Context
	waiting atomic.Int64
}

func (l *locked) Status() spout.Status {
	l.waiting.Add(1)
	<-l.release.Done()
	return l.status
}

func TestADeadlockedConsumerTrapsFewGoroutinesAndStillAnswersLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		consumer := &locked{fixed: fixed{dead: errors.New("stuck")}, release: t.Context()}
		handler := NewHandler("g", consumer)
		var clients sync.WaitGroup
		for range 3 * mostWaiting {
			clients.Go(func() { expect(t, handler, "/status", 503, noAnswer) })
		}
		synctest.Wait()
		expect(t, handler, "/healthz", 503, "stuck")
		clients.Wait()
		if n := consumer.waiting.Load(); n != mostWaiting {
			t.Errorf("%d calls are trapped, want %d", n, mostWaiting)
		}
	})
}

func TestAddressIsLoopbackUnlessItNamesAHost(t *testing.T) {
	for given, want := range map[string]string{
		"9464": "127.0.0.1:9464", ":9464": "127.0.0.1:9464", "\t9464\r\n": "127.0.0.1:9464",
		"0.0.0.0:9464": "0.0.0.0:9464", "[::]:80": "[::]:80", "localhost:0": "localhost:0",
		"": "", "localhost": "", ":65536": "", ":-1": "", "http://localhost:9464": "", "::1": "", "localhost:9464/metrics": "",
	} {
		got, err := completeAddress(given)
		if _, bad := errors.AsType[*spout.ConfigError](err); got != want || bad != (want == "") {
			t.Errorf("%q gives %q and %v, want %q", given, got, err, want)
		}
	}
}

func TestServerOnLoopbackKeepsStatusFromOtherNames(t *testing.T) {
	server, err := Listen(":0", NewHandler("g", busy()))
	if err != nil {
		t.Fatal(err)
	}
	if host, _, _ := net.SplitHostPort(server.Addr()); host != "127.0.0.1" {
		t.Errorf("it listens on %s", host)
	}
	for _, c := range []struct {
		host, path string
		code       int
	}{
		{server.Addr(), "/status", 200}, {"LocalHost:9464", "/status", 200}, {"[::1]:9464", "/status", 200},
		{"rebound.example:9464", "/status", 403}, {"scraper.example:9464", "/metrics", 200},
	} {
		req := httptest.NewRequest(http.MethodGet, "http://"+server.Addr()+c.path, nil)
		req.Host, req.RequestURI, req.Close = c.host, "", true
		answer, err := new(http.Transport).RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, answer.Body)
		answer.Body.Close()
		if answer.StatusCode != c.code {
			t.Errorf("%s as %s answers %d, want %d", c.path, c.host, answer.StatusCode, c.code)
		}
	}
	if _, err := Listen(server.Addr(), http.NotFoundHandler()); err == nil {
		t.Error("a port in use was accepted")
	}
	if err := errors.Join(server.Close(), server.Close()); err != nil {
		t.Error(err)
	}
}
