package kubernetes

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"example.com/ebb/internal/adapter/panics"
)

// refusalWithin is how long a dial waits to hear that nothing listens. The protocol has no word for
// success, and without the wait a TCP probe of a closed port would pass.
const refusalWithin = 250 * time.Millisecond

// forwarded is a connection through a port-forward. A pipe stands between its user and the stream,
// since a WebSocket does not survive a read deadline.
type forwarded struct {
	net.Conn
	stream  *websocket.Conn
	failure atomic.Pointer[error]
}

func forward(ctx context.Context, stream *websocket.Conn) (net.Conn, error) {
	near, far := net.Pipe()
	f := &forwarded{Conn: near, stream: stream}
	opened, answered := make(chan struct{}), make(chan struct{})
	panics.Go(func() { f.receive(far, opened, answered) })
	panics.Go(func() {
		defer stream.Close()
		_, _ = io.Copy(channelWriter{stream, dataChannel}, far) // It ends when either side closes.
	})
	select {
	case <-opened:
		select {
		case <-answered:
		case <-time.After(refusalWithin):
		}
	case <-answered:
	case <-ctx.Done():
		f.fail(context.Cause(ctx))
	}
	if failure := f.failure.Load(); failure != nil {
		f.Close()
		return nil, *failure
	}
	return f, nil
}

// receive passes data on. It closes opened once the node has taken the stream, and answered at the
// first data or at the end.
func (f *forwarded) receive(far net.Conn, opened, answered chan struct{}) {
	answer := sync.OnceFunc(func() { close(answered) })
	defer answer()
	defer far.Close()
	var begun [errorChannel + 1]bool
	for {
		_, message, err := f.stream.ReadMessage()
		if err != nil {
			if !begun[errorChannel] {
				f.fail(err)
			}
			return
		}
		if len(message) == 0 || message[0] > errorChannel {
			continue
		}
		channel, data := message[0], message[1:]
		// Each channel begins with the number of the port.
		if !begun[channel] {
			if begun[channel], data = true, data[min(2, len(data)):]; channel == errorChannel {
				close(opened)
			}
		}
		switch {
		case len(data) == 0:
		case channel == errorChannel:
			f.fail(errors.New(string(data)))
			return
		default:
			answer()
			if _, err := far.Write(data); err != nil {
				return
			}
		}
	}
}

func (f *forwarded) fail(err error) { f.failure.CompareAndSwap(nil, &err) }

// explain puts the node's own words in place of the pipe's.
func (f *forwarded) explain(n int, err error) (int, error) {
	if failure := f.failure.Load(); err != nil && failure != nil {
		return n, *failure
	}
	return n, err
}

func (f *forwarded) Read(data []byte) (int, error)  { return f.explain(f.Conn.Read(data)) }
func (f *forwarded) Write(data []byte) (int, error) { return f.explain(f.Conn.Write(data)) }

// Close gives what was written a moment to leave. The sender then closes the stream.
func (f *forwarded) Close() error {
	_ = f.stream.NetConn().SetDeadline(time.Now().Add(time.Second))
	return f.Conn.Close()
}
