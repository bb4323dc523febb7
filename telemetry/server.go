package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spout/spout"
)

// Server is an HTTP server that runs in the background.
type Server struct {
	server   *http.Server
	listener net.Listener
	served   chan error
}

// Listen serves a handler, such as that of [NewHandler], with timeouts against
// slow clients. The address is HOST:PORT. Without a host, as in ":9464" or
// "9464", it is loopback; "0.0.0.0:9464" is every interface. An address of
// another form is a [*spout.ConfigError].
//
// On loopback, /status is refused unless the request's Host is localhost or an
// IP address, so that a web page cannot read it through a name of its own.
func Listen(address string, handler http.Handler) (*Server, error) {
	address, err := completeAddress(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	if tcp, ok := listener.Addr().(*net.TCPAddr); ok && tcp.IP.IsLoopback() {
		handler = localStatus(handler)
	}
	s := &Server{listener: listener, served: make(chan error, 1), server: &http.Server{
		Handler:        handler,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   3 * answerTimeout,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
	}}
	go func() {
		defer close(s.served)
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.served <- err
		}
	}()
	return s, nil
}

// Addr is where the server listens, with the port that was chosen for port 0.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Close gives running requests a second and stops the server. It returns the
// error that ended it earlier, if one did.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		_ = s.server.Close() // the listener is closed already
	}
	return <-s.served
}

func completeAddress(address string) (string, error) {
	whole := strings.TrimSpace(address)
	if !strings.Contains(whole, ":") {
		whole = ":" + whole
	}
	host, port, err := net.SplitHostPort(whole)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || strings.ContainsAny(host, "/ ") {
		return "", &spout.ConfigError{Field: "address", Problem: fmt.Sprintf("%q is not a port or HOST:PORT, such as 9464 or 0.0.0.0:9464", address)}
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

func localStatus(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if _, err := netip.ParseAddr(host); r.URL.Path == "/status" && err != nil && !strings.EqualFold(host, "localhost") {
			http.Error(w, "spout: ask for /status as localhost or by IP address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
