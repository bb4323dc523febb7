package zookeeper

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// address is a parsed URL. net/url refuses most lists of hosts.
type address struct {
	servers     []string
	credentials string // user:password
	root        string // empty, or with a leading slash and no trailing one
	perTopic    bool
	topology    string
	broker      broker
}

func parseAddress(raw string) (a address, err error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	if !strings.EqualFold(scheme, "zk") {
		return a, errors.New("the URL must begin with zk://")
	}
	// All up to the last @ is cut off first, so that no error can quote a part of it.
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		a.credentials, err = url.PathUnescape(rest[:at])
		if err != nil || strings.ContainsAny(rest[:at], "/?") || !strings.Contains(a.credentials, ":") {
			return address{}, errors.New("before the @ must come USER:PASSWORD, with % / ? written as %25 %2F %3F")
		}
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts, root, _ := strings.Cut(rest, "/")
	for i, server := range strings.Split(hosts, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, ":") || strings.HasSuffix(server, "]") {
			server += ":2181"
		}
		if _, err := parseBroker(server); err != nil {
			return address{}, fmt.Errorf("server %d of the URL: %w", i+1, err)
		}
		a.servers = append(a.servers, server)
	}
	for part := range strings.FieldsFuncSeq(root, func(r rune) bool { return r == '/' }) {
		name, err := url.PathUnescape(part)
		if err != nil || !validName(name) {
			return address{}, fmt.Errorf("%q cannot be part of a ZooKeeper path", part)
		}
		a.root += "/" + name
	}
	return a, a.parseParameters(query)
}

func (a *address) parseParameters(query string) error {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the URL's parameters must be percent-encoded NAME=VALUE pairs, joined by &")
	}
	for name, values := range parameters {
		switch value := values[len(values)-1]; name {
		case "layout":
			if !slices.Contains([]string{"flat", "topic"}, value) {
				return fmt.Errorf("layout is flat or topic, not %q", value)
			}
			a.perTopic = value == "topic"
		case "topology":
			a.topology = value
		case "broker":
			if a.broker, err = parseBroker(value); err != nil {
				return fmt.Errorf("broker: %w", err)
			}
		default:
			return fmt.Errorf("unknown parameter %q: there are layout, topology and broker", name)
		}
	}
	return nil
}

func parseBroker(hostPort string) (broker, error) {
	host, portText, _ := net.SplitHostPort(hostPort)
	port, err := strconv.ParseUint(portText, 10, 16)
	if host == "" || err != nil || port == 0 {
		return broker{}, errors.New("it must be HOST:PORT")
	}
	return broker{host, int(port)}, nil
}

// validName is ZooKeeper's rule for one part of a path. It counts in UTF-16, and forbids surrogates.
func validName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsFunc(name, func(r rune) bool {
		return r == '/' || r < 0x20 || 0x7f <= r && r <= 0x9f || 0xd800 <= r && r <= 0xf8ff || r >= 0xfff0
	})
}

// nodeName is the name itself, as in Storm, unless ZooKeeper would refuse it.
// A leading ~ marks those that are escaped, and the store's own nodes.
func nodeName(name string) string {
	if validName(name) && name[0] != '~' {
		return name
	}
	return "~" + url.PathEscape(name)
}
