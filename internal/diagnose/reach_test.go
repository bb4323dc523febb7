package diagnose_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/spout/spout/internal/diagnose"
	"github.com/spout/spout/internal/testcert"
)

func cluster(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	c, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func broker(t *testing.T, opts ...kfake.Opt) string { return cluster(t, opts...).ListenAddrs()[0] }

// answering returns a server that reads a request, sends reply and hangs up.
func answering(t *testing.T, reply string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = conn.Read(make([]byte, 1<<16))
			_, _ = io.WriteString(conn, reply)
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

// refusing makes dials to addr fail as they do at a closed port.
func refusing(addr string) kgo.Opt {
	return kgo.Dialer(func(ctx context.Context, network, host string) (net.Conn, error) {
		if host != addr {
			return new(net.Dialer).DialContext(ctx, network, host)
		}
		target, _ := net.ResolveTCPAddr(network, addr)
		return nil, &net.OpError{Op: "dial", Addr: target, Err: errors.New("connect: connection refused")}
	})
}

func reach(t *testing.T, seeds string, opts ...kgo.Opt) error {
	t.Helper()
	cl, err := kgo.NewClient(append(opts, kgo.SeedBrokers(strings.Split(seeds, ",")...))...)
	if err != nil {
		t.Fatal(err)
	}
	defer cl.Close()
	return diagnose.Reach(t.Context(), cl)
}

func TestReachNamesTheCause(t *testing.T) {
	const down = "127.0.0.1:1"
	ca := testcert.NewCA(t, "Test CA")
	serving := func(edits ...func(*x509.Certificate)) *tls.Config {
		return &tls.Config{Certificates: ca.Issue(t, "broker", edits...).Identity()}
	}
	mutual := serving()
	mutual.ClientAuth, mutual.ClientCAs = tls.RequireAndVerifyClientCert, ca.Pool()
	trusting := kgo.DialTLSConfig(&tls.Config{RootCAs: ca.Pool()})
	login := kgo.SASL(plain.Auth{User: "alice", Pass: "wrong"}.AsMechanism())
	withSASL := []kfake.Opt{kfake.EnableSASL(), kfake.Superuser("PLAIN", "alice", "right")}

	misadvertising := cluster(t)
	misadvertising.ControlKey(int16(kmsg.Metadata), func(req kmsg.Request) (kmsg.Response, error, bool) {
		misadvertising.KeepControl()
		resp := req.ResponseKind().(*kmsg.MetadataResponse)
		resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 7, Host: "127.0.0.1", Port: 1}}
		return resp, nil, true
	})

	for name, c := range map[string]struct {
		seeds string
		opt   kgo.Opt
		want  string
	}{
		"closed port":           {down, refusing(down), "nothing listens at " + down},
		"advertised is down":    {misadvertising.ListenAddrs()[0], refusing(down), "advertised.listeners): nothing listens at " + down},
		"wrong password":        {broker(t, withSASL...), login, "credentials"},
		"SASL missing":          {broker(t, withSASL...), nil, "requires SASL"},
		"SASL missing over TLS": {broker(t, append(withSASL, kfake.TLS(serving()))...), trusting, "requires SASL"},
		"one down, one secured": {down + "," + broker(t, withSASL...), refusing(down), "requires SASL"},
		"untrusted": {broker(t, kfake.TLS(serving())),
			kgo.DialTLSConfig(&tls.Config{RootCAs: testcert.NewCA(t, "Other").Pool()}), `(issued by "CN=Test CA") is not trusted`},
		"other host": {broker(t, kfake.TLS(serving(func(c *x509.Certificate) { c.IPAddresses = nil }))), trusting, "not for the host 127.0.0.1"},
		"expired": {broker(t, kfake.TLS(serving(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }))),
			trusting, "has expired"},
		"no client certificate":  {broker(t, kfake.TLS(mutual)), trusting, "client certificate"},
		"plaintext, TLS hang-up": {broker(t, kfake.TLS(serving())), nil, "TLS"},
		"plaintext, TLS alert":   {answering(t, "\x15\x03\x03\x00\x02\x02\x50"), nil, "the port expects TLS"},
		"TLS, plain hang-up":     {answering(t, ""), trusting, "the client spoke TLS but the port does not"},
		"TLS, plain answer":      {answering(t, "SSH-2.0-x\r\n"), trusting, "the client spoke TLS but the port does not"},
		"HTTP":                   {answering(t, "HTTP/1.1 400 Bad Request\r\n\r\n"), nil, "an HTTP server, not a Kafka broker"},
		"SSH":                    {answering(t, "SSH-2.0-x\r\n"), nil, "not a Kafka broker"},
		"short garbage":          {answering(t, "\x00\x00\x00\x05hello"), nil, "not a Kafka broker"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.opt == nil {
				c.opt = kgo.ClientID("test")
			}
			got := fmt.Sprint(reach(t, c.seeds, c.opt))
			if !strings.Contains(got, c.want) || !strings.HasPrefix(got, "cannot reach Kafka at "+c.seeds) {
				t.Errorf("got %q, want the brokers and %q", got, c.want)
			}
		})
	}
}

func TestReachNeedsOnlyOneSeed(t *testing.T) {
	const silent = "127.0.0.1:1"
	dialer := kgo.Dialer(func(ctx context.Context, network, host string) (net.Conn, error) {
		if host == silent {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return new(net.Dialer).DialContext(ctx, network, host)
	})
	if err := reach(t, silent+","+broker(t), dialer); err != nil {
		t.Error(err)
	}
}

func TestReachGivesUpOnASilentPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := reach(t, "127.0.0.1:1", kgo.Dialer(func(context.Context, string, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, theirs) }()
			return ours, nil
		}))
		if took := time.Since(start); !strings.Contains(fmt.Sprint(err), "no answer in time") || took > 12*time.Second {
			t.Errorf("after %v: %v", took, err)
		}
	})
}

func TestReachReportsCancellationAsItIs(t *testing.T) {
	cl, err := kgo.NewClient(kgo.SeedBrokers(broker(t)))
	if err != nil {
		t.Fatal(err)
	}
	defer cl.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := diagnose.Reach(ctx, cl); fmt.Sprint(err) != context.Canceled.Error() {
		t.Errorf("got %v", err)
	}
}

func TestExplain(t *testing.T) {
	for want, cause := range map[string]error{
		"cannot resolve the host kafak (no such host)": &net.DNSError{Name: "kafak", Err: "no such host"},
		"rejected the credentials (bad  [2J user)":     fmt.Errorf("%w: bad\n\x1b[2J user", kerr.SaslAuthenticationFailed),
		"does not offer this SASL mechanism":           kerr.UnsupportedSaslMechanism,
		"the port does not use it":                     kerr.IllegalSaslState,
	} {
		got := diagnose.Explain(cause)
		if !strings.Contains(got.Error(), want) || !errors.Is(got, cause) {
			t.Errorf("got %q, want %q and the cause wrapped", got, want)
		}
		if again := diagnose.Explain(fmt.Errorf("reading: %w", got)); again.Error() != "reading: "+got.Error() {
			t.Errorf("explained twice: %v", again)
		}
	}
	cancelled := &net.OpError{Op: "dial", Addr: &net.TCPAddr{}, Err: context.Canceled}
	if got := diagnose.Explain(cancelled); got.Error() != cancelled.Error() {
		t.Errorf("a cancelled dial became %v", got)
	}
	if got := diagnose.Explain(io.EOF); got.Error() != "EOF" || diagnose.Explain(nil) != nil {
		t.Errorf("an unrelated error became %v", got)
	}
}
