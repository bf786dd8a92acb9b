package clients

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/sourcegraph/conc/pool"
)

// streams is how many a NATS client has. The first has three replicas, and each other has one.
const streams = 5

// NATS spreads its keys over several streams. Only one goroutine may write.
type NATS struct {
	Login Login
	// Replicated gives every stream three replicas.
	Replicated bool
	writing    jetstream.JetStream
	created    bool
}

func (n *NATS) connect(endpoints []string) (jetstream.JetStream, error) {
	login := n.Login()
	options := []nats.Option{nats.UserInfo(login.User, login.Password), nats.NoReconnect(), nats.Timeout(time.Second)}
	if login.TLS != nil {
		options = append(options, nats.Secure(login.TLS), nats.TLSHandshakeFirst())
	}
	conn, err := nats.Connect(strings.Join(endpoints, ","), options...)
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

func stream(number uint32) string { return fmt.Sprint("kept", number%streams) }

func (n *NATS) Write(ctx context.Context, endpoints []string, key, value string) (err error) {
	if n.writing == nil {
		if n.writing, err = n.connect(endpoints); err != nil {
			return err
		}
	}
	for i := uint32(0); !n.created && err == nil && i < streams; i++ {
		config := jetstream.StreamConfig{Name: stream(i), Replicas: 1}
		if i == 0 || n.Replicated {
			config.Replicas = 3
		}
		_, err = n.writing.CreateStream(ctx, config)
	}
	if n.created = n.created || err == nil; err == nil {
		_, err = n.writing.Publish(ctx, stream(crc32.ChecksumIEEE([]byte(key))), []byte(key+"\n"+value))
	}
	if err != nil {
		n.writing.Conn().Close()
		n.writing = nil
	}
	return err
}

func (n *NATS) Read(ctx context.Context, endpoints []string) (map[string]string, error) {
	js, err := n.connect(endpoints)
	if err != nil {
		return nil, err
	}
	defer js.Conn().Close()
	found := map[string]string{}
	for i := range uint32(streams) {
		s, err := js.Stream(ctx, stream(i))
		if err != nil {
			return nil, err
		}
		messages := make([][]byte, s.CachedInfo().State.LastSeq)
		reads := pool.New().WithErrors().WithFirstError().WithMaxGoroutines(32)
		for i := range messages {
			reads.Go(func() error {
				message, err := s.GetMsg(ctx, uint64(i+1))
				if err == nil {
					messages[i] = message.Data
				} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
					return err
				}
				return nil
			})
		}
		if err := reads.Wait(); err != nil {
			return nil, err
		}
		for _, data := range messages {
			if key, value, ok := strings.Cut(string(data), "\n"); ok {
				found[key] = value
			}
		}
	}
	return found, nil
}

// Members returns the servers that a new client is told of.
func (n *NATS) Members(_ context.Context, endpoints []string) (members []string, err error) {
	js, err := n.connect(endpoints[:1])
	if err != nil {
		return nil, err
	}
	defer js.Conn().Close()
	for _, server := range js.Conn().Servers() {
		_, endpoint, _ := strings.Cut(server, "://")
		members = append(members, endpoint)
	}
	return slices.Compact(slices.Sorted(slices.Values(members))), nil
}
