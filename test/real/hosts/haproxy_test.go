//go:build real && linux

package hosts

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/ebb/internal/testkit/testbed"
)

// fetch uses a connection of its own, so that Go's client retries nothing.
func fetch(path string) (string, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	resp, err := client.Get("http://127.0.0.1:8080" + path)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, body)
	}
	return strings.TrimSpace(string(body)), err
}

// visitors ask for the page until stop is called.
type visitors struct {
	stop func()

	mu       sync.Mutex
	answers  map[string]int
	failures []error
}

func visit(t *testing.T, clients int) *visitors {
	ctx, cancel := context.WithCancel(t.Context())
	var asking sync.WaitGroup
	v := &visitors{answers: map[string]int{}, stop: func() { cancel(); asking.Wait() }}
	for range clients {
		asking.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				answer, err := fetch("/")
				v.mu.Lock()
				if err != nil {
					v.failures = append(v.failures, err)
				} else {
					v.answers[answer]++
				}
				v.mu.Unlock()
			}
		})
	}
	return v
}

func (v *visitors) heard(answers ...string) func() bool {
	return func() bool {
		v.mu.Lock()
		defer v.mu.Unlock()
		return !slices.ContainsFunc(answers, func(answer string) bool { return v.answers[answer] == 0 })
	}
}

func TestTheHAProxyExampleRollsWithoutAFailedRequest(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		testbed.Tool(t, "curl")
		testbed.Tool(t, "python3")
		u := withExample(t, "haproxy")
		u.Env = []string{"PATH=" + filepath.Dir(testbed.Tool(t, "haproxy")) + ":" + os.Getenv("PATH")}
		u.Run("apply", "--yes")
		proxy := instance(u, "proxy", "proxy-1").Units[0].PID

		v := visit(t, 4)
		u.Await("each server to answer", v.heard("web-1 release 1", "web-2 release 1", "web-3 release 1"))
		u.Run("apply", "--yes", "--var", "release=2")
		u.Await("each new server to answer", v.heard("web-4 release 2", "web-5 release 2", "web-6 release 2"))
		u.Run("scale", "web", "1", "--yes")
		v.stop()

		total := 0
		for n := range maps.Values(v.answers) {
			total += n
		}
		t.Logf("%d requests answered, %d failed", total, len(v.failures))
		if len(v.failures) > 0 {
			t.Fatalf("the first failure: %v", v.failures[0])
		}
		servers, _ := fetch("/servers")
		want(t, "HAProxy's servers", servers, "servers:web-4,")
		want(t, "HAProxy's process", instance(u, "proxy", "proxy-1").Units[0].PID, proxy)

		u.Expect(3, "shop/proxy depends on it", "destroy", "shop/web", "--yes")
		u.Run("destroy", "shop", "--yes")
		want(t, "processes left", len(u.Processes()), 0)
	})
}
