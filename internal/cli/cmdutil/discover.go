package cmdutil

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/spout/spout/store/zookeeper"
)

const discoveryTimeout = 10 * time.Second

// findBrokers reads --brokers, which is a list of addresses or one ZooKeeper URL.
func findBrokers(given []string) ([]string, error) {
	url := strings.TrimSpace(strings.Join(given, ","))
	if !strings.HasPrefix(strings.ToLower(url), "zk://") {
		return cleanBrokers(given)
	}
	ctx, cancel := context.WithTimeout(context.Background(), discoveryTimeout)
	defer cancel()
	return zookeeper.Brokers(ctx, url)
}

var passwordParameter = regexp.MustCompile(`(?i)([?&][^=&?]*password=)[^&]*`)

// HidePassword returns a URL with "..." in place of any password. It does not
// parse the URL, so that a password that should have been escaped is hidden too.
func HidePassword(url string) string {
	scheme, rest, ok := strings.Cut(url, "://")
	if !ok || strings.EqualFold(scheme, "file") || strings.EqualFold(scheme, "sqlite") {
		return url
	}
	rest = passwordParameter.ReplaceAllString(rest, "${1}...")
	if colon, at := strings.Index(rest, ":"), strings.LastIndex(rest, "@"); 0 <= colon && colon < at {
		rest = rest[:colon] + ":..." + rest[at:]
	}
	return scheme + "://" + rest
}
