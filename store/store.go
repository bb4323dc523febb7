// Package store opens, by URL, the checkpoint stores that come with Spout.
// A program that needs only one links less by importing its package directly.
package store

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spout/spout"
	"github.com/spout/spout/store/file"
	"github.com/spout/spout/store/sqlstore"
	"github.com/spout/spout/store/zookeeper"
)

// Store is a [spout.Store] to close once its consumers have stopped.
type Store interface {
	spout.Store
	io.Closer
}

// Open connects to the store that url names:
//
//	file:FOLDER
//	sqlite:PATH
//	postgres://USER:PASSWORD@HOST:PORT/DATABASE
//	zk://HOST:PORT,HOST:PORT/ROOT
//
// ctx bounds only the opening. No error holds a password.
func Open(ctx context.Context, url string) (Store, error) {
	scheme, rest, _ := strings.Cut(url, ":")
	switch strings.ToLower(scheme) {
	case "file":
		return opened(file.Open(strings.TrimPrefix(rest, "//")))
	case "sqlite", "postgres", "postgresql":
		return opened(sqlstore.Open(ctx, url, sqlstore.Options{}))
	case "zk":
		return opened(zookeeper.Open(ctx, url))
	case "kafka":
		return nil, errors.New("store: Kafka needs no store: leave Config.Store unset")
	}
	// The URL is not quoted: there is no telling which part of it is a password.
	return nil, errors.New("store: the URL must begin with file:, sqlite:, postgres:// or zk://")
}

// opened keeps a nil pointer from becoming a Store that is not nil.
func opened[S Store](s S, err error) (Store, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}
