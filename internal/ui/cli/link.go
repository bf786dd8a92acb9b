package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/api/trust"
	"example.com/ebb/internal/control/home"
)

const (
	// linkTimeout is how long a command keeps trying while no controller answers, as in a failover.
	linkTimeout = 30 * time.Second
	// silenceTimeout is how long a request waits before the home's controller is checked, and how long that check waits.
	silenceTimeout = 3 * time.Second
)

// link is the way to the controller.
type link struct {
	*api.Client
	home home.Dir
	// remote says that it is not this home's own controller.
	remote bool
	// answered says that a controller has answered this command.
	answered bool
}

// connect chooses the controller: the one that --server names, the group that this home has handed
// its state to, or the home's own.
func (a *app) connect() (l *link, err error) {
	if a.link != nil {
		return a.link, nil
	}
	l = &link{remote: true}
	if l.home, err = home.Find(); err != nil && a.server == "" {
		return nil, err
	}
	switch forward := home.ReadForward(l.home); {
	case a.server != "":
		l.Client, err = remoteClient(a.server)
	case forward != nil && !hasStore(l.home):
		l.Client, err = forwardClient(l.home, forward)
	default:
		l.Client, l.remote = api.Local(l.home.Dial), false
	}
	if err == nil {
		a.link = l
	}
	return l, err
}

func hasStore(dir home.Dir) bool {
	_, err := os.Stat(dir.Store())
	return err == nil
}

func remoteClient(server string) (*api.Client, error) {
	addresses, err := parseAddresses(server)
	if err != nil {
		return nil, err
	}
	token := strings.TrimSpace(os.Getenv("EBB_TOKEN"))
	config, err := trust.ForToken(token)
	if err != nil {
		return nil, exitf(exitUsage, "a remote controller needs a token; %v", err)
	}
	return api.Remote(addresses, config, token), nil
}

func parseAddresses(list string) (addresses []string, err error) {
	for address := range strings.SplitSeq(list, ",") {
		address = strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(address), "https://"), "/")
		if _, _, err := net.SplitHostPort(address); err != nil || strings.Contains(address, "/") {
			return nil, exitf(exitUsage, "%q is not an address such as ebb.example.com:7070; the remote API speaks only TLS", address)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

func forwardClient(dir home.Dir, forward *home.Forward) (*api.Client, error) {
	authority, err := trust.ParseAuthority([]byte(forward.Authority))
	if err != nil || len(forward.Addresses) == 0 {
		return nil, fmt.Errorf("this home has handed its state to other controllers, and %s does not say which; use --server", dir.Path(home.ForwardFile))
	}
	identity, err := authority.Issue(userName())
	if err != nil {
		return nil, err
	}
	client := api.Remote(forward.Addresses, identity.Client(), "")
	client.Learned = func(addresses []string) {
		if now := home.ReadForward(dir); now != nil && !sameSet(now.Addresses, addresses) {
			now.Addresses = addresses
			_ = home.WriteForward(dir, now) // the next answer brings them again
		}
	}
	return client, nil
}

// call runs a request until it has an answer. It starts this home's controller if none runs, and
// rides through a restart, a failover or a handover. The request must be safe to repeat.
func call[T any](ctx context.Context, a *app, request func(*api.Client) (T, error)) (answer T, err error) {
	began := time.Now()
	for tries := 0; ; tries++ {
		l, err := a.connect()
		if err != nil {
			return answer, err
		}
		stop := a.tellOfSilence(ctx, l)
		answer, err = request(l.Client)
		stop()
		var refusal *api.Error
		refused := errors.As(err, &refusal)
		l.answered = l.answered || refused || err == nil
		switch {
		case refused && refusal.Code == api.Outside && (a.finishes || a.server == ""):
			err = a.moveOut(ctx, l)
		case !api.Passing(err) || ctx.Err() != nil || time.Since(began) > linkTimeout:
			return answer, err
		case l.remote && !l.answered && tries >= 12:
			return answer, err
		case l.remote || refused:
			err = sleep.For(ctx, min(time.Duration(tries)*20*time.Millisecond, 250*time.Millisecond))
		default:
			err = a.revive(ctx, l)
		}
		if err != nil {
			return answer, err
		}
	}
}

// tellOfSilence says so, once, if the home's controller answers nothing at all before stop is called. A request
// may rightly take long, so the command waits on. The transport to a remote controller has its own check.
func (a *app) tellOfSilence(ctx context.Context, l *link) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var checks sync.WaitGroup
	checks.Go(func() {
		for !l.remote && sleep.For(ctx, silenceTimeout) == nil {
			check, cancel := context.WithTimeout(ctx, silenceTimeout)
			_, err := api.Get[api.Nothing](check, l.Client, "/v1/caller", nil)
			if cancel(); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
				if pid := l.home.Holder(); pid > 0 {
					a.errs.line("The controller, process %d, does not answer. Still waiting.\n  If it was suspended: kill -CONT %[1]d\n  To start a new one, which takes over its work: kill -KILL %[1]d", pid)
				} else {
					a.errs.line("The controller of %s does not answer. Still waiting.", l.home)
				}
				return
			}
		}
	})
	return func() {
		cancel()
		checks.Wait()
	}
}

func get[T any](ctx context.Context, a *app, path string, query url.Values) (*T, error) {
	return call(ctx, a, func(c *api.Client) (*T, error) { return api.Get[T](ctx, c, path, query) })
}

func send[T, B any](ctx context.Context, a *app, method, path string, body B) (*T, error) {
	return call(ctx, a, func(c *api.Client) (*T, error) { return api.Send[T](ctx, c, method, path, body) })
}

func targetQuery(args []string) url.Values { return url.Values{"target": {first(args)}} }
