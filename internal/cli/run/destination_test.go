//go:build unix

package run

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spout/spout"
	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/testcert"
	"github.com/spout/spout/spouttest"
)

func TestACommandsOutputIsPassedOnAndItsErrorsAreMadeSafe(t *testing.T) {
	cli, b := setUp(t, nil)
	delete(cli.Env, "SPOUT_HTTP")
	b.Produce("t", "k", "one", "\x1b[2J")
	res := cli.Run("run", "--until-end", "--", "sh", "-c", `v=$(cat); echo "$v"; echo "saw $v" >&2`)
	if !strings.HasPrefix(res.Stdout, "one\n\x1b[2J\n2 records handled") || !strings.Contains(res.Stderr, `saw \x1b[2J`) {
		t.Errorf("%+v", res)
	}
}

func TestWorkersFromASettingsFile(t *testing.T) {
	cli, b := setUp(t, nil)
	delete(cli.Env, "SPOUT_HTTP")
	b.Produce("t", "k", "1", "2", "3")
	res := cli.Run("run", "--settings", writeFile(t, "s.yaml", `
until-end: true
workers: 2
outstanding: 3
concurrency: 100
command: [sh, -c, 'while read -r line; do echo "${line%%,*},\"status\":\"ack\"}"; done']`))
	if !strings.HasPrefix(res.Stdout, "3 records handled, 0 failed") || !strings.Contains(res.Stderr, "--concurrency is lowered to 6") {
		t.Errorf("%+v", res)
	}
}

func TestBatchesGoThroughWhatWrapsTheHandler(t *testing.T) {
	var mu sync.Mutex
	var got []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch struct{ Records []struct{ ID, Value string } }
		_ = json.NewDecoder(r.Body).Decode(&batch)
		mu.Lock()
		defer mu.Unlock()
		var results []string
		for _, record := range batch.Records {
			got, results = append(got, record.Value), append(results, fmt.Sprintf(`{"id":%q,"status":"ack"}`, record.ID))
		}
		fmt.Fprintf(w, `{"results":[%s]}`, strings.Join(results, ","))
	}))
	defer server.Close()
	app := cmdutil.NewApp(nil, io.Discard, io.Discard)
	app.Getenv = func(string) string { return "" }
	observer, err := observe(t.Context(), app, "g")
	if err != nil {
		t.Fatal(err)
	}
	defer observer.close()
	p := pushing{url: server.URL, observer: observer, batching: spout.Batching{MaxSize: 10, PerKey: true}}
	endpoint, _ := p.endpoint("g", nil)
	target, err := p.toEndpoint(endpoint)
	if err != nil {
		t.Fatal(err)
	}
	defer target.close()
	b := spouttest.New(t)
	b.Produce("t", "k", "a b", "filtered", "c flaky", "d")
	cfg := b.Config("g", "t")
	cfg.UntilEnd = true
	consumer, err := target.consumer(cfg, spout.HandlerFunc(func(ctx context.Context, r *spout.Record) error {
		for word := range strings.FieldsSeq(string(r.Value)) {
			part := *r
			if part.Value = []byte(word); word == "filtered" {
				return spout.ErrFiltered
			} else if word == "flaky" && r.Attempt == 1 {
				return errors.New("not yet")
			} else if err := target.handler.Handle(ctx, &part); err != nil {
				return err
			}
		}
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	c := b.StartConsumer(cfg, consumer).Wait().Counts
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(got, []string{"a", "b", "c", "flaky", "d"}) || c.Acked != 3 || c.Filtered != 1 || c.Failed != 1 {
		t.Errorf("%q, %+v", got, c)
	}
}

func TestTLSFilesAndSecretsFromTheEnvironmentReachTheEndpoint(t *testing.T) {
	cli, b := setUp(t, nil)
	ca := testcert.NewCA(t, "ca")
	first, renewed := ca.Issue(t, "first"), ca.Issue(t, "renewed")
	cert := writeFile(t, "client.pem", first.CertPEM()+first.KeyPEM(t))
	seen := make(chan string, 10)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- fmt.Sprintln(r.TLS.PeerCertificates[0].Subject.CommonName, r.Header.Get("Authorization"), len(r.Header.Get("Webhook-Signature")))
		if err := os.WriteFile(cert, []byte(renewed.CertPEM()+renewed.KeyPEM(t)), 0o600); err != nil {
			t.Error(err)
		}
		w.Header().Set("Connection", "close")
	}))
	server.TLS = &tls.Config{Certificates: ca.Issue(t, "server").Identity(), ClientCAs: ca.Pool(), ClientAuth: tls.RequireAndVerifyClientCert}
	server.StartTLS()
	defer server.Close()
	b.Produce("t", "k", "1", "2")
	cli.Env["TOKEN"], cli.Env["KEY"] = "s3cret\n", "whsec_"+strings.Repeat("A", 32)
	cli.OK("run", "--until-end", "--http", server.URL, "--http-ca", writeFile(t, "ca.pem", "\ufeff"+strings.ReplaceAll(ca.CertPEM(), "\n", "\r\n")),
		"--http-cert", cert, "--http-header", "Authorization: Bearer ${TOKEN} $${a} $b", "--webhook-secret", "${KEY}")
	if got := <-seen + <-seen; got != "first Bearer s3cret ${a} $b 47\nrenewed Bearer s3cret ${a} $b 47\n" {
		t.Errorf("got %s", got)
	}
}

func TestAWrongDestinationNamesItsFlag(t *testing.T) {
	cli, b := setUp(t, nil)
	b.Close()
	text := writeFile(t, "text", "hello")
	for args, want := range map[string]string{
		"-- true":                           "not both",
		"--workers 2":                       "--workers is for a command",
		"--http= -- no-such-program":        "the command: cannot run",
		"--http= --batch 5 -- true":         "--batch needs --http",
		"--http= --outstanding 5 -- true":   "--outstanding needs --workers",
		"--http= --workers 0 -- true":       "--workers: ",
		"--http= --workers -1 -- true":      "--workers: ",
		"--http= true":                      "a command goes after --",
		"--batch 0":                         "--batch: ",
		"--batch -1 --batch-wait 1s":        "--batch: ",
		"--batch 5 --batch-wait -1s":        "--batch-wait: ",
		"--event-type a":                    "--event-type needs --cloudevents",
		"--webhook-secret abcd":             "--webhook-secret: ",
		"--http-header A:${ABSENT}":         "ABSENT is empty or not set",
		"--http-header A:${oops":            "write $${",
		"--http-ca " + text:                 "no certificate in PEM",
		"--http-cert " + text:               "--http-cert and --http-key: ",
		"--http-key " + text:                "--http-key needs --http-cert",
		"--http-server-name elsewhere.test": "https://",
	} {
		cli.Fails(cmdutil.ExitUsage, want, append([]string{"run"}, strings.Fields(args)...)...)
	}
}
