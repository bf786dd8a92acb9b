package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/api/trust"
	"example.com/ebb/internal/control/controller"
)

const (
	// These carry, from one controller to another, who has asked and within which limits.
	askerHeader = "Ebb-Asker"
	roleHeader  = "Ebb-Role"
	stackHeader = "Ebb-Stack"
	// forwardedHeader keeps a request from going round among controllers that disagree on the leader.
	forwardedHeader = "Ebb-Forwarded"
	// leaderTimeout is how long a request waits for there to be a leader.
	leaderTimeout = 5 * time.Second
	// tokenPace is how often the token of a long request is checked again.
	tokenPace = 2 * time.Second
)

// asker is who has sent a request.
type asker = controller.Caller

type (
	askerKey      struct{}
	leadershipKey struct{}
)

func askerOf(ctx context.Context) asker {
	who, _ := ctx.Value(askerKey{}).(asker)
	return who
}

func unavailable(reason string) *api.Error { return api.Errorf(api.Unavailable, "%s", reason) }

func refuse(w http.ResponseWriter, err *api.Error) {
	w.Header().Set("Content-Type", "application/json")
	if err.Code == api.Unauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(err.GetStatus())
	_ = json.NewEncoder(w).Encode(err) // the asker has gone
}

func ownedByUs(info os.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

// local serves the socket, which only the home's owner can open.
func (s *server) local(next http.Handler) http.Handler {
	owner := asker{Name: "user " + strconv.Itoa(os.Geteuid()), Role: api.Admin}
	if u, err := user.Current(); err == nil {
		owner.Name = u.Username
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.dispatch(w, r.WithContext(context.WithValue(r.Context(), askerKey{}, owner)), next)
	})
}

// remote serves the network. Controllers show a certificate and all others a token, on every route.
func (s *server) remote(next http.Handler) http.Handler {
	// Wrong tokens are limited by address, and valid ones by name: many clients may share an address.
	failures, requests := &limiter{rate: 2, burst: 20}, &limiter{rate: 200, burst: 1000}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, refusal := s.identify(r, failures, requests)
		if refusal == nil {
			refusal = authorize(who, r)
		}
		if refusal != nil {
			refuse(w, refusal)
			return
		}
		ctx := context.WithValue(r.Context(), askerKey{}, who)
		if len(r.TLS.VerifiedChains) == 0 {
			var end context.CancelCauseFunc
			ctx, end = context.WithCancelCause(ctx)
			defer end(nil)
			go s.watchToken(r.Clone(ctx), end)
		}
		s.dispatch(w, r.WithContext(ctx), next)
	})
}

// watchToken ends a request that outlasts its token, such as a stream.
func (s *server) watchToken(r *http.Request, end context.CancelCauseFunc) {
	for sleep.For(r.Context(), tokenPace) == nil {
		if _, refusal := s.authenticate(r); refusal != nil && refusal.Code == api.Unauthorized {
			end(refusal)
		}
	}
}

func (s *server) identify(r *http.Request, failures, requests *limiter) (asker, *api.Error) {
	source, _, _ := net.SplitHostPort(r.RemoteAddr)
	busy := api.Errorf(api.Busy, "too many requests; try again shortly")
	switch {
	case len(r.TLS.VerifiedChains) > 0:
		return asker{
			Name: cmp.Or(r.Header.Get(askerHeader), r.TLS.VerifiedChains[0][0].Subject.CommonName),
			Role: cmp.Or(api.Role(r.Header.Get(roleHeader)), api.Admin), Stack: r.Header.Get(stackHeader),
		}, nil
	case r.Header.Get("Authorization") == "":
		return asker{}, api.Errorf(api.Unauthorized, "this needs a token; set EBB_TOKEN")
	}
	r.Header.Del(forwardedHeader)
	who, refusal := s.authenticate(r)
	wrong := refusal != nil && refusal.Code == api.Unauthorized
	if wrong && !failures.of(source).Allow() || refusal == nil && !requests.of(who.Name).Allow() {
		return asker{}, busy
	}
	return who, refusal
}

