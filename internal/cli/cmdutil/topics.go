package cmdutil

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/spout/spout/internal/letter"
)

// CompletionTimeout keeps a distant cluster from freezing the shell.
const CompletionTimeout = 2 * time.Second

// CheckTopicName returns a usage error for a name that Kafka would refuse.
func CheckTopicName(name string) error {
	if err := letter.CheckTopic(name); err != nil {
		return &UsageError{Err: err}
	}
	return nil
}

// NoTopic is the error for a topic that does not exist.
func NoTopic(name string) error {
	return fmt.Errorf("topic %q does not exist: see 'spout topics list', or make it with 'spout topics create'", name)
}

// Topic describes one topic, or says in one line why it cannot.
func Topic(ctx context.Context, admin *kadm.Client, name string) (kadm.TopicDetail, error) {
	if err := CheckTopicName(name); err != nil {
		return kadm.TopicDetail{}, err
	}
	metadata, err := admin.Metadata(ctx, name)
	detail, found := metadata.Topics[name]
	if err == nil {
		err = detail.Err
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition), err == nil && !found:
		return detail, NoTopic(name)
	case err != nil:
		return detail, fmt.Errorf("topic %q: %w", name, err)
	}
	return detail, nil
}

// CompleteTopic completes a first argument with the cluster's topics.
func (a *App) CompleteTopic(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), CompletionTimeout)
	defer cancel()
	_ = a.ApplyEnv(cmd.Flags()) // completion has nowhere to report an error
	client, err := a.Connect(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer client.Close()
	topics, _ := kadm.NewClient(client).ListTopics(ctx)
	var names []string
	for _, name := range topics.Names() {
		if strings.HasPrefix(name, prefix) && CheckTopicName(name) == nil {
			names = append(names, name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// CompleteTopicFlag completes a flag of cmd with the cluster's topics.
func (a *App) CompleteTopicFlag(cmd *cobra.Command, name string) {
	_ = cmd.RegisterFlagCompletionFunc(name, func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return a.CompleteTopic(cmd, nil, prefix)
	}) // fails only for a flag that does not exist
}

// TopicConfigs returns all of a topic's settings, defaults included.
func TopicConfigs(ctx context.Context, admin *kadm.Client, name string) ([]kadm.Config, error) {
	described, err := admin.DescribeTopicConfigs(ctx, name)
	if err != nil {
		return nil, err
	}
	topic, err := described.On(name, nil)
	if err != nil {
		return nil, err
	}
	return topic.Configs, topic.Err
}
