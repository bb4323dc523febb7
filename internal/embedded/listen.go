package embedded

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
)

// SplitListen checks a Config.Listen, and fills in its defaults.
func SplitListen(addr string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(cmp.Or(addr, ":0"))
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return "", 0, fmt.Errorf("%q is not host:port, such as 127.0.0.1:9092", addr)
	}
	return cmp.Or(host, "127.0.0.1"), int(number), nil
}

// listenFunc returns a function that opens the next broker's listener on each
// call, in place of the loopback address that kfake asks for.
func listenFunc(addr, advertise string) (func(network, _ string) (net.Listener, error), error) {
	host, port, err := SplitListen(addr)
	if err != nil {
		return nil, err
	}
	if advertise == "" && net.ParseIP(host).IsUnspecified() {
		advertise = "localhost"
	}
	return func(network, _ string) (net.Listener, error) {
		var lc net.ListenConfig
		ln, err := lc.Listen(context.Background(), network, net.JoinHostPort(host, strconv.Itoa(port)))
		if err != nil {
			return nil, err
		}
		if port != 0 {
			port++
		}
		if advertise == "" {
			return ln, nil
		}
		_, bound, _ := net.SplitHostPort(ln.Addr().String())
		return advertised{ln, hostPort(net.JoinHostPort(advertise, bound))}, nil
	}, nil
}

// advertised overrides the address that kfake puts in metadata responses.
type advertised struct {
	net.Listener
	addr hostPort
}

func (a advertised) Addr() net.Addr { return a.addr }

type hostPort string

func (hostPort) Network() string  { return "tcp" }
func (h hostPort) String() string { return string(h) }