func (s *server) authenticate(r *http.Request) (asker, *api.Error) {
	secret := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	ctx, cancel := context.WithTimeout(r.Context(), leaderTimeout)
	defer cancel()
	tokens, err := s.tokens(ctx)
	if err != nil {
		return asker{}, unavailable("the store does not answer, so no token can be checked")
	}
	hash := trust.HashToken(secret)
	for _, token := range tokens {
		switch {
		case token.Hash != hash:
		case token.Expired(time.Now()):
			return asker{}, api.Errorf(api.Unauthorized, "the token %s expired at %s", token.Name, token.Expires.UTC().Format("2006-01-02 15:04:05 UTC"))
		default:
			return asker{Name: "token " + token.Name, Role: token.Role, Stack: token.Stack}, nil
		}
	}
	return asker{}, api.Errorf(api.Unauthorized, "the token is unknown, or has been revoked")
}

// limiter keeps a rate for each of a bounded number of keys.
type limiter struct {
	rate  rate.Limit
	burst int
	mu    sync.Mutex
	byKey map[string]*rate.Limiter
}

func (l *limiter) of(key string) *rate.Limiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byKey[key] == nil {
		if l.byKey == nil || len(l.byKey) >= 10_000 {
			l.byKey = map[string]*rate.Limiter{}
		}
		l.byKey[key] = rate.NewLimiter(l.rate, l.burst)
	}
	return l.byKey[key]
}

// ownAffair reports whether a request concerns this process, whoever leads.
func ownAffair(r *http.Request) bool {
	path := r.URL.Path
	return path == "/v1/controller" || path == "/v1/controller/lacks" || path == "/v1/shutdown" || path == "/metrics" || strings.HasPrefix(path, "/openapi")
}

// dispatch answers a request here if this controller leads, and otherwise passes it to the leader.
func (s *server) dispatch(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if ownAffair(r) {
		next.ServeHTTP(w, r)
		return
	}
	limit := time.NewTimer(leaderTimeout)
	defer limit.Stop()
	for {
		now, changed := s.role.get()
		switch {
		case now.leadership != nil && now.leadership.term.Certain():
			if list := s.addresses(r.Context()); list != "" {
				w.Header().Set(api.ControllersHeader, list)
			}
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), leadershipKey{}, now.leadership)))
			return
		case now.leader != nil && r.Header.Get(forwardedHeader) == "":
			s.forward(w, r, now)
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		case <-limit.C:
			refuse(w, unavailable(s.leaderless(now)))
			return
		}
	}
}

func (s *server) leaderless(now standing) string {
	switch {
	case now.present:
		return "no controller leads at the moment"
	case s.Peer != "":
		return "the controllers' store has no quorum; bring the others back, or `ebb restore --new-store` a backup"
	case now.trouble != nil:
		return "the controller cannot work: " + now.trouble.Error()
	}
	return "the controller is still starting"
}

func (s *server) forward(w http.ResponseWriter, r *http.Request, now standing) {
	c, err := s.credentials(r.Context())
	if now.leader.Address == "" {
		err = errors.Join(err, errors.New("it was started without --listen"))
	}
	failed := func(w http.ResponseWriter, _ *http.Request, err error) {
		refuse(w, asAPIError(errors.Join(context.Cause(r.Context()), unavailable("cannot reach the leading controller "+now.leader.Name+": "+err.Error()))))
	}
	if err != nil {
		failed(w, r, err)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	// The answer to a handover comes just after the leader has changed.
	defer context.AfterFunc(now.following, func() { time.AfterFunc(200*time.Millisecond, cancel) })()
	proxy := httputil.ReverseProxy{Transport: c.peers, ErrorHandler: failed, FlushInterval: -1, Rewrite: func(p *httputil.ProxyRequest) {
		p.Out.URL.Scheme, p.Out.URL.Host = "https", now.leader.Address
		p.Out.Header.Del("Authorization")
		p.Out.Header.Set(askerHeader, askerOf(ctx).Name)
		p.Out.Header.Set(roleHeader, string(askerOf(ctx).Role))
		p.Out.Header.Set(stackHeader, askerOf(ctx).Stack)
		p.Out.Header.Set(forwardedHeader, s.Name)
	}}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}
