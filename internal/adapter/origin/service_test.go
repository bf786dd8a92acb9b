package origin

import (
	"fmt"
	"strings"
	"testing"
)

const sockets = `lrwx------ 1 etcd etcd 64 Jan  1 00:00 3 -> socket:[111]
lrwx------ 1 etcd etcd 64 Jan  1 00:00 4 -> socket:[222]
lrwx------ 1 etcd etcd 64 Jan  1 00:00 5 -> socket:[333]
  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0200007F:094B 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 111 1
   1: 0300007F:094B 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 999 1
   2: 0200007F:9000 0300007F:094C 01 00000000:00000000 00:00000000 00000000     0        0 222 1
   0: 00000000000000000000000001000000:094C 00000000000000000000000000000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 333 1
`

func TestOnlyTheProcessesOwnListenersCount(t *testing.T) {
	listeners := parseListeners(sockets)
	if got := fmt.Sprint(listeners); got != "[127.0.0.2:2379 [::1]:2380]" {
		t.Fatal(got)
	}
	if serves(listeners[0], Member("127.0.0.3", map[string]int{ClientPort: 2379})) {
		t.Error("a neighbour with the same port is taken for the member")
	}
}

func TestBadEndpointsAndUnitsAreRefused(t *testing.T) {
	for _, e := range []Existing{{"a", "u"}, {"a:0", "u"}, {"-oProxyCommand=x:1", "u"}, {"http://a:1", "u"}, {"a:1", ""}, {"a:1", "--all"}, {"a:1", "u; v"}} {
		if e.Validate() == nil {
			t.Errorf("%q is admitted", e)
		}
	}
	if err := (&Existing{"[::1]:2379", "etcd@*.service"}).Validate(); err != nil {
		t.Error(err)
	}
}

func FuzzListeners(f *testing.F) {
	f.Add(sockets)
	f.Fuzz(func(t *testing.T, text string) {
		for _, at := range parseListeners(text) {
			if !at.IsValid() || !strings.Contains(text, "socket:[") {
				t.Errorf("got %v", at)
			}
		}
	})
}
