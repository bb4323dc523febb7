package consolecmd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/embedded"
)

// tokenVariable has no flag, since other users of a machine can read a command line.
const tokenVariable = "SPOUT_CONSOLE_TOKEN"

var (
	// A token travels in a header, and in an address without escaping.
	validToken = regexp.MustCompile(`^[A-Za-z0-9._~+/=-]{16,512}$`)
	validHost  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,252}$`)
)

// access is where the console listens, and who may use it.
type access struct {
	address, tokenFile, certFile, keyFile string
	hosts                                 []string

	// check sets these.
	host, token string
	tls         *tls.Config
}

func (a *access) add(flags *pflag.FlagSet) {
	flags.StringVar(&a.address, "listen", "127.0.0.1:8092", "`ADDR` to listen on; a bare port is on loopback, and port 0 picks a free one")
	flags.StringVar(&a.tokenFile, "token-file", "", "`FILE` with the token that the page must give (default: $"+tokenVariable+")")
	flags.StringSliceVar(&a.hosts, "allow-host", nil, "`NAME` by which browsers reach the console, other than its address; repeatable")
	flags.StringVar(&a.certFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	flags.StringVar(&a.keyFile, "tls-key", "", "PEM `FILE` with the key of --tls-cert")
}

// check refuses what is unsafe before anything listens.
func (a *access) check(app *cmdutil.App) error {
	if !strings.Contains(a.address, ":") {
		a.address = ":" + a.address
	}
	host, port, err := embedded.SplitListen(a.address)
	if err != nil {
		return cmdutil.Usagef("--listen: %q is not a port or HOST:PORT, such as 127.0.0.1:8092", strings.TrimPrefix(a.address, ":"))
	}
	a.host, a.address = host, net.JoinHostPort(host, strconv.Itoa(port))
	for _, name := range a.hosts {
		if !validHost.MatchString(name) && net.ParseIP(name) == nil {
			return cmdutil.Usagef("--allow-host takes one name, with no scheme, port or wildcard, not %.100q", name)
		}
	}
	if a.token, err = a.readToken(app); err != nil {
		return err
	}
	if a.tls, err = a.loadCertificate(); err != nil {
		return err
	}
	loopback := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
	if a.token == "" && (!loopback || len(a.hosts) > 0) {
		return cmdutil.Usagef("a console that other machines can reach needs a token: put one in --token-file or $%s, such as that of 'openssl rand -hex 16'", tokenVariable)
	}
	if !loopback && net.ParseIP(host) == nil {
		a.hosts = append(a.hosts, host)
	}
	if !loopback && a.tls == nil {
		app.Warnf("the token and the records cross the network in the clear: give --tls-cert and --tls-key, or put HTTPS in front")
	}
	return nil
}

func (a *access) readToken(app *cmdutil.App) (string, error) {
	source, token := "$"+tokenVariable, app.Getenv(tokenVariable)
	if a.tokenFile != "" {
		file, err := os.Open(a.tokenFile)
		if err != nil {
			return "", cmdutil.Usagef("--token-file: %w", err)
		}
		defer file.Close()
		content, err := io.ReadAll(io.LimitReader(file, 4<<10))
		if err != nil {
			return "", cmdutil.Usagef("--token-file: %w", err)
		}
		source, token = a.tokenFile, strings.TrimPrefix(string(content), "\ufeff")
	} else if token == "" {
		return "", nil
	}
	if token = strings.TrimSpace(token); !validToken.MatchString(token) {
		return "", cmdutil.Usagef("%s: a token is 16 to 512 letters, digits and ._~+/=- on one line", source)
	}
	return token, nil
}

func (a *access) loadCertificate() (*tls.Config, error) {
	if a.certFile == "" && a.keyFile == "" {
		return nil, nil
	}
	if a.certFile == "" || a.keyFile == "" {
		return nil, cmdutil.Usagef("give both --tls-cert and --tls-key")
	}
	certificate, err := tls.LoadX509KeyPair(a.certFile, a.keyFile)
	if err != nil {
		return nil, cmdutil.Usagef("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}

// listen also returns the URL to open.
func (a *access) listen(ctx context.Context) (net.Listener, string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, "", fmt.Errorf("%s is in use: stop what is listening there, or choose another port with --listen", a.address)
	} else if err != nil {
		return nil, "", err
	}
	scheme, host := "http", a.host
	if a.tls != nil {
		scheme, listener = "https", tls.NewListener(listener, a.tls)
	}
	if net.ParseIP(host).IsUnspecified() {
		host = append(a.hosts, "localhost")[0]
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String()) // a TCP address has a port
	return listener, scheme + "://" + net.JoinHostPort(host, port) + "/", nil
}
