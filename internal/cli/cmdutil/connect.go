package cmdutil

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/connect"
)

const (
	defaultBroker = "localhost:9092"
	// reachTimeout bounds the first contact with the cluster.
	reachTimeout = 10 * time.Second
)

// Settings loads --config and -X once, and prints their warnings. Its Brokers
// are never empty: --brokers, else those of the properties, else localhost:9092.
func (a *App) Settings() (*connect.Settings, error) {
	if a.settings != nil {
		return a.settings, nil
	}
	settings, err := connect.Load(a.ConfigFile, a.Overrides)
	if err != nil {
		return nil, &UsageError{Err: err}
	}
	if len(a.Brokers) > 0 {
		if settings.Brokers, err = cleanBrokers(a.Brokers); err != nil {
			return nil, err
		}
	}
	if len(settings.Brokers) == 0 {
		settings.Brokers = []string{defaultBroker}
	}
	for _, warning := range settings.Warnings {
		a.Warnf("%s", warning)
	}
	a.settings = settings
	return settings, nil
}

func cleanBrokers(given []string) ([]string, error) {
	var brokers []string
	for _, broker := range given {
		if strings.Contains(broker, "://") {
			return nil, Usagef("--brokers takes HOST:PORT with no scheme; choose TLS or SASL with -X security.protocol=SSL and the like")
		}
		brokers = append(brokers, strings.Fields(broker)...)
	}
	if len(brokers) == 0 {
		return nil, Usagef("--brokers is empty: give HOST:PORT")
	}
	return brokers, nil
}

// ClientOptions returns the seed brokers and the security options, for code that makes its own client.
func (a *App) ClientOptions() ([]kgo.Opt, error) {
	settings, err := a.Settings()
	if err != nil {
		return nil, err
	}
	return append(append([]kgo.Opt{}, settings.Options()...), kgo.SeedBrokers(settings.Brokers...)), nil
}

// Connect returns a client once a broker has answered it. The caller closes it.
func (a *App) Connect(ctx context.Context, extra ...kgo.Opt) (*kgo.Client, error) {
	opts, err := a.ClientOptions()
	if err != nil {
		return nil, err
	}
	if err := a.reach(ctx, opts); err != nil {
		return nil, err
	}
	return kgo.NewClient(append(opts, extra...)...)
}

// reach asks all seeds at once, so that a silent one does not hide one that works.
func (a *App) reach(ctx context.Context, opts []kgo.Opt) error {
	seeds := a.settings.Brokers
	attempt, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	results := make(chan error, len(seeds))
	for _, seed := range seeds {
		probe, err := kgo.NewClient(append(opts[:len(opts):len(opts)], kgo.SeedBrokers(seed), kgo.WithContext(attempt))...)
		if err != nil {
			return Usagef("broker %q: %w", seed, err)
		}
		defer probe.Close()
		go func() { results <- probe.Ping(attempt) }()
	}
	var cause error
	for range seeds {
		err := <-results
		if err == nil {
			cancel()
			return nil
		}
		if cause == nil && attempt.Err() == nil {
			cause = connect.Explain(err)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if cause == nil {
		cause = errors.New("no answer in " + reachTimeout.String() + ": check the address, the firewall and security.protocol")
	}
	return fmt.Errorf("connect to %s: %w", strings.Join(seeds, ","), cause)
}
