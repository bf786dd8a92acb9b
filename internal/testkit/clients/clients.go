// Package clients uses PostgreSQL, OpenSearch and NATS as their users' programs do, so that tests can judge
// by a cluster's own answers. It shares no code with the flavors.
package clients

import (
	"context"

	"example.com/ebb/internal/testkit/ebbtest"
)

// Client keeps values under keys. Endpoints are ADDRESS:PORT of members.
type Client interface {
	// Write returns nil once the cluster has promised to keep the key.
	Write(ctx context.Context, endpoints []string, key, value string) error
	// Read connects as a new client, and returns all keys.
	Read(ctx context.Context, endpoints []string) (map[string]string, error)
	// Members returns the endpoints in the cluster's own list.
	Members(ctx context.Context, endpoints []string) ([]string, error)
}

// Login returns what a client has now.
type Login func() ebbtest.Login
